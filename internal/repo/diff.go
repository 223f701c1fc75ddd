package repo

import (
	"context"
	"io"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/plan"
)

func diffArgs(from, to Commit, format ...string) []string {
	return slices.Concat(
		[]string{"diff-tree", "-r", "--find-renames", "--no-ext-diff", "--no-textconv", "--no-color", "--ignore-submodules=none"},
		format, []string{string(from), string(to), "--"})
}

// Diff writes a patch that `git apply` takes. It holds an agent's bytes as they
// are, so the caller escapes it for a terminal.
func (r *Repo) Diff(ctx context.Context, from, to Commit, w io.Writer) error {
	return r.compare(ctx, from, to, w, "--patch", "--binary")
}

// TextDiff is like Diff, but only names a binary file.
func (r *Repo) TextDiff(ctx context.Context, from, to Commit, w io.Writer) error {
	return r.compare(ctx, from, to, w, "--patch")
}

// Stat is like Diff, but writes a line for each file and a line of totals.
func (r *Repo) Stat(ctx context.Context, from, to Commit, w io.Writer) error {
	return r.compare(ctx, from, to, w, "--stat")
}

func (r *Repo) compare(ctx context.Context, from, to Commit, w io.Writer, format ...string) error {
	if err := r.checkCommits(from, to); err != nil {
		return err
	}
	_, err := r.run(ctx, command{args: diffArgs(from, to, format...), env: []string{maxAllocation}, stdout: w})
	return err
}

// diffStats counts the files and lines that differ, and picks out protected paths.
func (r *Repo) diffStats(ctx context.Context, env []string, from, to Commit) (Received, error) {
	out, err := r.run(ctx, command{args: diffArgs(from, to, "--numstat", "-z"), env: env})
	next := func(end string) (field string) {
		field, out, _ = strings.Cut(out, end)
		return field
	}
	var got Received
	for out != "" {
		added, _ := strconv.Atoi(next("\t")) // "-" for a binary file
		removed, _ := strconv.Atoi(next("\t"))
		got.Files, got.Added, got.Removed = got.Files+1, got.Added+added, got.Removed+removed
		paths := []string{next("\x00")}
		if paths[0] == "" { // a rename
			paths = []string{next("\x00"), next("\x00")}
		}
		for _, path := range paths {
			if r.protected(path) {
				got.Protected = append(got.Protected, path)
			}
		}
	}
	return got, err
}

// protected adds to the usual paths the hooks that are kept in the work tree.
func (r *Repo) protected(path string) bool {
	return plan.IsProtected(path) || r.hooks != "" && (strings.HasPrefix(path, r.hooks+"/") || strings.HasPrefix(r.hooks+"/", path+"/"))
}
