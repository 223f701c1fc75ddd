package launcher

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fstree"
)

// A placement is a mount with what init needs to know of its surroundings.
type placement struct {
	Mount

	// Create says that the mount point lies in the sandbox's own files, so init
	// may make it, and rename whatever is in its way.
	Create bool

	// Anchor, if set, is the host mount below which this one is put back if it is lost.
	Anchor string

	// HostTree, if set, is a detached mount that the host made as the source.
	HostTree fdIndex

	// Size is that of the Data, which reaches init with the initFiles.
	Size int64

	// BlankFile is where init has the Blank of a Hidden file.
	BlankFile string

	tree int // init's descriptor for the source
}

// An fdIndex is a file's place among the initFiles, from 1. Zero stands for no file.
type fdIndex int

// placeMounts puts mounts in the order in which they are made, drops those that would
// change nothing, and adds the pins that protected paths need.
func placeMounts(mounts []Mount) ([]placement, error) {
	sorted, err := byPath(mounts)
	if err != nil {
		return nil, err
	}
	var placed []placement
	parents := map[string]placement{"/": {Mount: Mount{Kind: Scratch, Path: "/"}}}
	add := func(p placement) {
		placed = append(placed, p)
		if p.Kind != Link {
			parents[p.Path] = p
		}
	}
	for _, m := range sorted {
		parent, between := nearest(parents, m.Path)
		if m.Kind == ReadOnly && parent.writable() && parent.shows(m) {
			m.Kind = Protected
		}
		if redundant(m, parent) {
			continue
		}
		p := placement{Mount: m, Create: !parent.fromHost()}
		anchor := cmp.Or(parent.Anchor, parent.Path)
		if m.Kind == Protected || m.Kind == Hidden {
			p.Anchor = anchor
		}
		// Otherwise `mv .git old; mkdir .git` would get round a mount below .git.
		if (p.Anchor != "" || m.Pinned) && parent.writable() {
			for _, dir := range between {
				add(placement{Mount: Mount{Kind: pin, Path: dir, Source: parent.hostPath(dir)}, Anchor: anchor})
			}
		}
		add(p)
	}
	return placed, nil
}

// byPath sorts parents before their children, and keeps one mount a path: a
// Hidden one, else the last that is not just Protected or a Link.
func byPath(mounts []Mount) ([]Mount, error) {
	rank := map[MountKind]int{Hidden: 1, Protected: -1, Link: -2}
	winners := map[string]Mount{}
	for _, m := range mounts {
		if err := checkPath(m); err != nil {
			return nil, err
		}
		m.Source = m.source()
		old, taken := winners[m.Path]
		if !taken || rank[m.Kind] >= rank[old.Kind] && (old.Kind != system || m.Kind != ReadOnly) {
			winners[m.Path] = m
		}
	}
	var sorted []Mount
	for _, m := range winners {
		sorted = append(sorted, m)
	}
	slices.SortFunc(sorted, func(a, b Mount) int { return cmp.Compare(a.Path, b.Path) })
	return sorted, nil
}

func checkPath(m Mount) error {
	if !filepath.IsAbs(m.Path) || filepath.Clean(m.Path) != m.Path {
		return fmt.Errorf("%q is not a clean absolute path", m.Path)
	}
	fromCaller := m.Kind == ReadOnly || m.Kind == Writable || m.Kind == Private || m.Kind == Overlay
	inKernelFS := fstree.Within(m.Path, "/proc") || fstree.Within(m.Path, "/dev") && !fstree.Within(m.Path, "/dev/shm")
	if m.Kind == Device && (!strings.HasPrefix(m.Path, "/dev/") || fstree.Within(m.Path, "/dev/pts") || fstree.Within(m.Path, "/dev/shm")) {
		return fmt.Errorf("%s is not a device that can be passed", m.Path)
	}
	if m.Path == "/" || fromCaller && (inKernelFS || m.Kind != ReadOnly && fstree.Within(m.Path, "/sys")) {
		return fmt.Errorf("the sandbox has its own %s, and cannot share the host's", m.Path)
	}
	return nil
}

// nearest returns the mount that holds path, and the directories between the two
// from the top down.
func nearest(parents map[string]placement, path string) (placement, []string) {
	var between []string
	for dir := filepath.Dir(path); ; dir = filepath.Dir(dir) {
		if parent, ok := parents[dir]; ok {
			slices.Reverse(between)
			return parent, between
		}
		between = append(between, dir)
	}
}

func redundant(m Mount, parent placement) bool {
	switch m.Kind {
	case Link:
		return parent.fromHost()
	case Protected:
		return !parent.writable()
	case Hidden:
		return !parent.fromHost()
	case ReadOnly:
		return parent.shows(m)
	case Writable:
		return parent.writable() && parent.shows(m)
	}
	return false
}

func (m Mount) source() string { return cmp.Or(m.Source, m.Path) }

func (m Mount) writable() bool {
	return m.Kind == Writable || m.Kind == Overlay || m.Kind == pin || m.Kind == processes
}

func (m Mount) fromHost() bool {
	return m.writable() || m.Kind == ReadOnly || m.Kind == system || m.Kind == Protected
}

// shows reports whether m already shows the source of child at child's path.
func (m Mount) shows(child Mount) bool {
	return m.fromHost() && m.hostPath(child.Path) == child.Source
}

func (m Mount) hostPath(path string) string {
	return filepath.Join(m.Source, strings.TrimPrefix(path, m.Path))
}
