package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/internal/git"
	"sbx/internal/hint"
	"sbx/internal/protect"
	"sbx/internal/taint"
	"sbx/internal/text/environ"
	"sbx/launcher"
)

// An Access is the host paths that a profile grants and hides.
type Access struct {
	request Request
	hostEnv map[string]string
	mountPlan
	differences []string
}

// NewAccess resolves the paths in the request's profile.
func NewAccess(r Request) (*Access, error) {
	plan, err := newMountPlan(r.Paths)
	if err != nil {
		return nil, err
	}
	a := &Access{request: r, hostEnv: environ.Map(r.Environ), mountPlan: plan}
	a.replaced, a.origin = r.Replaced, r.Origin
	for _, add := range []func() error{a.addProjectAndHome, a.addWrites, a.addReads, a.addHides, a.hideProxySocket, a.hideSecretFiles, a.addDevices} {
		if err := add(); err != nil {
			return nil, err
		}
	}
	return a, nil
}

// Scope returns where the protected paths are to be looked for.
func (a *Access) Scope() protect.Scope {
	if a.origin != nil && len(a.writable) == 1 {
		return protect.Scope{} // the host runs nothing from a checkout
	}
	s := protect.Scope{
		Project: a.project, Replaced: a.replaced, Holds: a.Saved(),
		Writable: a.writable, Exempt: a.unprotected, Git: a.gitUser(), StateDir: a.projectState(),
	}
	if a.request.Profile.Nested {
		s.Renamable = a.hidden
	}
	return s
}

func (a *Access) gitUser() git.User {
	return git.User{Home: a.paths.Home, Getenv: func(name string) string { return a.hostEnv[name] }}
}

func (a *Access) noticef(format string, args ...any) { a.request.Notice(fmt.Sprintf(format, args...)) }

// projectState returns sbx's directory for the project.
func (p *mountPlan) projectState() string {
	return filepath.Join(p.stateDir, "projects", config.ProjectKey(p.project))
}

// projectHome returns the private home of the project's runs with this profile.
func (a *Access) projectHome() string {
	name := "home-" + url.PathEscape(a.request.Profile.ID)
	if a.isElsewhere() { // what is installed there may not run here
		name += "@" + taint.Digest(a.request.Profile.Place.Name)
	}
	return filepath.Join(a.projectState(), name)
}

func (a *Access) addProjectAndHome() (err error) {
	if a.home == "/" {
		return hint.With(errors.New("HOME is /, where no private home can go"), "set HOME to another path; it need not exist if SBX_HOME is set")
	}
	if a.origin != nil {
		err = a.addOrigin()
	} else {
		err = a.addProject(a.request.Profile.Dir)
		a.privateHome = a.projectHome()
	}
	a.add(launcher.Mount{Kind: launcher.Private, Path: a.home, Source: a.privateHome})
	return err
}

func (a *Access) addProject(dir string) error {
	project, err := a.findProject(dir)
	if err != nil {
		return err
	}
	a.project = project.Path
	return a.grant(launcher.Writable, project)
}

func (p *mountPlan) findProject(dir string) (fstree.Resolved, error) {
	dir, err := filepath.Abs(p.paths.Expand(cmp.Or(dir, ".")))
	if err != nil {
		return fstree.Resolved{}, err
	}
	r, err := p.history.Resolve(dir)
	const advice = "change to the project's folder, or name it with --dir"
	switch {
	case err != nil:
		return r, err
	case !r.IsDir():
		return r, hint.With(fmt.Errorf("the project %s is not a folder", dir), advice)
	case fstree.Within(p.home, r.Path):
		return r, hint.With(fmt.Errorf("the project would be %s, which holds all your files", r.Path), advice)
	}
	return r, nil
}

func (a *Access) addWrites() error {
	for _, path := range a.request.Profile.Write {
		if err := a.addWrite(path); err != nil {
			return fmt.Errorf("--write: %w", err)
		}
	}
	return nil
}

func (a *Access) addWrite(path string) error {
	r, err := a.history.Resolve(a.absolute(path))
	if err == nil && a.origin != nil {
		err = a.origin.checkWrite(r)
	}
	switch {
	case err != nil:
		return err
	case a.isReplaced(r.Path):
		a.differencef("--write %s is ignored: the project changes only through a plan", r.Path)
		return nil
	case r.Path != a.project && a.isWritable(r.Path):
		a.unprotected = append(a.unprotected, r.Path)
		if r.Info == nil { // the command may create it
			a.history.Add(r.Path)
			return nil
		}
	}
	return a.addNamed(launcher.Writable, r)
}

func (a *Access) addReads() error {
	for _, path := range a.request.Profile.Read {
		r, err := a.history.Resolve(a.absolute(path))
		if err == nil {
			err = a.addNamed(launcher.ReadOnly, r)
		}
		if err != nil {
			return fmt.Errorf("--read: %w", err)
		}
	}
	return nil
}

// addNamed shows a path of --read or --write.
func (a *Access) addNamed(kind launcher.MountKind, r fstree.Resolved) error {
	switch {
	case r.Info == nil:
		return hint.With(fmt.Errorf("%s does not exist", r.Path), "check the path, or create it first")
	case fstree.Within(r.Path, "/dev") && !fstree.Within(r.Path, "/dev/shm"):
		return hint.With(fmt.Errorf("%s is in /dev", r.Path), "pass a device with --device")
	case r.Path == a.home:
		a.realHome = true
		a.noticef("the command sees your real home, with the keys in it, and has no private one")
	}
	return a.grant(kind, r)
}

// hideProxySocket is needed because whoever can call the socket of a shared
// proxy, or replace it, chooses the rules.
func (a *Access) hideProxySocket() error {
	if a.request.Profile.Proxy == "" {
		return nil
	}
	r, err := a.history.Resolve(a.absolute(a.request.Profile.Proxy))
	if err != nil {
		return fmt.Errorf("--proxy: %w", err)
	}
	a.proxySocket = r.Path
	a.hide(r.Path, r.Links...)
	return nil
}

// hideSecretFiles covers the files from which the host reads passwords, wherever they are.
func (a *Access) hideSecretFiles() error {
	for _, file := range a.request.Config.SecretFiles(a.paths.Home) {
		r, err := a.history.Resolve(file)
		if err != nil {
			return err
		}
		// A helper's checkout holds only the committed version. Hiding that would commit its loss.
		if !a.request.Helper || !a.isReplaced(r.Path) {
			a.hide(r.Path, r.Links...)
		}
	}
	return nil
}

func (a *Access) addDevices() error {
	for _, path := range a.request.Profile.Devices {
		r, err := a.history.Resolve(a.absolute(path))
		if err != nil {
			return fmt.Errorf("--device: %w", err)
		}
		if r.Info == nil || !fstree.Within(r.Path, "/dev") || !r.IsDir() && r.Info.Mode()&os.ModeDevice == 0 {
			return hint.With(fmt.Errorf("--device: %s is not a device", path), "name one in /dev, or a folder of them such as /dev/dri")
		}
		a.add(launcher.Mount{Kind: launcher.Device, Path: r.Path})
		a.addLinks(r)
	}
	return nil
}

// protectSelf keeps the command from replacing the sbx that the host will run next.
func (p *mountPlan) protectSelf() {
	if self, err := os.Executable(); err == nil && !fstree.WithinAny(self, p.unprotected) {
		p.add(launcher.Mount{Kind: launcher.Protected, Path: self})
	}
}
