package run

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"sbx/internal/hint"
	"sbx/internal/text/textfile"
)

// A trail is where a path leads, and the symlinks on the way there.
type trail struct {
	path  string      // free of symlinks
	info  fs.FileInfo // nil if nothing is there
	links []link
}

type link struct{ path, target string }

// walk resolves an absolute path as the kernel does. A missing end is no error.
func walk(path string) (trail, error) {
	if t, ok := stride(path); ok {
		return t, nil
	}
	return walkByName(path)
}

func walkByName(path string) (trail, error) {
	t := trail{path: "/"}
	for rest := path; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		if name == "" && rest != "" {
			continue
		}
		next := filepath.Join(t.path, name)
		info, err := os.Lstat(next)
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
			t.path, t.info = filepath.Join(next, rest), nil
			return t, nil
		case err != nil:
			return t, err
		case info.Mode().Type() != fs.ModeSymlink:
			t.path, t.info = next, info
			continue
		case len(t.links) == 40:
			return t, &fs.PathError{Op: "resolve", Path: path, Err: syscall.ELOOP}
		}
		target, err := os.Readlink(next)
		if err != nil {
			return t, err
		}
		t.links, rest = append(t.links, link{next, target}), target+"/"+rest
		if filepath.IsAbs(target) {
			t.path = "/"
		}
	}
	return t, nil
}

func (t trail) isDir() bool { return t.info != nil && t.info.IsDir() }

func (t trail) isProgram() bool {
	return t.info != nil && t.info.Mode().IsRegular() && t.info.Mode()&0o111 != 0
}

// A ledger is a folder with a note for each path that a sandbox was ever given
// to write. What lies below such a path may have been planted.
type ledger string

func (l ledger) note(path string) string { return filepath.Join(string(l), digest(path)) }

func (l ledger) add(path string) error {
	if _, err := os.Stat(l.note(path)); err == nil {
		return nil
	}
	if err := os.MkdirAll(string(l), 0o700); err != nil {
		return err
	}
	return os.WriteFile(l.note(path), []byte(path+"\n"), 0o600)
}

// covering returns the innermost path of the ledger that holds path, or "".
func (l ledger) covering(path string) string {
	for ; path != "/"; path = filepath.Dir(path) {
		if _, err := os.Stat(l.note(path)); !errors.Is(err, fs.ErrNotExist) {
			return path
		}
	}
	return ""
}

// tainted reports whether a sandbox may have written what path leads to.
func (l ledger) tainted(path string) bool {
	t, err := walk(path)
	return err != nil || l.covering(t.path) != ""
}

// follow is walk, but refuses a symlink that leads out of a path in the ledger.
func (l ledger) follow(path string) (trail, error) {
	t, err := walk(path)
	if err != nil {
		return t, err
	}
	for _, link := range t.links {
		if root := l.covering(link.path); root != "" && !within(t.path, root) {
			return trail{}, hint.With(
				fmt.Errorf("%s is a symlink out of %s, where a sandbox could have made it", link.path, root),
				"if you made it and do mean "+t.path+", name that path itself")
		}
	}
	return t, nil
}

// maxFileSize is for the files that are read on a sandbox's behalf. The largest
// is an agent's state file, which holds its history.
const maxFileSize = 64 << 20

// read returns a file by way of follow.
func (l ledger) read(path string) ([]byte, error) {
	t, err := l.follow(path)
	if err != nil {
		return nil, err
	}
	// A running sandbox could swap in a link after that check.
	root := l.covering(filepath.Dir(t.path))
	if root == "" {
		return textfile.Read(t.path, maxFileSize)
	}
	dir, err := os.OpenRoot(root)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return readIn(dir, strings.TrimPrefix(t.path, root+"/"))
}

func readIn(dir *os.Root, name string) ([]byte, error) {
	f, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return textfile.ReadOpen(f, maxFileSize)
}

func digest(path string) string {
	sum := sha256.Sum256([]byte(path))
	return hex.EncodeToString(sum[:12])
}

// within reports whether path is dir or lies below it.
func within(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}
