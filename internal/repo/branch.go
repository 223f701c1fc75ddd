package repo

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"sbx/internal/hint"
)

const (
	heads       = "refs/heads/"
	originHeads = "refs/remotes/origin/"

	maxBranchName = 200 // leaves room in a file's name for a number and ".lock"
	maxAttempts   = 200 // an attempt fails if another process takes the name first
)

// CheckBranchName applies git's rules, and refuses what a terminal cannot show.
func CheckBranchName(name string) error {
	if len(name) > maxBranchName {
		return hint.With(fmt.Errorf("a branch's name has at most %d bytes, not %d", maxBranchName, len(name)), "choose a shorter one")
	}
	return checkRef(name)
}

// checkRef has no limit of length, since a number may have been added.
func checkRef(name string) error {
	badPart := func(part string) bool { return part == "" || part[0] == '.' || strings.HasSuffix(part, ".lock") }
	var problem string
	switch {
	case name == "":
		problem = "is empty"
	case name == "HEAD", name == "@", strings.HasPrefix(name, "refs/"):
		problem = "means something else to git"
	case !utf8.ValidString(name), strings.ContainsFunc(name, func(c rune) bool { return !unicode.IsPrint(c) }):
		problem = "has a character that cannot be shown"
	case strings.ContainsAny(name, ` ~^:?*[\`), strings.Contains(name, ".."), strings.Contains(name, "@{"):
		problem = `has a space or one of ~ ^ : ? * [ \ .. @{`
	case name[0] == '-', strings.HasSuffix(name, "."):
		problem = "starts with a dash or ends with a dot"
	case slices.ContainsFunc(strings.Split(name, "/"), badPart):
		problem = `has a part that is empty, starts with a dot or ends with ".lock"`
	default:
		return nil
	}
	return hint.With(fmt.Errorf("the branch name %q %s", name, problem), `write a name such as "fix-login" or "team/fix-login"`)
}

// A branchSet holds the tip of each branch.
type branchSet map[string]Commit

// branches includes origin's, so that pushing a result moves none of them.
func (r *Repo) branches(ctx context.Context) (branchSet, error) {
	out, err := r.git(ctx, "for-each-ref", "--format=%(objectname) %(refname)", heads, originHeads)
	set := branchSet{}
	for line := range strings.SplitSeq(out, "\n") {
		tip, ref, _ := strings.Cut(line, " ")
		if name, ok := strings.CutPrefix(ref, heads); ok {
			set[name] = Commit(tip)
		} else if name, ok := strings.CutPrefix(ref, originHeads); ok && set[name] == "" {
			set[name] = Commit(tip)
		}
	}
	return set, err
}

// free returns n names that git can create beside those of the set.
func (set branchSet) free(name string, n int) []string {
	taken := map[string]bool{}
	for branch := range set {
		for ; branch != "." && branch != "/"; branch = path.Dir(branch) {
			taken[branch] = true
		}
	}
	// No number frees "a/b" while "a" is a branch, so it becomes "a-b".
	for i := range len(name) {
		if _, isBranch := set[name[:i]]; isBranch && name[i] == '/' {
			name = name[:i] + "-" + name[i+1:]
		}
	}
	if n == 1 && !taken[name] {
		return []string{name}
	}
	var names []string
	for i := 1; len(names) < n; i++ {
		if numbered := name + "-" + strconv.Itoa(i); !taken[numbered] {
			names = append(names, numbered)
		}
	}
	return names
}

// FreeNames returns n unused branch names: name itself if one is wanted and it
// is free, otherwise the first free ones of name-1, name-2 and so on.
func (r *Repo) FreeNames(ctx context.Context, name string, n int) ([]string, error) {
	if err := CheckBranchName(name); err != nil {
		return nil, err
	}
	set, err := r.branches(ctx)
	if err != nil {
		return nil, err
	}
	names := set.free(name, n)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, free := range names {
		r.reserved[free] = name
	}
	return names, nil
}

// create makes the branch, or if it has been taken meanwhile the next free one.
func (r *Repo) create(ctx context.Context, branch string, tip Commit) (string, error) {
	name := branch
	for attempt := 1; ; attempt++ {
		// With "" as the old value git checks, under its lock, that there is none.
		_, updateErr := r.run(ctx, command{
			args:     []string{"update-ref", "--no-deref", "-m", "sbx: result", heads + name, string(tip), ""},
			settings: []setting{{"core.filesRefLockTimeout", "2000"}},
		})
		if updateErr == nil {
			return name, nil
		}
		set, err := r.branches(ctx)
		if err != nil {
			return "", updateErr
		}
		// A lock that stays, or a directory that another branch is about to fill,
		// is a taken name too, but a full disk is not.
		taken := set.free(name, 1)[0] != name || strings.Contains(updateErr.Error(), "File exists") || strings.Contains(updateErr.Error(), "non-empty directory")
		if !taken || attempt == maxAttempts {
			return "", updateErr
		}
		name = r.nextFreeName(set, branch, name)
	}
}

// nextFreeName picks a name for branch, other than the one that just failed and
// those that are reserved for other results.
func (r *Repo) nextFreeName(set branchSet, branch, failed string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	base, ok := r.reserved[branch]
	if !ok {
		base = branch
	}
	for name := range r.reserved {
		set[name] = ""
	}
	set[branch], set[failed] = "", ""
	name := set.free(base, 1)[0]
	if base != branch && name == base { // its siblings have numbers
		name = set.free(base, 2)[0]
	}
	r.reserved[name] = base
	return name
}

// FindBranch returns the branch that an earlier Receive of tip as branch created, or "".
func (r *Repo) FindBranch(ctx context.Context, branch string, tip Commit) (string, error) {
	set, err := r.branches(ctx)
	flat := strings.NewReplacer("/", "-").Replace // as free may have done
	for _, name := range slices.Sorted(maps.Keys(set)) {
		if set[name] == tip && strings.HasPrefix(flat(name)+"-", flat(branch)+"-") {
			return name, err
		}
	}
	return "", err
}

// Branches returns the names of all branches, with origin's.
func (r *Repo) Branches(ctx context.Context) ([]string, error) {
	set, err := r.branches(ctx)
	return slices.Collect(maps.Keys(set)), err
}

// Has reports whether tip is in the history of branch.
func (r *Repo) Has(ctx context.Context, branch string, tip Commit) (bool, error) {
	if err := r.checkCommits(tip); err != nil {
		return false, err
	}
	if err := checkRef(branch); err != nil {
		return false, err
	}
	for _, args := range [][]string{
		{"show-ref", "--quiet", "--verify", heads + branch},
		{"rev-parse", "--quiet", "--verify", string(tip) + "^{commit}"},
		{"merge-base", "--is-ancestor", string(tip), heads + branch},
	} {
		if _, err := r.git(ctx, args...); isExit1(err) {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	return true, nil
}
