//go:build !linux

package apply

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

const searchOnly = unix.O_RDONLY

func renameNoReplace(_, _ entry) error { return errors.ErrUnsupported }

func syncAll(f *os.File) error { return errors.Join(unix.Sync(), f.Sync()) }

func makeSpecial(entry, fs.FileMode) error { return errors.New("a special file cannot be backed up") }

func copyAttributes(_, _ entry, _ string) {}

func (entry) lists() (acls, error) { return acls{}, nil }

func (entry) setLists(fs.FileMode, acls) error { return nil }
