package config

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"sbx/allowlists"
	"sbx/internal/hint"
	"sbx/internal/statefile"
	"sbx/internal/text/printable"
	"sbx/internal/text/textfile"
)

// The files in which a project carries its own rules and settings.
const (
	projectListFile   = ".sbx/allowlist.toml"
	projectConfigFile = ".sbx/config.toml"
)

// A ProjectFile is one of a project's files, as it is and as it was pinned. Nil content
// means that there is none.
type ProjectFile struct {
	Name            string
	Content, Pinned []byte
}

// Changed reports whether the file differs from its pin.
func (f ProjectFile) Changed() bool {
	return !bytes.Equal(f.Content, f.Pinned) || (f.Content == nil) != (f.Pinned == nil)
}

// A Project holds the rules and settings that a directory carries. They count only
// once the user has seen and pinned them. Runs use the pinned copies, so nothing
// that is written in the project later can take effect.
type Project struct {
	Dir     string
	Files   []ProjectFile
	Trusted bool // the user has pinned it, even if with no files

	pinDir string // holds the pinned copies
}

// OpenProject reads the files of the project in dir, and their pins.
func OpenProject(paths Paths, dir string) (*Project, error) {
	p, err := locateProject(paths, dir)
	if err != nil {
		return nil, err
	}
	return p, p.read()
}

func locateProject(paths Paths, dir string) (*Project, error) {
	dir, err := filepath.Abs(paths.Expand(dir))
	if err != nil {
		return nil, err
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	p := &Project{Dir: dir, pinDir: filepath.Join(paths.State, "trusted", fmt.Sprintf("%x", sha256.Sum256([]byte(dir))))}
	_, err = os.Stat(p.pinDir)
	if p.Trusted = err == nil; errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		err = nil
	}
	return p, err
}

func (p *Project) read() error {
	root, err := os.OpenRoot(p.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range []string{projectListFile, projectConfigFile} {
		f := ProjectFile{Name: name}
		if f.Content, err = readIn(root, name); err != nil {
			return hint.With(fmt.Errorf("cannot read %s: %w", name, err), "it must be a file in the project, not a link out of it")
		}
		if f.Pinned, err = os.ReadFile(pinnedPath(p.pinDir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		p.Files = append(p.Files, f)
	}
	return nil
}

func readIn(root *os.Root, name string) ([]byte, error) {
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := textfile.ReadOpen(f, maxFileSize)
	return append([]byte{}, data...), err
}

// pinnedPath returns the path of a file's copy in dir. Only the list's ends in
// .toml, so that the list cannot include the settings.
func pinnedPath(dir, name string) string {
	if name == projectListFile {
		return filepath.Join(dir, "allowlist.toml")
	}
	return filepath.Join(dir, "settings")
}

// Check returns what the files would add to the default profile, or the first
// mistake in them.
func (p *Project) Check() (Profile, error) {
	profile := Profile{ID: Default}
	scratch, err := os.MkdirTemp("", "sbx-trust-")
	if err != nil {
		return profile, err
	}
	defer os.RemoveAll(scratch)
	if err := p.save(scratch); err != nil {
		return profile, err
	}
	return profile, p.addTo(&profile, scratch)
}

// Pin trusts the files as OpenProject read them.
func (p *Project) Pin() error {
	if err := os.MkdirAll(p.pinDir, 0o700); err != nil {
		return err
	}
	return p.save(p.pinDir)
}

// RevokeTrust removes the pins, so that the project's files are ignored again.
// It reports whether the project was trusted.
func RevokeTrust(paths Paths, dir string) (wasTrusted bool, err error) {
	p, err := locateProject(paths, dir)
	if err != nil {
		return false, err
	}
	return p.Trusted, os.RemoveAll(p.pinDir)
}

// save writes copies of the files to dir.
func (p *Project) save(dir string) (err error) {
	for _, f := range p.Files {
		if f.Content != nil {
			err = errors.Join(err, statefile.Write(pinnedPath(dir, f.Name), f.Content, 0o600))
		} else {
			err = errors.Join(err, os.RemoveAll(pinnedPath(dir, f.Name)))
		}
	}
	return err
}

// addTo adds the files to profile. dir holds copies of them.
func (p *Project) addTo(profile *Profile, dir string) error {
	list, settings := p.Files[0], p.Files[1]
	if list.Content != nil {
		set, err := allowlists.Load(allowlists.Source{Dir: dir, Lists: []string{"allowlist"}, Partial: true})
		if strings.Contains(hint.Of(err), dir) {
			err = hint.With(err, "a project's list can include only presets: "+strings.Join(allowlists.Presets(), ", "))
		}
		if err != nil {
			return fmt.Errorf(".sbx/%w", err)
		}
		rules := set.Rules()
		for i, r := range rules {
			if r.Origin.File != "" {
				rules[i].Origin.List, rules[i].Origin.File = ".sbx", filepath.Join(p.Dir, projectListFile)
			}
		}
		profile.Rules, profile.Notices = slices.Concat(profile.Rules, rules), slices.Concat(profile.Notices, set.Notices())
	}
	text, err := textfile.Decode(settings.Content)
	if err != nil {
		return fmt.Errorf("%s: %w", settings.Name, err)
	}
	parsed, err := parseProject(text)
	if err == nil {
		profile.addProject(parsed)
	}
	return err
}

// WithProject returns p with what the project in dir adds to it. Files that were
// never trusted add only a notice. Ones that have changed since are an error.
func (p Profile) WithProject(paths Paths, dir string) (Profile, error) {
	project, err := locateProject(paths, dir)
	if err != nil {
		return p, err
	}
	advice := "sbx trust --dir " + printable.Word(project.Dir)
	if !project.Trusted {
		for _, name := range []string{projectListFile, projectConfigFile} {
			if _, err := os.Lstat(filepath.Join(project.Dir, name)); err == nil {
				p.Notices = append(slices.Clone(p.Notices), name+" is ignored until you run: "+advice)
			}
		}
		return p.withLimitsAbove(paths, project.Dir)
	}
	if err := project.read(); err != nil {
		return p, err
	}
	if i := slices.IndexFunc(project.Files, ProjectFile.Changed); i >= 0 {
		return p, hint.With(fmt.Errorf("%s has changed since you trusted it", project.Files[i].Name), "see the change, and accept it or not, with: "+advice)
	}
	if err := project.addTo(&p, project.pinDir); err != nil {
		return p, err
	}
	return p, p.Undefined
}

// withLimitsAbove adds what the nearest trusted project around dir denies and hides. What that allows is only for its top.
func (p Profile) withLimitsAbove(paths Paths, dir string) (Profile, error) {
	for dir != "/" {
		dir = filepath.Dir(dir)
		if project, err := locateProject(paths, dir); err != nil {
			return p, err
		} else if !project.Trusted {
			continue
		}
		above, err := Profile{ID: p.ID}.WithProject(paths, dir)
		p.Rules = slices.Concat(p.Rules, slices.DeleteFunc(above.Rules, func(r allowlists.Rule) bool { return !r.Deny }))
		for _, path := range above.Hide {
			p.Hide = append(slices.Clip(p.Hide), filepath.Join(dir, path))
		}
		return p, cmp.Or(err, p.Undefined)
	}
	return p, p.Undefined
}
