package fstree

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Sum returns the SHA-256, in hex, of all that r holds. With an error it returns "".
func Sum(ctx context.Context, r io.Reader) (string, error) {
	hash := sha256.New()
	if err := CopyStream(ctx, hash, r); err != nil {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// Digest returns a SHA-256 sum, in hex, of the names, types and contents of all
// that is in dir. Digests are stored, so the hashed text must not change.
func Digest(dir string) (string, error) {
	all := sha256.New()
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		var content string
		switch entry.Type() {
		case 0:
			content, err = digestFile(path)
		case fs.ModeSymlink:
			content, err = os.Readlink(path)
		}
		_, _ = fmt.Fprintf(all, "%q %s %q\n", path[len(dir):], entry.Type(), content)
		return err
	})
	return hex.EncodeToString(all.Sum(nil)), err
}

func digestFile(path string) (string, error) {
	f, err := os.OpenFile(path, ReadFlags, 0)
	if err != nil {
		return "", err
	}
	defer f.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, f)
	return string(sum.Sum(nil)), err
}
