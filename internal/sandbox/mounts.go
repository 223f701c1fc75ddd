package sandbox

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/taint"
	"sbx/launcher"
)

// A mountPlan is a list of mounts in the making, and what they add up to. All
// its paths are free of symlinks.
type mountPlan struct {
	paths   config.Paths
	history taint.History

	configDir, stateDir string // sbx's own

	project  string
	replaced bool    // a workspace takes the project's place, which counts as writable all the same
	origin   *Origin // nil unless the workspace is a repository of its own

	home        string // where the private home appears
	privateHome string // where that is on the host
	realHome    bool   // the user shared the real home, which covers the private one

	proxySocket string // of a shared proxy, if one is used

	mounts      []launcher.Mount
	writable    []string // the host's files and directories
	unprotected []string // named by --write, in a directory that is writable already
	hidden      []string
}

// newMountPlan knows where the home and sbx's own files are, and shows nothing yet.
func newMountPlan(paths config.Paths) (mountPlan, error) {
	configDir, configErr := fstree.Resolve(paths.Config)
	stateDir, stateErr := fstree.Resolve(paths.State)
	home, homeErr := fstree.Resolve(paths.Home)
	p := mountPlan{paths: paths, history: taint.Open(paths), configDir: configDir.Path, stateDir: stateDir.Path, home: home.Path}
	p.addLinks(home)
	return p, cmp.Or(configErr, stateErr, homeErr)
}

func (p mountPlan) clone() mountPlan {
	p.mounts, p.hidden = slices.Clone(p.mounts), slices.Clone(p.hidden)
	p.writable, p.history = slices.Clone(p.writable), p.history.Clone()
	return p
}

func (p *mountPlan) add(m launcher.Mount) { p.mounts = append(p.mounts, m) }

func (p *mountPlan) addContent(path string, data []byte) {
	p.add(launcher.Mount{Kind: launcher.Content, Path: path, Data: data})
}

// addLinks makes a path work inside as it was spelled.
func (p *mountPlan) addLinks(r fstree.Resolved) {
	for _, link := range r.Links {
		p.add(launcher.Mount{Kind: launcher.Link, Path: link.Path, Source: link.Target})
	}
}

// grant shows a path that the user asked for.
func (p *mountPlan) grant(kind launcher.MountKind, r fstree.Resolved) error {
	if err := p.checkNotOwn(r.Path); err != nil {
		return err
	}
	if kind == launcher.Writable {
		if r.Path == "/" {
			return hint.With(errors.New("/ cannot be writable"), "name the folders that the command needs")
		}
		p.writable = append(p.writable, r.Path)
		p.history.Add(r.Path)
	}
	p.add(launcher.Mount{Kind: kind, Path: r.Path})
	p.addLinks(r)
	return nil
}

// showIfSafe shows a path read-only if it exists and is safe to show. It is for
// the paths that sbx picks itself.
func (p *mountPlan) showIfSafe(path string) (r fstree.Resolved, ok bool) {
	r, err := p.history.Resolve(path)
	if err != nil || r.Info == nil || !p.safeToShow(r.Path) || !r.IsDir() && !r.Info.Mode().IsRegular() {
		return r, false
	}
	p.addLinks(r)
	if !p.isWritable(r.Path) {
		p.add(launcher.Mount{Kind: launcher.ReadOnly, Path: r.Path})
	}
	return r, true
}

// safeToShow rules out what the user hid, and the directories that hold other
// things than tools, even if PATH names them.
func (p *mountPlan) safeToShow(path string) bool {
	if p.isHidden(path) || p.isOwn(path) || fstree.WithinAny(path, []string{"/proc", "/dev", "/sys"}) {
		return false
	}
	return !slices.ContainsFunc([]string{
		p.project, p.home + "/.local/share", p.home + "/.config", p.home + "/.cache", "/tmp", "/var/tmp", "/var/lib", "/run/user",
	}, func(dir string) bool { return fstree.Within(dir, path) })
}

// hide covers path. The links that lead to it are fixed in place, since aiming
// one elsewhere would uncover its old target in the next run.
func (p *mountPlan) hide(path string, links ...fstree.Symlink) {
	p.hidden = append(p.hidden, path)
	p.add(launcher.Mount{Kind: launcher.Hidden, Path: path})
	for _, link := range links {
		p.add(launcher.Mount{Kind: launcher.Protected, Path: link.Path})
	}
}

// absolute reads a path from a profile, which is relative to the project.
func (p *mountPlan) absolute(path string) string {
	if path = p.paths.Expand(path); filepath.IsAbs(path) {
		return path
	}
	return p.project + "/" + path
}

// shows reports whether a mount has what is at path on the host, hidden or not.
func (p *mountPlan) shows(path string) bool {
	return slices.ContainsFunc(p.mounts, func(m launcher.Mount) bool {
		return (m.Kind == launcher.ReadOnly || m.Kind == launcher.Writable) && fstree.Within(path, cmp.Or(m.Source, m.Path))
	})
}

func (p *mountPlan) isWritable(path string) bool { return fstree.WithinAny(path, p.writable) }

func (p *mountPlan) isHidden(path string) bool { return fstree.WithinAny(path, p.hidden) }

// isReplaced reports whether path is in a project whose place a workspace takes.
func (p *mountPlan) isReplaced(path string) bool { return p.replaced && fstree.Within(path, p.project) }

// readUnlessHidden reads a host file on the sandbox's behalf.
func (p *mountPlan) readUnlessHidden(path string) ([]byte, error) {
	if r, err := fstree.Resolve(path); err == nil && p.isHidden(r.Path) {
		return nil, os.ErrNotExist
	}
	return p.history.Read(path)
}
