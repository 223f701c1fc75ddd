package fstree

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
)

// Remove deletes path and all that is in it, whatever the depth and the modes of
// its directories. It is not an error if path does not exist.
func Remove(path string) error {
	err := os.RemoveAll(path)
	if err == nil {
		return nil
	}
	if info, statErr := os.Lstat(path); statErr != nil || !info.IsDir() {
		return err
	}
	if os.Chmod(path, 0o700) != nil {
		return err
	}
	root, err := os.OpenRoot(path)
	if err != nil {
		return err
	}
	if err := errors.Join(empty(root), root.Close()); err != nil {
		return err
	}
	return os.Remove(path)
}

// empty removes all that is in root. It moves each inner directory to the top,
// so that no depth can use up descriptors or the stack.
func empty(root *os.Root) error {
	queue := []string{"."}
	for i := 0; i < len(queue); i++ {
		dir, err := root.Open(queue[i])
		if err != nil {
			return err
		}
		entries, err := dir.ReadDir(-1)
		if err := errors.Join(err, dir.Close()); err != nil {
			return err
		}
		for _, e := range entries {
			name := filepath.Join(queue[i], e.Name())
			if e.IsDir() {
				moved := "gone-" + rand.Text()
				queue = append(queue, moved)
				err = errors.Join(root.Chmod(name, 0o700), root.Rename(name, moved))
			} else {
				err = root.Remove(name)
			}
			if err != nil {
				return err
			}
		}
	}
	for _, name := range queue[1:] {
		if err := root.Remove(name); err != nil {
			return err
		}
	}
	return nil
}
