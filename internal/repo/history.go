package repo

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/config"
	"sbx/internal/taint"
)

// A History answers questions about the commits in a git directory of sbx's own
// making, which has no config but the format. No user setting applies.
type History struct{ repo *Repo }

// OpenHistory returns the History of gitDir.
func OpenHistory(paths config.Paths, gitDir string) (History, error) {
	tainted := taint.Open(paths)
	program, err := tainted.LookPath("git", os.Getenv("PATH"))
	env := append(hostEnv(nil), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_LITERAL_PATHSPECS=1")
	return History{&Repo{Dir: gitDir, GitDir: gitDir, headDir: gitDir, program: program, tainted: tainted, env: env}}, err
}

// lines runs git with a line of input for each of input, and returns its lines.
func (h History) lines(ctx context.Context, input []string, args ...string) ([]string, error) {
	out, err := h.repo.run(ctx, command{args: args, stdin: strings.NewReader(strings.Join(append(input, ""), "\n"))})
	if out == "" {
		return nil, err
	}
	return strings.Split(out, "\n"), err
}

// Refs maps the full name of each ref to the object that it names.
type Refs map[string]string

// excluded returns the refs as revisions to leave out.
func (r Refs) excluded() (revisions []string) {
	for _, object := range slices.Compact(slices.Sorted(maps.Values(r))) {
		revisions = append(revisions, "^"+object)
	}
	return revisions
}

// Refs returns all refs.
func (h History) Refs(ctx context.Context) (Refs, error) {
	lines, err := h.lines(ctx, nil, "for-each-ref", "--format=%(objectname) %(refname)")
	refs := Refs{}
	for _, line := range lines {
		object, name, _ := strings.Cut(line, " ")
		refs[name] = object
	}
	return refs, err
}

// Count returns how many commits tip leads to that none of known does.
func (h History) Count(ctx context.Context, tip string, known Refs) (int, error) {
	lines, err := h.lines(ctx, append(known.excluded(), tip), "rev-list", "--count", "--ignore-missing", "--stdin")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.Join(lines, ""))
}

// Bases returns the newest commits that tip has in common with known.
func (h History) Bases(ctx context.Context, tip string, known Refs) (bases []string, err error) {
	lines, err := h.lines(ctx, append(known.excluded(), tip), "rev-list", "--boundary", "--ignore-missing", "--stdin")
	if len(lines) == 0 && err == nil {
		return h.Lookup(ctx, tip)
	}
	for _, line := range lines {
		if base, ok := strings.CutPrefix(line, "-"); ok {
			bases = append(bases, base)
		}
	}
	return bases, err
}

// Recent returns the newest commits of all branches.
func (h History) Recent(ctx context.Context, most int) ([]string, error) {
	return h.lines(ctx, nil, "rev-list", "--all", fmt.Sprint("--max-count=", most))
}

// Lookup returns the object that each name stands for, such as COMMIT:PATH, or "" for none.
func (h History) Lookup(ctx context.Context, names ...string) ([]string, error) {
	objects, err := h.lines(ctx, slices.Clone(names), "cat-file", "--batch-check=%(objectname)")
	if err == nil && len(objects) != len(names) {
		err = fmt.Errorf("git cannot look up %q", names) // one has a line break
	}
	if err != nil {
		return nil, err
	}
	for i, object := range objects {
		if strings.Contains(object, " ") { // "NAME missing"
			objects[i] = ""
		}
	}
	return objects, nil
}

// Files returns the names of the files that commit has at or below paths.
func (h History) Files(ctx context.Context, commit string, paths []string) (map[string]bool, error) {
	out, err := h.repo.git(ctx, append([]string{"ls-tree", "-r", "-z", "--name-only", commit + "^{commit}", "--"}, paths...)...)
	files := map[string]bool{}
	for name := range strings.SplitSeq(out, "\x00") {
		files[name] = true
	}
	return files, err
}

// Touched returns the paths that the commits of all branches change, beyond those of known.
func (h History) Touched(ctx context.Context, known Refs) ([]string, error) {
	lines, err := h.lines(ctx, known.excluded(), "log", "--branches", "--ignore-missing", "--stdin", "--format=", "--name-only", "--no-renames")
	slices.Sort(lines)
	return slices.Compact(lines), err
}

// A Version is what some commit has at a path.
type Version struct{ Mode, Object string }

// Versions returns, by path and newest first, all that a commit or a stash has ever
// had at or below paths.
func (h History) Versions(ctx context.Context, paths []string) (map[string][]Version, error) {
	out, err := h.repo.git(ctx, append([]string{
		"log", "--all", "--reflog", "--full-history", "-m", "--root", "--format=", "--raw", "-z", "--no-abbrev", "--no-renames", "--",
	}, paths...)...)
	versions := map[string][]Version{}
	for record := range slices.Chunk(strings.Split(out, "\x00"), 2) {
		// ":OLDMODE MODE OLDOBJECT OBJECT STATUS", and the path
		if fields := strings.Fields(record[0]); len(fields) == 5 && len(record) == 2 && fields[4] != "D" {
			if path, v := record[1], (Version{fields[1], fields[3]}); !slices.Contains(versions[path], v) {
				versions[path] = append(versions[path], v)
			}
		}
	}
	return versions, err
}

// Blob returns the content of a file's object.
func (h History) Blob(ctx context.Context, object string) ([]byte, error) {
	return h.output(ctx, "cat-file", "blob", object)
}

// Merge returns the three-way merge of a text, and fails if that has a conflict.
func (h History) Merge(ctx context.Context, ours, base, theirs []byte) ([]byte, error) {
	for name, text := range map[string][]byte{"ours": ours, "base": base, "theirs": theirs} {
		if err := os.WriteFile(filepath.Join(h.repo.Dir, name), text, 0o600); err != nil {
			return nil, err
		}
	}
	return h.output(ctx, "merge-file", "--stdout", "ours", "base", "theirs")
}

func (h History) output(ctx context.Context, args ...string) ([]byte, error) {
	out := &limitedBuffer{limit: maxOutput}
	_, err := h.repo.run(ctx, command{args: args, stdout: out})
	return out.data.Bytes(), err
}
