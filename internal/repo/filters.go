package repo

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"sbx/internal/git"
	"sbx/internal/text/printable"
)

// Filters describes git's clean and smudge filters for a checkout of one commit.
// Only a sandbox ever runs them.
type Filters struct {
	Named  []string // in the commit's attributes, or in the repository's own
	Usable []string // those that a sandbox has commands for
	Known  []string // both, and all others that the user has set up

	// Config and Attributes are for the checkout's git directory. The user's
	// global settings reach a sandbox in another way.
	Config, Attributes string
}

// LFS reports whether the attributes name Git LFS.
func (f Filters) LFS() bool { return slices.Contains(f.Named, "lfs") }

// lfsConfig turns LFS on however it was installed, even with --skip-smudge.
const lfsConfig = `[filter "lfs"]
	clean = git-lfs clean -- %f
	smudge = git-lfs smudge -- %f
	process = git-lfs filter-process
[lfs]
	skipdownloaderrors = true
`

var filterAttribute = regexp.MustCompile(`(?m)^[ \t]*[^#\s].*[ \t]filter=(\S+).*$`)

// Filters returns the filters for a checkout of commit.
func (r *Repo) Filters(ctx context.Context, commit Commit) (Filters, error) {
	if known, ok := r.filterCache.Load(commit); ok {
		return known.(Filters), nil
	}
	if err := r.checkCommits(commit); err != nil {
		return Filters{}, err
	}
	committed, err := r.git(ctx, "grep", "-h", "--text", "--no-color", "--no-line-number", "--no-column", "--no-textconv", "--no-recurse-submodules",
		"--fixed-strings", "-e", "filter=", string(commit), "--", ":(top,glob)**/.gitattributes")
	if err != nil && !isExit1(err) {
		return Filters{}, err
	}
	f := Filters{Attributes: r.localFilterAttributes()}
	for _, match := range filterAttribute.FindAllStringSubmatch(f.Attributes+committed, -1) {
		f.Named = append(f.Named, match[1])
	}
	f.Named = slices.Compact(slices.Sorted(slices.Values(f.Named)))
	f.Usable = []string{"lfs"}
	if f.LFS() || r.filters["lfs"] != nil {
		f.Config = lfsConfig
	}
	for _, name := range slices.Sorted(maps.Keys(r.filters)) {
		if filter := r.filters[name]; name != "lfs" && filter.usable(name) {
			f.Usable, f.Config = append(f.Usable, name), f.Config+filter.config(name)
		}
	}
	f.Known = slices.Concat(f.Named, slices.Sorted(maps.Keys(r.filters)), []string{"lfs", "git-crypt"})
	r.filterCache.Store(commit, f)
	return f, nil
}

// localFilterAttributes returns the lines of info/attributes that name a filter. A
// sandbox may have written that file, so nothing else of it is passed on.
func (r *Repo) localFilterAttributes() string {
	root, err := os.OpenRoot(r.GitDir)
	if err != nil {
		return ""
	}
	defer root.Close()
	file, err := openRegular(root, "info/attributes")
	if err != nil {
		return "" // as git does
	}
	defer file.Close()
	text := &limitedBuffer{limit: maxOutput}
	_, _ = file.WriteTo(text)
	return strings.Join(append(filterAttribute.FindAllString(text.data.String(), -1), ""), "\n")
}

// openRegular does not wait for a FIFO.
func openRegular(root *os.Root, name string) (*os.File, error) {
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	return file, nil
}

// A filter holds the settings of one filter by their last name, such as "clean".
type filter map[string]filterSetting

type filterSetting struct {
	value string
	local bool // from the repository's config
}

// usable is false for git-crypt, whose key would open every secret in the history,
// and for a command with a credential in it.
func (f filter) usable(name string) bool {
	commands := strings.TrimSpace(f["clean"].value + "\n" + f["smudge"].value + "\n" + f["process"].value)
	return commands != "" && !strings.HasPrefix(name, "git-crypt") && !git.HoldsCredential(commands)
}

// config returns the repository's own settings of f.
func (f filter) config(name string) (text string) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	for _, key := range []string{"clean", "smudge", "process"} {
		if f[key].local {
			text += fmt.Sprintf("\t%s = \"%s\"\n", key, escape(f[key].value))
		}
	}
	if text == "" {
		return ""
	}
	for _, key := range []string{"clean", "smudge"} { // a required filter needs both
		if f[key].value == "" {
			text += "\t" + key + " = cat\n"
		}
	}
	return fmt.Sprintf("[filter \"%s\"]\n%s\trequired = true\n", escape(name), text)
}

func (f Filters) notices() (notices []string) {
	for _, name := range f.Named {
		if !slices.Contains(f.Usable, name) {
			notices = append(notices, fmt.Sprintf("the git filter %s does not run in a sandbox: its files are checked out as they are stored, "+
				"and changes to them are kept off the branch", printable.Word(name)))
		}
	}
	return notices
}
