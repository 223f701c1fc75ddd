package guest

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"sbx/internal/backend/transfer"
	"sbx/internal/backend/wire"
	"sbx/internal/config"
	"sbx/internal/inside"
	"sbx/internal/sandbox"
	"sbx/internal/statefile"
	"sbx/launcher"
)

var errNotSent = errors.New("no files are sent to this place")

func (g *guest) upload(s *wire.Stream) error {
	t, err := wire.ReadOrder[wire.Tree](s)
	if err != nil || g.store == nil {
		return cmp.Or(err, errNotSent)
	}
	c, done, err := g.store.take(g.ctx, t)
	if err != nil {
		return err
	}
	defer done()
	return c.Update(g.ctx, s)
}

func (g *guest) download(s *wire.Stream) error {
	if g.store == nil {
		return errNotSent
	}
	out := bufio.NewWriterSize(s, 64<<10)
	err := g.store.changes(g.ctx, func(c transfer.Change, data io.Reader) error { return transfer.WriteChange(out, c, data) })
	if err == nil {
		err = transfer.WriteChange(out, transfer.Change{}, nil)
	}
	return cmp.Or(out.Flush(), err)
}

func (g *guest) release(s *wire.Stream) error {
	if g.store != nil {
		if err := g.store.release(); err != nil {
			return err
		}
	}
	return wire.Report(s, true)
}

func (g *guest) mirror(s *wire.Stream) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, f := range g.followers {
		if err := f.Poll(func(c transfer.Chunk) error { return wire.Report(s, c) }); err != nil {
			return err
		}
	}
	return nil
}

// arrange makes the mounts of a spec lead to what is on this side.
func (g *guest) arrange(start *wire.Start) (err error) {
	sources := map[string]string{start.Home.Path: g.store.home(start.Home.Key)}
	if g.store.enclosed {
		sources[start.Home.Path] = start.Home.Path
	}
	for _, t := range g.store.trees {
		sources[t.Path] = filepath.Join(t.Copy.Dir, t.Copy.Only)
	}
	if err := seedHome(sources[start.Home.Path], start.Home.Seeds); err != nil {
		return fmt.Errorf("cannot prepare the private home: %w", err)
	}
	spec := &start.Spec
	if *spec, err = spec.WithCAs(sources[sandbox.HostCAs]); err != nil {
		return err
	}
	if g.store.enclosed {
		if err := g.makeInPlace(spec.Mounts); err != nil {
			return err
		}
	} else {
		for i, m := range spec.Mounts {
			if source, ok := sources[m.Path]; ok {
				spec.Mounts[i].Source = config.RealPath(source)
			}
		}
		spec.Mounts = append(spec.Mounts, launcher.Mount{Kind: launcher.ReadOnly, Path: wire.KitDir, Source: config.RealPath(kitDir())})
		spec.Mounts = append(roomInSystem(spec.Mounts), spec.Mounts...)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for at, patterns := range spec.Elsewhere.Mirrored {
		f := &transfer.Follower{Mount: at, Dir: sources[at], Patterns: patterns}
		if f.Poll(nil) == nil {
			g.followers = append(g.followers, f)
		}
	}
	return g.store.keep()
}

func seedHome(dir string, seeds map[string][]byte) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	_ = os.Chmod(dir, 0o700) // after a command that changed it; a volume is root's
	home, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer home.Close()
	for name, data := range seeds {
		err = cmp.Or(err, home.MkdirAll(filepath.Dir(name), 0o700), statefile.WriteIn(home, name, 0o600, func(f *os.File) error {
			_, err := f.Write(data)
			return err
		}))
	}
	return err
}

// makeInPlace makes plain files of the mounts that an enclosure cannot have. The host refuses
// the changes that a real mount would have.
func (g *guest) makeInPlace(mounts []launcher.Mount) error {
	for _, m := range append(mounts, launcher.Mount{Kind: launcher.Scratch, Path: filepath.Dir(inside.Socket)}) {
		var err error
		switch _ = os.MkdirAll(filepath.Dir(m.Path), 0o755); m.Kind {
		case launcher.Scratch:
			err = os.MkdirAll(m.Path, 0o755)
		case launcher.Link:
			_ = os.Symlink(m.Source, m.Path) // the image may have no room for it
		case launcher.Content:
			_ = os.Remove(m.Path)
			if err = os.WriteFile(m.Path, m.Data, m.ContentMode()); launcher.InSystem(m.Path) {
				err = nil // the image's own stays
			}
		case launcher.Hidden:
			if info, statErr := os.Lstat(m.Path); statErr == nil && len(m.Blanks) > 0 {
				_ = os.Remove(m.Path) // which is empty
				if err := m.WriteCover(m.Path, info.IsDir()); err != nil {
					return err
				}
			}
			continue
		default:
			continue
		}
		if err != nil {
			return err
		}
		for i, t := range g.store.trees {
			if below, ok := strings.CutPrefix(m.Path, t.Path+"/"); ok {
				g.store.trees[i].Own = append(g.store.trees[i].Own, below)
			}
		}
	}
	return nil
}

// roomInSystem returns the mounts that make room for one of the host's at a path such as
// /opt/app, which this machine's read-only /opt does not have.
func roomInSystem(mounts []launcher.Mount) (added []launcher.Mount) {
	for _, m := range mounts {
		if m.Kind != launcher.ReadOnly && m.Kind != launcher.Writable && m.Kind != launcher.Private || !launcher.InSystem(m.Path) {
			continue
		}
		dir := m.Path
		for _, err := os.Lstat(dir); err != nil; _, err = os.Lstat(dir) {
			dir = filepath.Dir(dir)
		}
		if dir == m.Path || dir == "/" {
			continue
		}
		added = append(added, launcher.Mount{Kind: launcher.Scratch, Path: dir})
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			shown := launcher.Mount{Kind: launcher.ReadOnly, Path: filepath.Join(dir, entry.Name())}
			if target, err := os.Readlink(shown.Path); err == nil {
				shown.Kind, shown.Source = launcher.Link, target
			}
			added = append(added, shown)
		}
	}
	return added
}
