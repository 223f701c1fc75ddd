package plan

import (
	"io/fs"
	"syscall"
)

// A Stamp shows whether a path has changed. The zero Stamp is a path that does
// not exist. A directory's has only its Mode, since its times follow its entries.
//
// Plans and flows store it, so its JSON names must not change.
type Stamp struct {
	Exists   bool        `json:"Exists"`
	Mode     fs.FileMode `json:"Mode"`
	Size     int64       `json:"Size"`
	Modified int64       `json:"Modified"` // nanoseconds since 1970
	Changed  int64       `json:"Changed"`

	// Content, if it is known, tells an edit from a mere change of times. Only the
	// Base of a Policy has it.
	Content string `json:"Content,omitempty"`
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
