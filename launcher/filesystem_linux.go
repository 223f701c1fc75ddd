package launcher

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	inert    = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	readOnly = inert | unix.MOUNT_ATTR_RDONLY

	contentDir = ReservedDir + "/content"
	emptyFile  = contentDir + "/empty"
)

// A fileSystem is the sandbox's tree of mounts. It works on descriptors and
// follows no symlink, since other sandboxes may be changing the same directories.
type fileSystem struct {
	contents io.Reader // the Data of each Content mount in turn

	root       int
	anchors    map[string]int // held open, so that renaming a directory above one changes nothing
	restorable []placement    // put back if the host replaces their files
	sealed     []int          // made read-only last, once the mount points in them exist
}

// build makes the tree, and moves init into it at dir.
func (f *fileSystem) build(mounts []placement, dir string) (err error) {
	// Sources come first: the new root has to cover something of the old one.
	for i := range mounts {
		if mounts[i].tree, err = openSource(mounts[i]); err != nil {
			return fmt.Errorf("%s: %w", mounts[i].Source, err)
		}
	}
	if err := f.makeRoot(); err != nil {
		return err
	}
	for i, p := range mounts {
		if err := f.place(p, i); err != nil {
			return fmt.Errorf("%s: %w", p.Path, err)
		}
	}
	if err := f.seal(); err != nil {
		return err
	}
	return f.enter(dir)
}

// openSource returns a detached mount for p, or 0 if p needs the new root.
func openSource(p placement) (tree int, err error) {
	attributes := uint64(readOnly)
	switch p.Kind {
	case Scratch:
		return newMount("tmpfs", inert, "mode", "1777")
	case terminals:
		return newMount("devpts", unix.MOUNT_ATTR_NOSUID, "ptmxmode", "0666", "mode", "0620")
	case processes:
		tree, err := newMount("proc", inert|unix.MOUNT_ATTR_NOEXEC)
		return tree, failed(StepProc, err)
	case Overlay:
		return newOverlay(p.Mount)
	case Writable, Private, socket:
		attributes = inert
	case Device:
		attributes &^= unix.MOUNT_ATTR_NODEV // read-only stops chmod, not writing
	case ReadOnly, system:
	default:
		return 0, nil
	}
	if tree = p.tree; tree == 0 {
		if tree, err = cloneTree(unix.AT_FDCWD, p.Source); err != nil {
			return 0, err
		}
	}
	return tree, restrict(tree, attributes, unix.AT_RECURSIVE)
}

func (f *fileSystem) makeRoot() (err error) {
	if f.root, err = newMount("tmpfs", inert, "mode", "0755"); err != nil {
		return err
	}
	f.anchors = map[string]int{}
	if err := unix.MoveMount(f.root, "", unix.AT_FDCWD, "/dev", unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return os.NewSyscallError("move_mount", err)
	}
	return f.writeFile(emptyFile, 0, 0o444)
}

// place makes one mount, the nth.
func (f *fileSystem) place(p placement, n int) (err error) {
	switch {
	case p.Anchor != "":
		if len(p.Blanks) > 0 && p.Blanks[0].Name == "." && p.Blanks[0].Mode.IsRegular() {
			blank := p.Blanks[0]
			p.BlankFile = filepath.Join(contentDir, strconv.Itoa(n))
			blank.Name = p.BlankFile[1:]
			if err := writeBlanks(f.root, []Blank{blank}); err != nil {
				return err
			}
		}
		return f.mountRestorable(p, true)
	case p.Kind == Link:
		return f.makeLink(p.Path, p.Source)
	case p.Kind == Content:
		file, mode := filepath.Join(contentDir, strconv.Itoa(n)), uint32(p.ContentMode())
		if p.Editable && p.Create {
			return f.writeFile(p.Path, p.Size, mode)
		}
		if err := f.writeFile(file, p.Size, mode); err != nil {
			return err
		}
		if p.tree, err = f.readOnlyCopy(file); err != nil {
			return err
		}
	}
	defer unix.Close(p.tree)
	var point int
	if p.Create {
		point, err = f.makePoint(p.Path, isDir(p.tree))
	} else {
		point, err = openPath(f.root, "."+p.Path)
	}
	if p.Kind == Content && !p.Create && (missing(err) || errors.Is(err, unix.EACCES)) {
		return nil // the host has no such file to replace
	} else if err != nil {
		return err
	}
	defer unix.Close(point)
	return attachTree(p.tree, point)
}

