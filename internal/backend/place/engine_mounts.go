package place

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/backend/local"
	"sbx/internal/backend/wire"
	"sbx/internal/fstree/mountinfo"
	"sbx/internal/inside"
	"sbx/internal/sandbox"
	"sbx/launcher"
)

// engineMounts returns the flags with which an engine shows what the launcher would, and the
// mounts for the guest to check. An engine can only bind, so all else is first made in files.Dir.
func engineMounts(files local.Files, spec sandbox.Spec, k kit) (flags []string, placed []launcher.Placed, err error) {
	if i := slices.IndexFunc(spec.Mounts, func(m launcher.Mount) bool { return m.Path == sandbox.HostCAs }); i >= 0 {
		if spec, err = spec.WithCAs(spec.Mounts[i].Source); err != nil {
			return nil, nil, err
		}
	}
	mounts := slices.Concat(files.Mounts, []launcher.Mount{
		{Kind: launcher.Scratch, Path: launcher.ReservedDir},
		{Kind: launcher.Scratch, Path: filepath.Dir(inside.Socket)},
		{Kind: launcher.Content, Path: "/etc/resolv.conf", Data: []byte("nameserver 127.0.0.1\n")},
		k.program(),
	}, spec.Mounts)
	for _, f := range k.files {
		mounts = append(mounts, launcher.Mount{Kind: launcher.ReadOnly, Path: wire.KitDir + "/" + f.name, Source: f.path})
	}
	if placed, err = launcher.Place(mounts); err != nil {
		return nil, nil, err
	}
	m := &engineMounter{dir: files.Dir, reserved: reservedIn(files), own: map[string]ownDir{}}
	if m.table, err = mountinfo.Read(); err != nil {
		return nil, nil, err
	}
	for i := range placed {
		if err := m.add(i, &placed[i], placed); err != nil {
			return nil, nil, fmt.Errorf("cannot show %s: %w", placed[i].Path, err)
		}
	}
	return m.flags, placed, nil
}

// reservedIn returns the directory that the container has at launcher.ReservedDir.
func reservedIn(files local.Files) string { return filepath.Join(files.Dir, "reserved") }

type engineMounter struct {
	dir, reserved string
	table         mountinfo.Table
	own           map[string]ownDir // by their paths inside
	flags         []string
}

// An ownDir is a directory of the host that is the sandbox's own. A fresh one is this run's alone.
type ownDir struct {
	source string
	fresh  bool
}

// add makes the nth mount.
func (m *engineMounter) add(n int, p *launcher.Placed, all []launcher.Placed) (err error) {
	source := filepath.Join(m.dir, strconv.Itoa(n))
	parent, name := m.parentOf(*p)
	switch p.Kind {
	case launcher.Device:
		m.flags = append(m.flags, "--device", p.Path)
		return nil
	case launcher.Link:
		return parent.makeLink(name, p.Source)
	case launcher.Content:
		if parent.fresh {
			source = filepath.Join(parent.source, name)
		} else if !p.Own && !hostHas(all[:n], p.Path) {
			return nil // there is no such file to replace
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(source), 0o755), os.WriteFile(source, p.Data, p.ContentMode())); err != nil || parent.fresh {
			return err
		}
		return m.bind(parent, name, source, p.Path, false, false)
	case launcher.Scratch:
		if p.Path == launcher.ReservedDir {
			source = m.reserved
		}
		m.own[p.Path] = ownDir{source, true}
		return cmp.Or(os.MkdirAll(source, 0o755), m.bind(parent, name, source, p.Path, true, p.Path != launcher.ReservedDir))
	}

	// The guest covers what is missing now, or is a symlink, which an engine would follow.
	if err = p.Identify(); p.Anchor == "" && (err != nil || p.Type == fs.ModeSymlink) {
		return cmp.Or(err, error(unix.ELOOP))
	}
	shown := err == nil && p.Type != fs.ModeSymlink
	if p.Kind != launcher.Hidden {
		source = p.Source
	} else if err := m.writeCover(n, *p, source); err != nil {
		return err
	}
	if p.Kind == launcher.Private {
		m.own[p.Path] = ownDir{source: source}
	}
	if !shown {
		return nil
	}
	writable := p.Kind == launcher.Writable || p.Kind == launcher.Private
	if err := m.bind(parent, name, source, p.Path, p.Type.IsDir(), writable); err != nil || writable || p.Kind == launcher.Hidden {
		return err
	}
	for _, point := range slices.Compact(m.table.Below(source)) { // which an engine would leave writable
		_ = m.bind(ownDir{}, "", point, p.Path+strings.TrimPrefix(point, source), true, false)
	}
	return nil
}

