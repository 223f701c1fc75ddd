package sandbox

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fstree"
	"sbx/internal/toolconfig"
	"sbx/launcher"
)

// CachesAt is where a checkout finds the project's caches if they cannot be overlaid.
// They are laid out as in the home, to which its first command is to copy them.
const CachesAt = launcher.ReservedDir + "/caches"

// A cache is a directory of the project's private home that a checkout starts with.
type cache struct {
	name        string // below the home
	source      string
	upper, work string
}

// findCaches returns those that the project's own runs have filled. Such a run may have
// put a link in the place of one, which neither this nor the launcher follows.
func (s *Setup) findCaches() (caches []cache) {
	if s.origin == nil || s.origin.Caches == "" || s.isElsewhere() {
		return nil
	}
	changes, _ := fstree.Resolve(s.origin.Caches) // prepareCaches reports that
	for _, name := range toolconfig.Caches() {
		source := filepath.Join(s.projectHome(), name)
		if r, err := fstree.Resolve(source); err == nil && r.IsDir() && len(r.Links) == 0 {
			dir := filepath.Join(changes.Path, url.PathEscape(name))
			caches = append(caches, cache{name, source, dir + "/upper", dir + "/work"})
		}
	}
	return caches
}

// prepareCaches gives each overlay a new work directory, since one cannot be mounted twice.
func (s *Setup) prepareCaches() error {
	s.caches = s.findCaches()
	for _, c := range s.caches {
		if err := errors.Join(os.MkdirAll(c.upper, 0o700), fstree.Remove(c.work), os.Mkdir(c.work, 0o700)); err != nil {
			return err
		}
	}
	s.canOverlay = len(s.caches) > 0 && launcher.CanOverlay(s.caches[0].work)
	return nil
}

// addCaches leaves out one that would cover a toolchain, or what the user has shown.
func (b *specBuilder) addCaches() {
	for _, c := range b.caches {
		path := filepath.Join(b.home, c.name)
		covers := func(m launcher.Mount) bool {
			below, ok := strings.CutPrefix(m.Path, path+"/")
			return m.Path == path || ok && !hasAny(c.source, escapeGlob(below)) // no mount point is made in an overlay
		}
		switch {
		case b.shows(path) || slices.ContainsFunc(b.mounts, covers):
		case b.canOverlay:
			b.add(launcher.Mount{Kind: launcher.Overlay, Path: path, Source: c.source, Upper: c.upper, Work: c.work})
		default:
			b.add(launcher.Mount{Kind: launcher.ReadOnly, Path: filepath.Join(CachesAt, c.name), Source: c.source})
		}
	}
}
