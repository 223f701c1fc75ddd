package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/agent"
	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/text/shell"
	"sbx/launcher"
)

// A referenceFinder shows what the user's settings point to, read-only. Its
// methods return a *leftOutError for what exists and has to stay outside.
type referenceFinder struct {
	*toolFinder
	agentDirs []string        // are sbx's to lay out inside, whatever links they are outside
	closed    []string        // no directory that holds one of these is shown
	followed  map[string]bool // the scripts that have been read
}

func (b *specBuilder) newReferenceFinder() *referenceFinder {
	f := &referenceFinder{toolFinder: newToolFinder(&b.mountPlan), followed: map[string]bool{}}
	for name, dir := range b.agentSetup.Dirs {
		f.agentDirs = append(f.agentDirs, filepath.Join(b.home, filepath.Dir(name)))
		f.closed = append(f.closed, config.RealPath(filepath.Dir(dir)))
	}
	return f
}

// A leftOutError names a file that a setting needs, and why it is not shown.
type leftOutError struct{ path, reason string }

func (e *leftOutError) Error() string { return e.path + ", which " + e.reason }

// report names what a setting lacks. For a guard that is an error, since agents
// go ahead when one cannot run.
func (b *specBuilder) report(setting string, guard bool, err error) error {
	left, ok := errors.AsType[*leftOutError](err)
	switch {
	case !ok:
		return err
	case guard:
		return hint.With(fmt.Errorf("%s would guard nothing without %w", setting, err), "if the command may read that, add --read "+left.path)
	}
	b.differencef("%s goes without %v; to show that, add --read %s", setting, err, left.path)
	return nil
}

// addAgentReferences shows what the agent's settings import, link to and start.
func (b *specBuilder) addAgentReferences() error {
	f := b.newReferenceFinder()
	attachments := b.agentSetup.Attachments
	for _, name := range slices.Sorted(maps.Keys(b.agentSetup.Dirs)) {
		attachments = slices.Concat(attachments, f.linksIn(b.agentSetup.Dirs[name], name))
	}
	for _, a := range attachments {
		if err := b.report(a.Setting, a.Guard, f.addAttachment(a)); err != nil {
			return err
		}
	}
	for _, c := range b.agentSetup.Commands {
		clear(f.followed) // each command answers for all that it needs
		if err := b.report(c.Setting, c.Guard, b.addCommand(f, c, false)); err != nil {
			return err
		}
	}
	return nil
}

// linksIn returns the symlinks near the top of dir, which appears at name in the home.
func (f *referenceFinder) linksIn(dir, name string) (links []agent.Attachment) {
	const maxDepth = 3
	r, err := f.history.resolve(dir)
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
		if r.IsDir() && !hasAny(r.Path, "*.md", ".claude-plugin", "skills", "commands", "agents", "hooks") ||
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

// hideKeysIn covers such files in a directory that is shown whole.
func (f *referenceFinder) hideKeysIn(dir string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir || entry.Type() == fs.ModeSymlink {
			return nil //nolint:nilerr // the command cannot read it either
		}
		isKey := slices.ContainsFunc(keyFiles, func(pattern string) bool {
			matched, _ := filepath.Match(pattern, entry.Name())
			return matched
		})
		if isKey {
			f.add(launcher.Mount{Kind: launcher.Hidden, Path: path})
		}
		if entry.IsDir() && (isKey || entry.Name() == "node_modules" || entry.Name() == "site-packages") {
			return fs.SkipDir
		}
		return nil
	})
}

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
		if filepath.IsAbs(value) && name != "CLAUDE_PLUGIN_ROOT" {
			used[name] = value
		}
		return cmp.Or(value, strings.Replace(b.paths.Expand(fallback), "$HOME", b.paths.Home, 1))
	}), used
}

// isVisible reports whether some mount already shows what is at path on the host.
func (f *referenceFinder) isVisible(path string) bool {
	return !f.isHidden(path) && !f.isOwn(path) && (fstree.WithinAny(path, f.shown) || slices.ContainsFunc(f.mounts, func(m launcher.Mount) bool {
		return (m.Kind == launcher.ReadOnly || m.Kind == launcher.Writable) && fstree.Within(path, cmp.Or(m.Source, m.Path))
	}))
}

// checkShowable returns why r, to which path leads, has to stay outside.
func (f *referenceFinder) checkShowable(path string, r fstree.Resolved, trusted bool) error {
	if !trusted {
		return &leftOutError{r.Path, "is named in a file that a sandbox could write"}
	}
	if _, err := f.history.resolve(path); err != nil {
		return &leftOutError{r.Path, "is behind a link that a sandbox could have made"}
	}
	holdsClosed := slices.ContainsFunc(f.closed, func(dir string) bool { return fstree.Within(dir, r.Path) })
	if holdsClosed || f.inOriginDirs(r.Path) || !f.safeToShow(r.Path) || !r.IsDir() && !r.Info.Mode().IsRegular() {
		return &leftOutError{r.Path, "is hidden, or holds more than a tool"}
	}
	if agent.HoldsKey(f.textOf(r)) {
		return &leftOutError{r.Path, "seems to hold a credential"}
	}
	return nil
}

// inOriginDirs reports whether hideOriginDirs will take path away.
func (f *referenceFinder) inOriginDirs(path string) bool {
	return f.origin != nil && slices.ContainsFunc(f.origin.HiddenDirs, func(dir string) bool {
		dir = config.RealPath(dir)
		return fstree.Within(path, dir) && !fstree.Within(f.home, dir)
	})
}

// expose shows r, and makes the path at lead to it.
func (f *referenceFinder) expose(at string, r fstree.Resolved) {
	if !f.isWritable(r.Path) {
		f.add(launcher.Mount{Kind: launcher.ReadOnly, Path: r.Path})
	}
	link := func(at string) {
		if at = filepath.Clean(at); fstree.Within(at, f.paths.Home) {
			at = f.home + strings.TrimPrefix(at, f.paths.Home)
		}
		if at != r.Path && (fstree.WithinAny(at, f.agentDirs) || config.RealPath(at) != r.Path) {
			f.add(launcher.Mount{Kind: launcher.Link, Path: at, Source: r.Path})
		}
	}
	link(at)
	if outside, _ := fstree.Resolve(at); outside.Path == r.Path {
		f.addLinks(outside)
		for _, l := range outside.Links {
			if filepath.IsAbs(l.Target) && config.RealPath(l.Target) == r.Path {
				link(l.Target)
			}
		}
	}
}

// dropLinksAboveMounts removes, from the mounts after the first n, each link that
// would take the place of a directory in which something else is mounted.
func (p *mountPlan) dropLinksAboveMounts(n int) {
	all := slices.Clone(p.mounts)
	p.mounts = append(p.mounts[:n], slices.DeleteFunc(p.mounts[n:], func(link launcher.Mount) bool {
		return link.Kind == launcher.Link && slices.ContainsFunc(all, func(m launcher.Mount) bool {
			return m.Path != link.Path && fstree.Within(m.Path, link.Path)
		})
	})...)
}

func glob(dir string, patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		found, _ := filepath.Glob(escapeGlob(dir) + "/" + pattern)
		paths = append(paths, found...)
	}
	return paths
}

func hasAny(dir string, patterns ...string) bool { return len(glob(dir, patterns...)) > 0 }
