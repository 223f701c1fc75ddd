package repo

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/hint"
	"sbx/internal/statefile"
)

// LFSDir returns the directory beside pack that holds the work's Git LFS objects,
// each named by its hash. It exists only if the work may have LFS files.
func LFSDir(pack string) string { return pack + ".lfs" }

// lfsStore returns the directory in which Git LFS keeps the repository's data. It
// may not exist. An earlier sandbox could have put a symlink there, so only
// the user's setting can lead out of the git directory.
func (r *Repo) lfsStore() (string, error) {
	dir := cmp.Or(r.lfsStorage, "lfs")
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(r.GitDir, dir)
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil && !strings.HasPrefix(dir, r.GitDir+"/") {
		dir = resolved
	}
	for _, path := range []string{dir, filepath.Join(dir, "objects")} {
		if info, err := os.Lstat(path); err == nil && !info.IsDir() {
			return "", hint.With(fmt.Errorf("%q is not a plain folder, so sbx keeps no LFS data there", path),
				"if you linked it elsewhere, name that place with `git config lfs.storage FOLDER`")
		}
	}
	return dir, nil
}

// LFSObjects returns the directory of LFS objects to share read-only, or "".
func (r *Repo) LFSObjects() string {
	dir, err := r.lfsStore()
	objects := filepath.Join(dir, "objects")
	if _, statErr := os.Lstat(objects); err != nil || statErr != nil {
		return ""
	}
	return objects
}

// A pointer is a blob that stands for an LFS object.
type pointer struct {
	blob, oid string
	size      int64
}

func (p pointer) path() string { return filepath.Join("objects", p.oid[:2], p.oid[2:4], p.oid) }

const maxPointer = 1024

// pointerBlob matches a pointer in the output of `git cat-file --batch`.
var pointerBlob = regexp.MustCompile(`(?m)^([0-9a-f]+) blob \d+\n\s*version \S+\s+(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\s+size (\d{1,18})\s`)

// pointers finds the LFS pointers in the commits that revisions select, at any path.
func (r *Repo) pointers(ctx context.Context, env []string, revisions ...string) (found []pointer, err error) {
	small := fmt.Sprint("--filter=blob:limit=", maxPointer)
	names, err := r.run(ctx, command{env: env, args: slices.Concat([]string{"rev-list", "--objects", "--no-object-names", small}, revisions, []string{"--"})})
	if err != nil || names == "" {
		return nil, err
	}
	types, err := r.run(ctx, command{env: env, stdin: strings.NewReader(names), args: []string{"cat-file", "--buffer", "--batch-check=%(objecttype) %(objectname)"}})
	if err != nil {
		return nil, err
	}
	var blobs []string
	for line := range strings.SplitSeq(types, "\n") {
		if name, ok := strings.CutPrefix(line, "blob "); ok {
			blobs = append(blobs, name)
		}
	}
	for some := range slices.Chunk(blobs, maxOutput/maxPointer/2) {
		out, err := r.run(ctx, command{env: env, stdin: strings.NewReader(strings.Join(some, "\n")), args: []string{"cat-file", "--buffer", "--batch"}})
		if err != nil {
			return nil, err
		}
		for _, match := range pointerBlob.FindAllStringSubmatch(out+"\n", -1) {
			if size, _ := strconv.ParseInt(match[3], 10, 64); size > 0 {
				found = append(found, pointer{match[1], match[2], size})
			}
		}
	}
	return found, nil
}

// checkLFS fails unless every new pointer has its data, in the repository or
// beside pack. It returns the pointers whose data is beside pack, and deletes
// the other files there.
func (r *Repo) checkLFS(ctx context.Context, env []string, base Commit, pack string, tip Commit) (received []pointer, err error) {
	root, err := os.OpenRoot(LFSDir(pack))
	if pack == "" || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer root.Close()
	pointers, err := r.pointers(ctx, env, string(tip), "^"+string(base))
	if err != nil {
		return nil, err
	}
	needed := map[string]bool{}
	for _, p := range pointers {
		err := p.copy(io.Discard, root)
		if err == nil {
			received, needed[p.oid] = append(received, p), true
		}
		if err == nil || r.storesLFS(p) {
			continue
		}
		// An old version may never have been downloaded, and is no loss.
		if _, isNew := r.git(ctx, "cat-file", "-e", p.blob); isNew != nil {
			return nil, fmt.Errorf("a commit points to Git LFS data that is missing or damaged: %w", err)
		}
	}
	entries, err := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		if !needed[entry.Name()] {
			err = errors.Join(err, root.Remove(entry.Name()))
		}
	}
	return received, err
}

func (r *Repo) storesLFS(p pointer) bool {
	dir, err := r.lfsStore()
	info, statErr := os.Lstat(filepath.Join(dir, p.path()))
	return err == nil && statErr == nil && info.Size() == p.size
}

// copy writes p's object from a directory, and checks its size and hash.
func (p pointer) copy(to io.Writer, from *os.Root) error {
	file, err := openRegular(from, p.oid)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || info.Size() != p.size {
		return cmp.Or(err, fmt.Errorf("%s does not have %d bytes", p.oid, p.size))
	}
	sum := sha256.New()
	if _, err := file.WriteTo(io.MultiWriter(sum, to)); err != nil {
		return err
	}
	if hex.EncodeToString(sum.Sum(nil)) != p.oid {
		return fmt.Errorf("%s does not have that hash", p.oid)
	}
	return nil
}

// storeLFS copies objects from beside pack into the repository's store.
func (r *Repo) storeLFS(pack string, pointers []pointer) error {
	if len(pointers) == 0 {
		return nil
	}
	dir, err := r.lfsStore()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	store, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer store.Close()
	from, err := os.OpenRoot(LFSDir(pack))
	if err != nil {
		return err
	}
	defer from.Close()
	for _, p := range pointers {
		if err := p.store(store, from); err != nil {
			return fmt.Errorf("cannot store Git LFS data in %s: %w", dir, err)
		}
	}
	return nil
}

func (p pointer) store(store, from *os.Root) error {
	if err := store.MkdirAll(filepath.Dir(p.path()), 0o777); err != nil {
		return err
	}
	return statefile.WriteIn(store, p.path(), 0o666, func(file *os.File) error {
		return errors.Join(p.copy(file, from), file.Sync())
	})
}
