package run

import (
	"fmt"
	"slices"
	"strings"

	"sbx/internal/git"
	"sbx/internal/hint"
	"sbx/launcher"
)

// hideFromGit keeps the hidden paths of a finished view from changing a commit.
func (g *guard) hideFromGit(env *environment) error {
	var trees []*git.WorkTree
	files := shownFiles(g.mounts)
	for i, m := range g.mounts {
		if m.Kind != launcher.Hidden || strings.Contains(m.Path+"/", "/.git/") {
			continue
		}
		dir, gitDir, found := git.FindWorkTree(files, m.Path)
		if !found && !within(m.Path, g.project) {
			continue
		} else if !found { // the command may run `git init`
			dir, gitDir = g.project, g.project+"/.git"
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
			g.mounts[i].Blanks = append(g.mounts[i].Blanks, launcher.Blank(t))
		}
	}
	for i, w := range trees {
		prefix := fmt.Sprintf("%s/git/%d.", launcher.OwnFolder, i)
		attributes, ignore := w.Rules()
		settings, include := w.Config(prefix+"config", prefix+"attributes", prefix+"ignore")
		g.gitFiles.config = append(g.gitFiles.config, include...)
		g.addContent(gitConfigFile, g.gitFiles.config)
		g.addContent(prefix+"config", settings)
		g.addContent(prefix+"attributes", joinLines(g.gitFiles.attributes, attributes))
		g.addContent(prefix+"ignore", joinLines(g.gitFiles.ignore, ignore))
		if w.Overridden() {
			if err := g.addInfoAttributes(files, w.InfoDir(), attributes); err != nil {
				return fmt.Errorf("cannot keep git from committing the hidden files in %s: %w", w.Dir, err)
			}
		}
	}
	const bin = launcher.OwnFolder + "/git/bin"
	const restorePath = "if shopt -q login_shell && [[ :$PATH: != *:" + bin + ":* ]]; then PATH=" + bin + ":$PATH; fi\n"
	if wrapper := git.Wrapper(bin, trees); wrapper != nil {
		g.mounts = append(g.mounts, launcher.Mount{Kind: launcher.Content, Path: bin + "/git", Data: wrapper, Executable: true})
		env.given["PATH"] = bin + ":" + env.value("PATH")
		// Agents run commands with `bash -lc`, in which /etc/profile may reset PATH.
		if env.value("BASH_ENV") == "" {
			env.given["BASH_ENV"] = launcher.OwnFolder + "/git/bash_env"
			g.addContent(env.given["BASH_ENV"], []byte(restorePath))
		}
	}
	return nil
}

// addInfoAttributes extends info/attributes inside. That file need not exist, so
// a folder in memory takes the place of info, and shows its files read-only.
func (v *view) addInfoAttributes(files shownFiles, info string, attributes []byte) error {
	if !v.spared || v.origin != nil {
		files.mkdir(info) // as `git init` usually does
	}
	dir, err := files.open(info)
	if err != nil {
		return hint.With(err, "make "+info+" a folder")
	}
	defer dir.Close()
	entries, err := dir.ReadDir(0)
	if err != nil {
		return err
	}
	v.mounts = append(v.mounts, launcher.Mount{Kind: launcher.Scratch, Path: info})
	for _, entry := range entries {
		// `git gc` replaces refs, which only a dumb HTTP server reads.
		if name := entry.Name(); entry.Type().IsRegular() && name != "refs" {
			v.mounts = append(v.mounts, launcher.Mount{Kind: launcher.ReadOnly, Path: info + "/" + name, Source: dir.Name() + "/" + name})
		}
	}
	own, _ := files.ReadFile(info + "/attributes")
	v.addContent(info+"/attributes", joinLines(own, attributes))
	return nil
}

func joinLines(a, b []byte) []byte { return slices.Concat(a, []byte("\n"), b) }
