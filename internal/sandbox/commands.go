package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/agent"
	"sbx/internal/fstree"
	"sbx/internal/text/shell"
)

// addCommand shows the scripts that a command names, and the project of a tool that
// it runs in. nested says that it is the argument of a shell's -c.
func (b *specBuilder) addCommand(f *referenceFinder, c agent.Command, nested bool) error {
	var errs []error
	dir := b.absolute(c.Dir)
	if c.Dir != "" && c.Trusted {
		f.addInstall(filepath.Clean(dir))
	}
	for _, words := range c.Words {
		for i, word := range words {
			if !nested && i > 0 && slices.Contains([]string{"-c", "-lc", "-ec", "-ic", "-euc", "-ilc", "-lic"}, words[i-1]) {
				inner := c
				inner.Words, inner.Dir = shell.Commands(word), dir
				errs = append(errs, b.addCommand(f, inner, true))
			}
			path, variables := b.expand(word, c.Env)
			if !filepath.IsAbs(path) {
				path = dir + "/" + path
			}
			switch r, _ := fstree.Resolve(path); {
			case r.IsDir() && i > 0 && slices.Contains([]string{"cd", "--directory", "--project", "--prefix"}, words[i-1]):
				if dir = path; c.Trusted {
					f.addInstall(filepath.Clean(dir))
				}
			case isScript(r):
				errs = append(errs, f.addScript(path, c.Trusted))
			case r.Info != nil && r.Info.Mode().IsRegular() && !slices.Contains([]string{".log", ".jsonl"}, filepath.Ext(path)):
				errs = append(errs, f.addData(filepath.Clean(path), r))
				continue
			default:
				continue
			}
			for name, value := range variables {
				if c.Trusted {
					b.env.setDefault(name, value)
				}
			}
		}
	}
	return cmp.Or(errs...)
}

// expand returns a word as a shell outside would, and the variables that it took from there.
func (b *specBuilder) expand(word string, env map[string]string) (expanded string, used map[string]string) {
	used = map[string]string{}
	return os.Expand(b.paths.Expand(word), func(reference string) string {
		name, fallback, _ := strings.Cut(reference, ":-")
		if strings.HasSuffix(name, "_PROJECT_DIR") { // each agent sets one
			return b.project
		}
		value := cmp.Or(b.env.trusted[name], env[name], b.hostEnv[name])
		if filepath.IsAbs(value) && !slices.Contains([]string{"CLAUDE_PLUGIN_ROOT", "PLUGIN_ROOT", "extensionPath", "pathSeparator", "/"}, name) {
			used[name] = value
		}
		return cmp.Or(value, strings.Replace(b.paths.Expand(fallback), "$HOME", b.paths.Home, 1))
	}), used
}
