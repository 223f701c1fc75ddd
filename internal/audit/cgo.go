//go:build cgo

package audit

import (
	"errors"
	"syscall"

	"github.com/mattn/go-sqlite3"
)

const haveCgo = true

func kindOf(err error) errorKind {
	e, _ := errors.AsType[sqlite3.Error](err)
	switch {
	case e.Code == sqlite3.ErrCorrupt:
		return corrupt
	case e.Code == sqlite3.ErrNotADB:
		return notDatabase
	case e.Code == sqlite3.ErrBusy:
		return locked
	case e.Code == sqlite3.ErrFull, e.SystemErrno == syscall.ENOSPC, errors.Is(err, syscall.ENOSPC):
		return full
	}
	return otherError
}
