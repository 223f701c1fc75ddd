// Package plan describes changes to a directory, and checks them with a dry run. It
// changes nothing itself. Start at [Parse], which reads a [Plan], and [Check], which
// tries it on a model of the tree and returns the steps to take.
//
// The packages below it do the rest: stage makes a plan of what a command did, inbox
// takes plans from sandboxes, show sums one up, apply carries one out, and store
// keeps them all and calls the others.
package plan

import (
	"io/fs"
	"time"
)

// A Plan is a list of operations on one directory. Whoever wrote it is not trusted.
type Plan struct {
	Root        string
	Description string
	Operations  []Operation
}

// An Op is a kind of operation.
type Op string

// The operations.
const (
	Mkdir   Op = "mkdir"
	Write   Op = "write"
	Copy    Op = "copy"
	Move    Op = "move"
	Delete  Op = "delete"
	Chmod   Op = "chmod"
	Symlink Op = "symlink"
)

// An Operation is one change. Its paths are relative to the root, and may hold
// any byte but NUL.
type Operation struct {
	Op   Op
	Path string
	To   string // the destination of Copy and Move, or the target of Symlink

	// Write takes its data from Blob if that is set, or else from Content.
	Content string
	Blob    Blob

	Mode      *fs.FileMode // nil leaves it to the defaults
	ModTime   time.Time    // of a Write or Symlink; zero means the time of applying
	Overwrite bool         // a file or link at the destination may be replaced
	Recursive bool         // Delete may take a directory that is not empty
}

// A Blob is the SHA-256 of some data, in hexadecimal. The data lies under that
// name in the plan's directory of blobs.
type Blob string

// A Project is a real tree, and the paths in it that no plan may touch. They are
// relative to Root and sorted, and need not exist.
//
// Stages store it as a gob, so the names of its fields are a file format.
type Project struct {
	Root      string   // free of symlinks
	Hidden    []string // not to be read either; sbx's own directories are among them
	Protected []string
}