func (f *fileSystem) readOnlyCopy(file string) (int, error) {
	tree, err := cloneTree(f.root, "."+file)
	if err != nil {
		return 0, err
	}
	return tree, restrict(tree, readOnly, 0)
}

func (f *fileSystem) seal() error {
	for _, tree := range f.sealed {
		if err := errors.Join(restrict(tree, readOnly, 0), unix.Close(tree)); err != nil {
			return err
		}
	}
	f.sealed = nil
	return nil
}

// enter makes the new tree the root, and drops the host's.
func (f *fileSystem) enter(dir string) error {
	if err := restrict(f.root, readOnly, 0); err != nil {
		return err
	}
	if err := unix.Fchdir(f.root); err != nil {
		return os.NewSyscallError("fchdir", err)
	}
	// This stacks the old root on the new one, from where it can be detached.
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return os.NewSyscallError("umount", err)
	}
	return os.Chdir(dir)
}

// writeFile makes a file of the next size bytes of the contents.
func (f *fileSystem) writeFile(path string, size int64, mode uint32) error {
	dir, err := f.makePoint(filepath.Dir(path), true)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	fd, err := unix.Openat(dir, filepath.Base(path), unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
	if err != nil {
		return os.NewSyscallError("openat", err)
	}
	file := os.NewFile(uintptr(fd), path)
	_, err = io.CopyN(file, f.contents, size)
	return errors.Join(err, file.Close())
}

// makePoint opens path as a directory or a file, making it so if it is not.
func (f *fileSystem) makePoint(path string, wantDir bool) (int, error) {
	point, err := openPath(f.root, "."+path)
	if err == nil {
		if kind := fileType(point); kind != unix.S_IFLNK && (kind == unix.S_IFDIR) == wantDir {
			return point, nil
		}
		_ = unix.Close(point)
	}
	err = f.replace(path, err == nil, func(dir int, name string) error {
		if wantDir {
			return unix.Mkdirat(dir, name, 0o755)
		}
		return unix.Mknodat(dir, name, unix.S_IFREG|0o644, 0)
	})
	if err != nil {
		return 0, err
	}
	return openPath(f.root, "."+path)
}

func (f *fileSystem) makeLink(path, target string) error {
	point, err := openPath(f.root, "."+path)
	if err == nil {
		defer unix.Close(point)
		old := make([]byte, unix.PathMax)
		if n, err := unix.Readlinkat(point, "", old); err == nil && string(old[:n]) == target {
			return nil
		}
	}
	return f.replace(path, err == nil, func(dir int, name string) error { return unix.Symlinkat(target, dir, name) })
}

// replace calls create in path's directory. What an earlier run left in the way is
// renamed, so that it is neither followed nor lost.
func (f *fileSystem) replace(path string, inTheWay bool, create func(dir int, name string) error) error {
	dir, err := f.makePoint(filepath.Dir(path), true)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	name := filepath.Base(path)
	if inTheWay {
		err := unix.Renameat(dir, name, dir, fmt.Sprintf("%s.moved-%d", name, time.Now().UnixNano()))
		if err != nil && !missing(err) {
			return os.NewSyscallError("rename", err)
		}
	}
	// Another run with the same private directory may just have made it.
	if err := create(dir, name); err != nil && !errors.Is(err, unix.EEXIST) {
		return os.NewSyscallError("create", err)
	}
	return nil
}
