package box

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/run"
	"sbx/launcher"
)

const (
	// objectsAt is where a sandbox finds the repository's objects.
	objectsAt = launcher.OwnFolder + "/objects"

	// tick is the longest that Linux gives the same time to changes of files.
	tick = 10 * time.Millisecond
)

// A workspace shows a task's checkout to its command.
type workspace struct {
	task          Task
	made, stamped time.Time // the checkout, and its stamp
}

// Prepare implements run.Workspace.
func (w *workspace) Prepare(context.Context, run.Project) (run.Layout, error) {
	f := folder(w.task.Dir)
	time.Sleep(time.Until(w.made.Add(tick))) // or the checkout would look touched
	w.stamped = time.Now()
	return run.Layout{Copy: f.checkout(), Mounts: objectMounts(w.task), Env: w.task.Env}, os.WriteFile(f.stamp(), nil, 0o600)
}

func objectMounts(t Task) (mounts []launcher.Mount) {
	if dir := t.Repo.LFSObjects(); dir != "" { // git-lfs looks for it beside each alternate
		mounts = append(mounts, launcher.Mount{Kind: launcher.ReadOnly, Path: objectsAt + "/lfs/objects", Source: dir})
	}
	for i, dir := range t.Start.Objects {
		at := t.Start.ObjectsPath(objectsAt, i)
		mounts = append(mounts, launcher.Mount{Kind: launcher.ReadOnly, Path: at, Source: dir})
		// It names the others by the host's paths, of which git would complain each time.
		if _, err := os.Lstat(dir + "/info/alternates"); err == nil {
			mounts = append(mounts, launcher.Mount{Kind: launcher.Hidden, Path: at + "/info/alternates"})
		}
	}
	return mounts
}

// untouched reports whether the checkout is certainly as it was made, which
// saves a second sandbox. It goes by the times of last status change, which a
// command cannot set.
func (w *workspace) untouched() bool {
	f, now := folder(w.task.Dir), time.Now()
	if setBack := now.Sub(w.stamped) - now.Round(0).Sub(w.stamped.Round(0)); setBack > time.Millisecond {
		return false // the clock was
	}
	var stamp unix.Stat_t
	return unix.Lstat(f.stamp(), &stamp) == nil && olderThan(unix.AT_FDCWD, f.checkout(), stamp.Ctim.Nano()) && f.timesTell()
}

// olderThan reports whether name in the folder parent, and all below it, last
// changed before limit. It follows no link.
func olderThan(parent int, name string, limit int64) bool {
	var stat unix.Stat_t
	if unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || stat.Ctim.Nano() >= limit {
		return false
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return true
	}
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	for _, name := range names {
		if !olderThan(fd, name, limit) {
			return false
		}
	}
	return err == nil
}
