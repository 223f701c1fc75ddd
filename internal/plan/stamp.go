package plan

import (
	"io/fs"
	"syscall"
)

// A Stamp tells whether a path has changed. The zero Stamp is a path that does
// not exist. A folder's has only its Mode, since its times follow its entries.
type Stamp struct {
	Exists            bool
	Mode              fs.FileMode
	Size              int64
	Modified, Changed int64 // nanoseconds since 1970

	// Content, if it is known, tells an edit from a mere change of times. Only the
	// Base of a Policy has it.
	Content string `json:",omitempty"`
}

// A Base is what a plan found when it was made: a stamp for each path of the
// real tree that it reads, replaces, removes or needs to be free.
type Base map[string]Stamp

// StampOf returns the stamp of what Lstat found.
func StampOf(info fs.FileInfo) Stamp {
	s := Stamp{Exists: true, Mode: info.Mode()}
	if info.IsDir() {
		return s
	}
	s.Size, s.Modified = info.Size(), info.ModTime().UnixNano()
	if sys, ok := info.Sys().(*syscall.Stat_t); ok {
		s.Changed = changed(sys)
	}
	return s
}
