package snapshot

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"sbx/internal/fstree"
)

// ErrDamaged is the error for an object that is missing, or does not match its sum.
var ErrDamaged = errors.New("the saved copy is damaged")

func (s *Store) objects() string { return filepath.Join(s.dir, "objects") }

func (s *Store) object(sum Sum) string {
	name := sum.String()
	return s.dir + "/objects/" + name[:2] + "/" + name
}

// has checks the size too, since a power cut can leave a new file short.
func (s *Store) has(sum Sum, size int64) bool {
	info, err := fstree.Lstat(s.object(sum))
	return sum == emptySum || err == nil && info.Size == size
}

// put stores data, whose sum that is.
func (s *Store) put(sum Sum, data []byte) error {
	if s.has(sum, int64(len(data))) {
		return nil
	}
	tmp, err := createIn(filepath.Dir(s.object(sum)))
	if err != nil {
		return err
	}
	_, err = tmp.Write(data)
	return s.publish(tmp, sum, int64(len(data)), err)
}

// putFile stores a file by reflink, if it can. It hashes the copy, since the
// file itself may be changing.
func (s *Store) putFile(ctx context.Context, from *os.File) (sum Sum, size int64, err error) {
	tmp, err := createIn(s.objects())
	if err != nil {
		return Sum{}, 0, err
	}
	if err = fstree.CopyFile(ctx, tmp, from); err == nil {
		sum, size, err = sumOf(ctx, tmp)
	}
	s.publishing.Lock()
	defer s.publishing.Unlock()
	if err == nil && s.has(sum, size) {
		return sum, size, errors.Join(tmp.Close(), os.Remove(tmp.Name()))
	} else if err == nil {
		err = os.MkdirAll(filepath.Dir(s.object(sum)), 0o700)
	}
	return sum, size, s.publish(tmp, sum, size, err)
}

func createIn(dir string) (*os.File, error) {
	tmp, err := os.CreateTemp(dir, "new-")
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(dir, 0o700); err == nil {
			tmp, err = os.CreateTemp(dir, "new-")
		}
	}
	return tmp, err
}

// publish makes tmp an object, or removes it if writing it ended with err.
func (s *Store) publish(tmp *os.File, sum Sum, size int64, err error) error {
	if err = errors.Join(err, tmp.Close()); err == nil {
		err = os.Rename(tmp.Name(), s.object(sum))
	}
	if err != nil {
		_ = os.Remove(tmp.Name()) // or pruning does
		return err
	}
	s.added.Add(onDisk(size))
	return nil
}

func sumOf(ctx context.Context, f *os.File) (Sum, int64, error) {
	hash, content := sha256.New(), io.NewSectionReader(f, 0, math.MaxInt64)
	if err := fstree.CopyStream(ctx, hash, content); err != nil {
		return Sum{}, 0, err
	}
	size, err := content.Seek(0, io.SeekCurrent)
	return Sum(hash.Sum(nil)), size, err
}

// onDisk is roughly what a file of that size takes.
func onDisk(size int64) int64 {
	const block = 4 << 10
	return (min(size, 1<<50) + block - 1) / block * block
}

// Read returns a whole object, which it has checked.
func (s *Store) Read(sum Sum) ([]byte, error) {
	if sum == emptySum {
		return nil, nil
	}
	data, err := fstree.WorkingDir().ReadFile(s.object(sum))
	if errors.Is(err, fs.ErrNotExist) || err == nil && sha256.Sum256(data) != sum {
		return nil, s.damaged(sum)
	}
	return data, err
}

// Verify checks an object of any size.
func (s *Store) Verify(ctx context.Context, sum Sum) error {
	if sum == emptySum {
		return nil
	}
	f, err := os.Open(s.object(sum))
	if errors.Is(err, fs.ErrNotExist) {
		return s.damaged(sum)
	} else if err != nil {
		return err
	}
	defer f.Close()
	actual, _, err := sumOf(ctx, f)
	if err == nil && actual != sum {
		return s.damaged(sum)
	}
	return err
}

// damaged sets an object aside, and makes the next snapshot read everything, so
// that it is saved again if the project still has it.
func (s *Store) damaged(sum Sum) error {
	_, _ = os.Rename(s.object(sum), s.object(sum)+".damaged"), os.Remove(s.latestFile())
	return fmt.Errorf("%w (object %.12s in %s)", ErrDamaged, sum, s.dir)
}

// Link gives an object another name in sbx's state, which outlasts pruning.
// Nothing may write to it. It is not an error if path exists.
func (s *Store) Link(sum Sum, path string) error {
	if sum == emptySum {
		return os.WriteFile(path, nil, 0o600)
	}
	if err := os.Link(s.object(sum), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
