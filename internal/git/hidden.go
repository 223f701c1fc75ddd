package git

import (
	"bytes"
	"crypto"
	_ "crypto/sha1" // the hashes of the two object formats
	_ "crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/hint"
	"sbx/internal/text/printable"
	"sbx/internal/text/textfile"
)

// A sandbox must not commit a hidden file as empty. The index has a flag
// for that, but the index is the user's too, and would keep the flag after a
// kill. So all of this exists only inside:
//
//   - A tracked file has a clean filter that answers with what the index holds.
//   - It is blank but not empty: git takes a file of another size for modified
//     without asking the filter, and stash and reset then fail to replace it.
//   - A Wrapper has git compare it before the commands that would not.
//   - An untracked path is ignored, and the filter refuses it.
const hiddenFilter = `git cat-file blob :0:%f 2>/dev/null || git cat-file blob HEAD:%f 2>/dev/null ||` +
	` { echo sbx: %f is hidden, so git cannot add it >&2; false; }`

// A WorkTree is a git work tree as a sandbox sees it, with the sandbox's paths.
type WorkTree struct {
	Dir, GitDir string

	files   Files
	hash    crypto.Hash
	entries []indexEntry

	attributes, ignore []byte // for the paths that are hidden in it
	overridden         bool
	pathspecs          []string // the hidden paths that hold tracked files
}

// Files reads the files that a sandbox is about to see, and follows no symlink.
// Readlink reads the hidden ones too.
type Files interface {
	ReadFile(path string) ([]byte, error)
	Readlink(path string) (string, error)
}

// HostFiles are the real files.
type HostFiles struct{}

// ReadFile implements Files.
func (HostFiles) ReadFile(path string) ([]byte, error) { return textfile.Read(path, MaxIndexSize) }

// Readlink implements Files.
func (HostFiles) Readlink(path string) (string, error) { return os.Readlink(path) }

// FindWorkTree returns the work tree that holds path, and its git directory.
func FindWorkTree(files Files, path string) (dir, gitDir string, found bool) {
	for dir = filepath.Dir(path); dir != "/"; dir = filepath.Dir(dir) {
		if _, err := files.ReadFile(dir + "/.git/HEAD"); err == nil {
			return dir, dir + "/.git", true
		}
		pointer, _ := files.ReadFile(dir + "/.git")
		if target, err := files.Readlink(dir + "/.git"); err == nil {
			pointer = []byte("gitdir: " + target)
		}
		if target, ok := strings.CutPrefix(strings.TrimRight(string(pointer), "\r\n"), "gitdir: "); ok {
			return dir, filepath.Clean(absolute(target, dir, "")), true
		}
	}
	return "", "", false
}

// OpenWorkTree reads the index of a work tree, which need not have one yet.
func OpenWorkTree(files Files, dir, gitDir string) (*WorkTree, error) {
	w := &WorkTree{Dir: dir, GitDir: gitDir, files: files, hash: crypto.SHA1}
	config, _ := files.ReadFile(configFile(gitDir))
	settings := parseConfig(string(config))
	if last(settings, "extensions.objectformat") == "sha256" {
		w.hash = crypto.SHA256
	}
	w.overridden = last(settings, "core.attributesfile") != "" || w.namesFilter(w.InfoDir()+"/attributes")
	read := func(name string) ([]byte, error) { return files.ReadFile(gitDir + "/" + name) }
	data, err := read("index")
	if err != nil && !isAbsent(err) {
		return nil, err
	}
	ix, _ := parseIndex(data, w.hash.Size()) // git commits nothing from a damaged one
	if ix, err = ix.unsplit(w.hash.Size(), read); err != nil {
		return nil, err
	}
	w.entries = ix.entries
	return w, nil
}

func (w *WorkTree) namesFilter(attributesFile string) bool {
	text, _ := w.files.ReadFile(attributesFile)
	return bytes.Contains(text, []byte("filter"))
}

// TracksBelow reports whether the index has a file in the directory at path.
func (w *WorkTree) TracksBelow(path string) bool {
	prefix := strings.TrimPrefix(path, w.Dir+"/") + "/"
	i, _ := slices.BinarySearchFunc(w.entries, prefix, func(e indexEntry, prefix string) int { return strings.Compare(e.path, prefix) })
	return i < len(w.entries) && strings.HasPrefix(w.entries[i].path, prefix)
}

// A Tracked is an entry of the index at or below a hidden path.
type Tracked struct {
	Name   string // relative to that path, so "." for itself
	Mode   fs.FileMode
	Size   int64
	Target string // of a symlink
}

