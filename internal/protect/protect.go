// Package protect watches the paths from which the host runs code. Mounts make
// those that exist read-only, unless their changes are held for review; this package
// covers those that do not exist yet, and reports what changed. Start at [Prepare] and [Guard].
//
// Every path is opened below its root, so no symlink leads it out of there.
package protect

import "path/filepath"

// A Path is a protected path. Journal records store it, so its tags must not change.
type Path struct {
	Root   string `json:"Root"` // a directory that the sandbox can write
	Name   string `json:"Name"` // relative to Root
	Policy Policy `json:"Policy"`
}

func (p Path) full() string { return filepath.Join(p.Root, p.Name) }

// A Policy says what is done when a path appears.
type Policy string

// The policies.
const (
	Report    Policy = "report"
	Evict     Policy = "evict"      // it is renamed, because git would obey it unasked
	EvictFile Policy = "evict-file" // so is anything but a directory, whose content is not compared
)

// A Change is something that happened to a protected path.
type Change struct {
	Path    string
	Kind    Kind
	MovedTo string // for SetAside
}

// A Kind of change.
type Kind string

// The kinds of change.
const (
	Created  Kind = "created"
	Changed  Kind = "changed"
	Removed  Kind = "removed"
	SetAside Kind = "set-aside"
)
