package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"sbx/internal/fstree"
	"sbx/internal/git"
	"sbx/internal/hint"
	"sbx/launcher"
)

// hideFromGit keeps the hidden paths from changing a commit.
func (b *specBuilder) hideFromGit() error {
	if b.request.Helper {
		return nil
	}
	var trees []*git.WorkTree
	files := mountedFiles(b.mounts)
	for i, m := range b.mounts {
		if m.Kind != launcher.Hidden || strings.Contains(m.Path+"/", "/.git/") {
			continue
		}
		dir, gitDir, found := git.FindWorkTree(files, m.Path)
		if !found && !fstree.Within(m.Path, b.project) {
			continue
		} else if !found { // the command may run `git init`
			dir, gitDir = b.project, b.project+"/.git"
		}
		at := slices.IndexFunc(trees, func(w *git.WorkTree) bool { return w.Dir == dir })
		if at < 0 {
			w, err := git.OpenWorkTree(files, dir, gitDir)
			if err != nil {
				return hint.With(fmt.Errorf("cannot tell whether git tracks the hidden %s: %w", m.Path, err), "mend git's index, or move that path out of the work tree")
			}
			at, trees = len(trees), append(trees, w)
		}
		tracked, err := trees[at].Hide(m.Path, files.below(m.Path))
		if err != nil {
			return err
		}
		for _, t := range tracked {
			b.mounts[i].Blanks = append(b.mounts[i].Blanks, launcher.Blank(t))
		}
	}
	for i, w := range trees {
		prefix := fmt.Sprintf("%s/git/%d.", launcher.ReservedDir, i)
		attributes, ignore := w.Rules()
		settings, include := w.Config(prefix+"config", prefix+"attributes", prefix+"ignore")
		b.gitFiles.config = append(b.gitFiles.config, include...)
		b.addContent(gitConfigFile, b.gitFiles.config)
		b.addContent(prefix+"config", settings)
		b.addContent(prefix+"attributes", joinLines(b.gitFiles.attributes, attributes))
		b.addContent(prefix+"ignore", joinLines(b.gitFiles.ignore, ignore))
		if w.Overridden() {
			if err := b.addInfoAttributes(files, w.InfoDir(), attributes); err != nil {
				return fmt.Errorf("cannot keep git from committing the hidden files in %s: %w", w.Dir, err)
			}
		}
	}
	const bin = launcher.ReservedDir + "/git/bin"
	const restorePath = "if shopt -q login_shell && [[ :$PATH: != *:" + bin + ":* ]]; then PATH=" + bin + ":$PATH; fi\n"
	if wrapper := git.Wrapper(bin, trees); wrapper != nil {
		b.add(launcher.Mount{Kind: launcher.Content, Path: bin + "/git", Data: wrapper, Executable: true})
		b.prependPath(bin)
		// Agents run commands with `bash -lc`, in which /etc/profile may reset PATH.
		if b.env.value("BASH_ENV") == "" {
			b.env.given["BASH_ENV"] = launcher.ReservedDir + "/git/bash_env"
			b.addContent(b.env.given["BASH_ENV"], []byte(restorePath))
		}
	}
	return nil
}

// addInfoAttributes extends info/attributes inside. That file need not exist, so
// a directory in memory takes the place of info, and shows its files read-only.
func (b *specBuilder) addInfoAttributes(files mountedFiles, info string, attributes []byte) error {
	dir, err := files.open(info)
	if mayWrite := !b.replaced || b.origin != nil; errors.Is(err, fs.ErrNotExist) && mayWrite && !b.isHidden(info) {
		if point, ok := files.mountPoint(info); ok { // `git init` usually makes it
			b.mountPoints = append(b.mountPoints, point)
			b.add(launcher.Mount{Kind: launcher.Scratch, Path: info})
			b.addContent(info+"/attributes", joinLines(nil, attributes))
			return nil
		}
	}
	if err != nil {
		return hint.With(err, "make "+info+" a folder")
	}
	defer dir.Close()
	entries, err := dir.ReadDir(0)
	if err != nil {
		return err
	}
	b.add(launcher.Mount{Kind: launcher.Scratch, Path: info})
	for _, entry := range entries {
		// `git gc` replaces refs, which only a dumb HTTP server reads.
		if name := entry.Name(); entry.Type().IsRegular() && name != "refs" {
			b.add(launcher.Mount{Kind: launcher.ReadOnly, Path: info + "/" + name, Source: dir.Name() + "/" + name})
		}
	}
	own, _ := files.ReadFile(info + "/attributes")
	b.addContent(info+"/attributes", joinLines(own, attributes))
	return nil
}

func joinLines(a, b []byte) []byte { return slices.Concat(a, []byte("\n"), b) }
