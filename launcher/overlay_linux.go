package launcher

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"sbx/internal/fstree/mountinfo"
)

// checkOverlays names what the kernel would answer with a bare EINVAL, or would
// accept and then fail on while the command runs.
func checkOverlays(mounts []Mount) error {
	for _, m := range mounts {
		if m.Kind != Overlay {
			continue
		}
		table, err := mountinfo.Read()
		if err != nil {
			return err
		}
		if points := table.Below(m.source()); len(points) > 0 {
			return fmt.Errorf("%w: %s has another mount inside it, at %s", ErrNoOverlay, m.source(), points[0])
		}
		if err := checkUpper(m.Work); err != nil {
			return fmt.Errorf("%w: the file system of %s cannot hold its changes: %w", ErrNoOverlay, m.Upper, err)
		}
	}
	return nil
}

func canOverlay(dir string) bool { return checkUpper(dir) == nil }

func checkUpper(dir string) error {
	var st unix.Statfs_t
	if err := unix.Statfs(dir, &st); err != nil {
		return os.NewSyscallError("statfs", err)
	}
	unfit := map[int64]string{unix.OVERLAYFS_SUPER_MAGIC: "an overlay itself", unix.NFS_SUPER_MAGIC: "NFS", unix.ECRYPTFS_SUPER_MAGIC: "eCryptfs"}
	if name, found := unfit[st.Type]; found {
		return fmt.Errorf("it is %s", name)
	}
	// An attribute is what marks a directory as replaced.
	const probe = "user.sbx"
	if err := unix.Lsetxattr(dir, probe, []byte("y"), 0); err != nil {
		return fmt.Errorf("it takes no extended attributes: %w", err)
	}
	return os.NewSyscallError("removexattr", unix.Lremovexattr(dir, probe))
}

// newOverlay returns a detached overlay. Its layers go by descriptor, so that no
// symlink is followed and no colon or comma in a name is read as syntax.
func newOverlay(m Mount) (int, error) {
	// Unless it is volatile, unmounting it syncs the whole of Upper's file system.
	options := []string{"userxattr", "", "volatile", ""}
	for _, layer := range [][2]string{{"lowerdir", m.Source}, {"upperdir", m.Upper}, {"workdir", m.Work}} {
		fd, err := unix.Openat2(unix.AT_FDCWD, layer[1], &unix.OpenHow{
			Flags:   unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC,
			Resolve: unix.RESOLVE_NO_SYMLINKS,
		})
		if err != nil {
			return 0, &os.PathError{Op: "open", Path: layer[1], Err: err}
		}
		defer unix.Close(fd)
		options = append(options, layer[0], "/proc/self/fd/"+strconv.Itoa(fd))
	}
	tree, err := newMount("overlay", inert, options...)
	return tree, failed(StepOverlay, err)
}