// writeCover makes what a Hidden mount shows at source, and the file with which the guest can cover it again.
func (m *engineMounter) writeCover(n int, p launcher.Placed, source string) error {
	m.own[p.Path] = ownDir{source, true}
	return cmp.Or(p.WriteCover(source, p.Type.IsDir()), p.WriteCover(m.reserved+strings.TrimPrefix(launcher.CoverFile(n), launcher.ReservedDir), false))
}

// parentOf returns the zero ownDir if p's mount point is the host's or the engine's to provide.
func (m *engineMounter) parentOf(p launcher.Placed) (ownDir, string) {
	for dir := filepath.Dir(p.Path); p.Own && dir != "/"; dir = filepath.Dir(dir) {
		if own, ok := m.own[dir]; ok {
			return own, p.Path[len(dir)+1:]
		}
	}
	return ownDir{}, ""
}

// hostHas reports whether the innermost of mounts shows a file at path.
func hostHas(mounts []launcher.Placed, path string) bool {
	for _, m := range slices.Backward(mounts) {
		if below, ok := strings.CutPrefix(path, m.Path+"/"); ok && m.Kind != launcher.Link {
			info, err := os.Lstat(m.Source + "/" + below)
			return err == nil && info.Mode().IsRegular()
		}
	}
	return false
}

func (m *engineMounter) bind(parent ownDir, name, source, target string, isDir, writable bool) error {
	fields := []string{"type=bind", "source=" + source, "target=" + target}
	if !writable {
		fields = append(fields, "readonly")
	}
	m.flags = append(m.flags, mountFlag(fields...))
	return parent.makePoint(name, isDir)
}

func mountFlag(fields ...string) string {
	var line strings.Builder
	w := csv.NewWriter(&line)
	_ = w.WriteAll([][]string{fields}) // a Builder takes all
	return "--mount=" + strings.TrimSuffix(line.String(), "\n")
}

// makePoint makes a mount point, which an engine would make as root.
func (d ownDir) makePoint(name string, isDir bool) error {
	return d.make(name, func(info fs.FileInfo, _ string) bool {
		return info.IsDir() == isDir && info.Mode().Type() != fs.ModeSymlink
	},
		func(root *os.Root) error {
			if isDir {
				return root.Mkdir(name, 0o755)
			}
			return root.WriteFile(name, nil, 0o644)
		})
}

func (d ownDir) makeLink(name, target string) error {
	return d.make(name, func(_ fs.FileInfo, old string) bool { return old == target }, func(root *os.Root) error { return root.Symlink(target, name) })
}

// make calls create unless what is at name will do. What an earlier run has left in the way is
// renamed, so that it is neither followed nor lost.
func (d ownDir) make(name string, willDo func(info fs.FileInfo, linkTarget string) bool, create func(*os.Root) error) error {
	if d.source == "" || name == "." {
		return nil
	}
	if err := d.makePoint(filepath.Dir(name), true); err != nil {
		return err
	}
	root, err := os.OpenRoot(d.source)
	if err != nil {
		return err
	}
	defer root.Close()
	if info, err := root.Lstat(name); err == nil {
		if target, _ := root.Readlink(name); willDo(info, target) {
			return nil
		}
		_ = root.Rename(name, fmt.Sprintf("%s.moved-%d", name, time.Now().UnixNano())) // or the next call fails
	}
	if err := create(root); !errors.Is(err, fs.ErrExist) { // another run with the same home may just have made it
		return err
	}
	return nil
}
