package plan

import (
	"io/fs"
	"time"
)

// An Action is a change so small that one call takes it back.
type Action string

// The actions. None replaces anything, makes a parent or follows a link.
const (
	MakeDir  Action = "make-folder" // Path, with Mode
	MakeFile Action = "make-file"   // Path, with Mode and ModTime, from Blob or Content
	CopyFile Action = "copy-file"   // the regular file Path to To, with Mode and the source's time
	MakeLink Action = "make-link"   // Path, with the target To and ModTime
	Rename   Action = "rename"      // Path to To
	Remove   Action = "remove"      // Path, with all that is in it, into the backups
	SetMode  Action = "set-mode"    // of the file or directory Path, to Mode
)

// A Step is an action with its arguments. The dry run turns each operation into
// none, one or many of them, with clean paths that lead through no link.
type Step struct {
	Operation int // counted from 1
	Action    Action
	Path, To  string
	Content   string
	Blob      Blob
	Mode      fs.FileMode
	ModTime   time.Time
	Was       fs.FileMode // the type and mode of Path just before; 0 if the step makes it
}
