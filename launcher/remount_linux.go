package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A mount over a file vanishes when the host replaces the file, as `git config`
// and most editors do. This file makes such mounts, and makes them again.

// mountRestorable makes a mount that restoreLostMounts will watch.
func (f *fileSystem) mountRestorable(p placement, first bool) (err error) {
	if _, open := f.anchors[p.Anchor]; !open {
		if f.anchors[p.Anchor], err = openPath(f.root, "."+p.Anchor); err != nil {
			return err
		}
	}
	if p.Anchor != "/proc" { // which nobody can replace
		f.restorable = append(f.restorable, p)
	}
	return f.cover(p, first)
}

// restoreLostMounts returns only if a mount could not be put back.
func (f *fileSystem) restoreLostMounts() error {
	changes, err := unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("open mountinfo", err)
	}
	// The kernel reports a lost mount, but not the file's return. So look again
	// and again, often at first.
	const soon, seldom = time.Millisecond, 250 * time.Millisecond
	for wait := seldom; ; {
		for _, p := range f.restorable {
			if err := errors.Join(f.cover(p, false), f.seal()); err != nil {
				return fmt.Errorf("%s: %w", p.Path, err)
			}
		}
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(changes), Events: unix.POLLPRI}}, int(wait.Milliseconds()))
		if err != nil && !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("poll", err)
		}
		if wait = min(2*wait, seldom); n > 0 {
			wait = soon
		}
	}
}

// cover mounts p over whatever is at its path now, if anything is. After the
// first time it leaves a mount that is already there.
func (f *fileSystem) cover(p placement, first bool) error {
	for range 1000 {
		point, err := openPath(f.anchors[p.Anchor], strings.TrimPrefix(p.Path, p.Anchor+"/"))
		// Behind a directory that is closed to init, the command reaches nothing either.
		if missing(err) || errors.Is(err, unix.EACCES) {
			return nil
		} else if err != nil {
			return err
		}
		if first || !isMountPoint(point) {
			err = f.coverPoint(p, point)
		}
		_ = unix.Close(point)
		if !missing(err) {
			return err
		}
		// The file was replaced between the two calls.
	}
	return errors.New("it keeps being replaced")
}

func (f *fileSystem) coverPoint(p placement, point int) (err error) {
	var tree int
	switch {
	case p.Kind != Hidden:
		if tree, err = cloneOpenTree(point); err == nil && p.Kind == Protected {
			err = restrict(tree, readOnly, unix.AT_RECURSIVE)
		}
	case isDir(point):
		if tree, err = newMount("tmpfs", inert, "mode", "0755"); err != nil {
			return err
		}
		if err = cmp.Or(writeBlanks(tree, p.Blanks), attachTree(tree, point)); err == nil {
			f.sealed = append(f.sealed, tree)
		}
		return err
	default:
		tree, err = f.readOnlyCopy(cmp.Or(p.BlankFile, emptyFile))
	}
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	return attachTree(tree, point)
}
