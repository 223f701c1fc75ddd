package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/agent"
	"sbx/internal/fstree"
	"sbx/launcher"
)

// linksIn returns the symlinks near the top of dir, which appears at name in the home.
func (f *referenceFinder) linksIn(dir, name string) (links []agent.Attachment) {
	const maxDepth = 3
	r, err := f.history.Resolve(dir)
	if err != nil || !r.IsDir() || !f.safeToShow(r.Path) {
		return nil
	}
	_ = fs.WalkDir(os.DirFS(r.Path), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return nil //nolint:nilerr // the agent cannot read it either
		}
		if entry.IsDir() && (strings.Count(path, "/") == maxDepth-1 || entry.Name() == "node_modules" || entry.Name()[0] == '.') {
			return fs.SkipDir
		}
		if target, err := os.Readlink(filepath.Join(r.Path, path)); err == nil {
			if !filepath.IsAbs(target) {
				target = filepath.Join(f.home, name, filepath.Dir(path), target)
			}
			links = append(links, agent.Attachment{Setting: filepath.Join("~", name, path), Path: filepath.Join(r.Path, path), Inside: filepath.Clean(target), Trusted: true})
		}
		return nil
	})
	return links
}

var documentTypes = []string{".md", ".mdc", ".markdown", ".txt", ".toml", ".rules"}

// addAttachment shows a document, a script, a skill or a plugin.
func (f *referenceFinder) addAttachment(a agent.Attachment) error {
	r, _ := fstree.Resolve(a.Path)
	if r.Info == nil {
		return nil
	}
	if isScript(r) {
		err := f.addScript(a.Path, a.Trusted)
		if err == nil {
			f.expose(a.Inside, r)
		}
		return err
	}
	if !f.isVisible(r.Path) {
		if err := f.checkShowable(a.Path, r, a.Trusted); err != nil {
			return err
		}
		if r.IsDir() && !hasAny(r.Path, "*.md", ".claude-plugin", "*/.codex-plugin", "*/.claude-plugin", "gemini-extension.json", "skills", "commands", "agents", "hooks") ||
			!r.IsDir() && !slices.Contains(documentTypes, filepath.Ext(r.Path)) && filepath.Base(r.Path) != "marketplace.json" {
			return &leftOutError{r.Path, "is neither a document, a script, a skill nor a plugin"}
		}
		f.hideKeysIn(r.Path)
	}
	f.expose(a.Inside, r)
	return nil
}

// keyFiles are the patterns of names under which credentials are usually kept.
var keyFiles = strings.Fields(`.git .env .env.* *.env .npmrc .netrc .pypirc *.key *.p12 id_rsa id_ecdsa id_ed25519
	*credential*.json *secret*.json secrets.y*ml secrets.toml token.json token.txt service?account*.json`)

func isKeyFile(name string) bool {
	return slices.ContainsFunc(keyFiles, func(pattern string) bool {
		matched, _ := filepath.Match(pattern, name)
		return matched
	})
}

// hideKeysIn covers such files in a directory that is shown whole.
func (f *referenceFinder) hideKeysIn(dir string) {
	for _, name := range keyFilesIn(dir) {
		f.add(launcher.Mount{Kind: launcher.Hidden, Path: filepath.Join(dir, name)})
	}
}

// keyFilesIn returns relative paths.
func keyFilesIn(dir string) (names []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir || entry.Type() == fs.ModeSymlink {
			return nil //nolint:nilerr // the command cannot read it either
		}
		isKey := isKeyFile(entry.Name())
		if isKey {
			names = append(names, strings.TrimPrefix(path, dir+"/"))
		}
		if entry.IsDir() && (isKey || entry.Name() == "node_modules" || entry.Name() == "site-packages") {
			return fs.SkipDir
		}
		return nil
	})
	return names
}
