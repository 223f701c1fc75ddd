package fstree

import (
	"io/fs"
	"iter"
)

// An Entry is a file, link or directory of a scanned tree.
type Entry struct {
	Info
	Name     string
	Path     string   // relative to the root, whose own Path is ""
	Target   string   // of a link
	Children []*Entry // sorted by name

	// Skipped says why the entry's content was not read, if it was not.
	Skipped Reason

	// Merged marks a directory of an overlay whose entries are only those that
	// the upper layer has. The others come unchanged from the lower layer.
	Merged bool

	// Copied is set by [Copy].
	Copied Copied
}

// A Reason says why an entry was skipped. The zero Reason means that it was not.
type Reason uint8

// The reasons.
const (
	Hidden     Reason = iota + 1 // it is one of [Scanner.Hidden]
	Special                      // it is a pipe, socket or device
	Unreadable                   // the user may not read it
	TooDeep                      // its path is too deep or too long
)

// All yields every entry below e, each directory before what is in it.
func (e *Entry) All() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) { e.walk(yield) }
}

func (e *Entry) walk(yield func(*Entry) bool) bool {
	for _, child := range e.Children {
		if !yield(child) || !child.walk(yield) {
			return false
		}
	}
	return true
}

func (e *Entry) isLink() bool { return e.Mode.Type() == fs.ModeSymlink }

// childPath returns the Path of the entry name in the directory e.
func (e *Entry) childPath(name string) string {
	if e.Path == "" {
		return name
	}
	return e.Path + "/" + name
}
