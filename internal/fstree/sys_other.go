//go:build !linux

package fstree

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

func statAt(int, string) (Info, error)                   { return Info{}, errors.ErrUnsupported }
func setModified(int, int64) error                       { return errors.ErrUnsupported }
func modifiedAt(int64) []unix.Timespec                   { return nil }
func reflink(_, _ int) error                             { return errors.ErrUnsupported }
func copyInKernel(_, _ int, _ int64, _ int) (int, error) { return 0, errors.ErrUnsupported }
func isOpaque(int) (bool, error)                         { return false, errors.ErrUnsupported }

// ChmodAt sets the mode of name in the directory dir, and follows no link.
func ChmodAt(dir int, name string, mode fs.FileMode) error {
	return unix.Fchmodat(dir, name, RawMode(mode), unix.AT_SYMLINK_NOFOLLOW)
}
