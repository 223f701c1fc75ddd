package sandbox

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/secret"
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
	if left, ok := errors.AsType[*leftOutError](err); ok && guard {
		return hint.With(fmt.Errorf("%s would guard nothing without %w", setting, err), "if the command may read that, add --read "+left.path)
	}
	b.reportLeftOut(setting, err)
	return nil
}

func (b *specBuilder) reportLeftOut(setting string, err error) {
	if left, ok := errors.AsType[*leftOutError](err); ok {
		b.differencef("%s goes without %v; to show that, add --read %s", setting, err, left.path)
	}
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
		b.noteNeeds(c)
		clear(f.followed) // each command answers for all that it needs
		if err := b.report(c.Setting, c.Guard, b.addCommand(f, c, false)); err != nil {
			return err
		}
	}
	return nil
}

// isVisible reports whether some mount already shows what is at path on the host.
func (f *referenceFinder) isVisible(path string) bool {
	return !f.isHidden(path) && !f.isOwn(path) && (fstree.WithinAny(path, f.shown) || f.shows(path))
}

// checkShowable returns why r, to which path leads, has to stay outside.
func (f *referenceFinder) checkShowable(path string, r fstree.Resolved, trusted bool) error {
	if !trusted {
		return &leftOutError{r.Path, "is named in a file that a sandbox could write"}
	}
	if _, err := f.history.Resolve(path); err != nil {
		return &leftOutError{r.Path, "is behind a link that a sandbox could have made"}
	}
	holdsClosed := slices.ContainsFunc(f.closed, func(dir string) bool { return fstree.Within(dir, r.Path) })
	if holdsClosed || f.inOriginDirs(r.Path) || !f.safeToShow(r.Path) || !r.IsDir() && !r.Info.Mode().IsRegular() {
		return &leftOutError{r.Path, "is hidden, or holds more than a tool"}
	}
	if isLargeText(r) {
		return &leftOutError{r.Path, "is too large to check for credentials"}
	}
	if secret.HoldsKey(f.textOf(r)) {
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