// Hide has git leave path alone, apart from the paths below it that are shown.
// It returns what git expects to find there.
func (w *WorkTree) Hide(path string, shown []string) (tracked []Tracked, err error) {
	name := strings.TrimPrefix(path, w.Dir+"/")
	patterns := []string{escapePattern(name), escapePattern(name) + "/**"}
	if len(shown) > 0 {
		patterns = nil
	}
	for _, e := range w.entries {
		rest, ok := strings.CutPrefix(e.path, name)
		if !ok || rest != "" && rest[0] != '/' || e.flags&flagSkipWorkTree != 0 || !fs.ValidPath(strings.ToValidUTF8(e.path, "?")) {
			continue
		}
		if slices.ContainsFunc(shown, func(dir string) bool { return strings.HasPrefix(path+rest+"/", dir+"/") }) {
			continue
		}
		t, err := w.describe(e, filepath.Clean("."+rest))
		if err != nil {
			return nil, err
		}
		if tracked = append(tracked, t); len(shown) > 0 {
			patterns = append(patterns, escapePattern(e.path))
		}
	}
	for _, pattern := range patterns {
		w.attributes = fmt.Appendf(w.attributes, "\"/%s\" filter=sbx-hidden -text -ident !working-tree-encoding\n", quote.Replace(pattern))
	}
	if len(tracked) == 0 && len(shown) == 0 {
		w.ignore = fmt.Appendf(w.ignore, "/%s\n", strings.ReplaceAll(escapePattern(name), "\n", "?"))
	}
	if len(tracked) > 0 {
		w.pathspecs = append(w.pathspecs, shellQuote(":(literal)"+name))
		for _, dir := range shown {
			w.pathspecs = append(w.pathspecs, shellQuote(":(literal,exclude)"+strings.TrimPrefix(dir, w.Dir+"/")))
		}
	}
	for dir := path; len(tracked) > 0 && dir != w.Dir; {
		dir = filepath.Dir(dir)
		w.overridden = w.overridden || w.namesFilter(dir+"/.gitattributes")
	}
	return tracked, nil
}

func (w *WorkTree) describe(e indexEntry, name string) (Tracked, error) {
	path := w.Dir + "/" + e.path
	if e.flags&flagIntentToAdd != 0 { // the index has no content for the filter to answer with
		return Tracked{}, hint.With(fmt.Errorf("the hidden %s is marked by `git add -N`, so a commit inside would add it empty", printable.Word(path)),
			"take the mark back with `git rm --cached`, or add the file with `git add`")
	}
	switch e.mode & modeType {
	case modeFile:
		return Tracked{Name: name, Mode: fs.FileMode(e.mode & 0o555), Size: int64(e.size)}, nil
	case modeSymlink:
		// Git runs no filter on a symlink, so the sandbox sees its target, but only if
		// git has that already. A staged copy lacks the link, so try the real tree too.
		for _, readlink := range []func(string) (string, error){w.files.Readlink, os.Readlink} {
			target, _ := readlink(path)
			sum := w.hash.New()
			if fmt.Fprintf(sum, "blob %d\x00%s", len(target), target); string(sum.Sum(nil)) == e.object {
				return Tracked{Name: name, Mode: fs.ModeSymlink, Target: target}, nil
			}
		}
		return Tracked{}, hint.With(fmt.Errorf("the hidden symlink %s is not as git has it, so a commit inside would change it", printable.Word(path)),
			"record the change with `git add`, or take it back with `git restore`")
	}
	return Tracked{Name: name, Mode: fs.ModeDir}, nil // a submodule that is not checked out
}

// Rules returns the lines to add to the user's attributes and ignore files.
func (w *WorkTree) Rules() (attributes, ignore []byte) { return w.attributes, w.ignore }

// Overridden reports whether the repository may give a hidden path a filter of
// its own. Only the attributes file in InfoDir takes precedence over that.
func (w *WorkTree) Overridden() bool { return w.overridden }

// InfoDir returns the repository's directory "info".
func (w *WorkTree) InfoDir() string { return commonDir(w.GitDir) + "/info" }

// Config returns the settings that go with the Rules, and the lines that include
// them from configFile in this repository alone.
func (w *WorkTree) Config(configFile, attributesFile, ignoreFile string) (settings, include []byte) {
	return formatConfig([]setting{
		{"core.attributesfile", attributesFile}, {"core.excludesfile", ignoreFile},
		{"filter.sbx-hidden.clean", hiddenFilter}, {"filter.sbx-hidden.smudge", "cat"}, {"filter.sbx-hidden.required", "true"},
	}), formatConfig([]setting{{"includeif.gitdir:" + escapePattern(w.GitDir) + ".path", configFile}})
}

// Wrapper returns a script to be "git" in dir, which is first on PATH, or nil if
// the trees need none. `reset --hard` and the like replace every file whose inode
// or times are not those in the index, unless that was refreshed first. And a
// checkout cannot add a file to a hidden directory, which then looks deleted.
func Wrapper(dir string, trees []*WorkTree) []byte {
	var refresh, missing string
	for _, w := range trees {
		if len(w.pathspecs) > 0 {
			refresh += "git -C " + shellQuote(w.Dir) + " update-index -q --unmerged --refresh; "
			missing += "git -C " + shellQuote(w.Dir) + " ls-files --deleted -- " + strings.Join(w.pathspecs, " ") + "; "
		}
	}
	if refresh == "" {
		return nil
	}
	return fmt.Appendf(nil, `#!/bin/sh
rest=:$PATH:
rest=${rest%%%%:%[1]s:*}:${rest#*:%[1]s:}
rest=${rest#:}
PATH=${rest%%:}
apart() { unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_LITERAL_PATHSPECS; exec </dev/null 2>/dev/null; }
case " $* " in
*" add "* | *" commit "* | *" stash "*)
	missing=$(apart; %[3]s)
	if [ -n "$missing" ]; then
		echo "sbx: git could not write these files to a hidden folder, and would record them as deleted:" >&2
		printf '%%s\n' "$missing" "sbx: hint: check out a commit without them, or start a new run" >&2
		exit 1
	fi
esac
case " $* " in
*" reset "* | *" checkout "* | *" restore "* | *" switch "* | *" --abort "* | *" --skip "*)
	(apart; %[2]s) >/dev/null
esac
exec git "$@"
`, dir, refresh, missing)
}

func shellQuote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

var escapePattern = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `).Replace
