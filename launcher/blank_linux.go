package launcher

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// maxBlankMemory bounds the line ends of one mount. Zero bytes take no memory.
const maxBlankMemory = 8 << 20

// writeBlanks makes blanks in dir. Of two that claim one name, the first counts.
func writeBlanks(dir int, blanks []Blank) error {
	budget := int64(maxBlankMemory)
	for _, b := range blanks {
		if b.Name == "." || !filepath.IsLocal(b.Name) {
			continue
		}
		fill := b.Size <= budget
		if fill {
			budget -= b.Size
		}
		if err := writeBlank(dir, b, fill); err != nil && !errors.Is(err, unix.EEXIST) && !missing(err) {
			return &os.PathError{Op: "create", Path: b.Name, Err: err}
		}
	}
	return nil
}

func writeBlanksIn(path string, blanks []Blank) error {
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return writeBlanks(int(dir.Fd()), blanks)
}

// writeBlank goes name by name, since a blank before it may be a symlink.
func writeBlank(dir int, b Blank, fill bool) error {
	if first, rest, nested := strings.Cut(b.Name, "/"); nested {
		_ = unix.Mkdirat(dir, first, 0o755) // if this fails, so does the next call
		inner, err := openPath(dir, first)
		if err != nil {
			return err
		}
		defer unix.Close(inner)
		b.Name = rest
		return writeBlank(inner, b, fill)
	}
	switch b.Mode.Type() {
	case os.ModeDir:
		return unix.Mkdirat(dir, b.Name, 0o755)
	case os.ModeSymlink:
		return unix.Symlinkat(b.Target, dir, b.Name)
	}
	fd, err := unix.Openat(dir, b.Name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, uint32(b.Mode.Perm()))
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), b.Name)
	if fill {
		_, err = file.Write(bytes.Repeat([]byte{'\n'}, int(b.Size)))
	} else {
		err = file.Truncate(b.Size)
	}
	return errors.Join(err, file.Close())
}
