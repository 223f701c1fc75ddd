package protect

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode/utf8"

	"sbx/internal/statefile"
)

// A record is what a later run needs to check the paths of one that was killed.
// It is stored, so its tags must not change.
type record struct {
	Run    string   `json:"Run"`
	Paths  []Path   `json:"Paths"`
	Before snapshot `json:"Before"`
	Holds  bool     `json:"Holds"`
}

// holdRecord saves r in dir, locked for as long as this process lives. The returned
// function removes it.
func holdRecord(dir string, r record) (release func(), err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// If recoverRecords removes the empty file before it is locked, Lock makes it again.
	path := filepath.Join(dir, rand.Text()+".json")
	lock, err := statefile.Lock(context.Background(), path, statefile.Exclusive|statefile.Create)
	if err != nil {
		return nil, err
	}
	release = func() {
		_ = os.Remove(path) // if it stays, the next run looks once more
		lock.Unlock()
	}
	if err := json.NewEncoder(lock.File()).Encode(r.mapPaths(escape)); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// recoverRecords calls finish for each record in dir whose process is gone, and
// removes the record if that succeeds.
func recoverRecords(dir string, finish func(record) error) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".json" {
			err = errors.Join(err, recoverOne(filepath.Join(dir, entry.Name()), finish))
		}
	}
	return err
}

func recoverOne(path string, finish func(record) error) error {
	lock, err := statefile.TryLock(path, statefile.Exclusive)
	if errors.Is(err, statefile.ErrLocked) || errors.Is(err, fs.ErrNotExist) {
		return nil // its run is alive, or has just ended
	} else if err != nil {
		return err
	}
	defer lock.Unlock()
	// A power cut, or a kill before the command started, can leave half a record.
	var r record
	if json.NewDecoder(lock.File()).Decode(&r) == nil {
		if err := finish(r.mapPaths(unescape)); err != nil {
			return err
		}
	}
	return os.Remove(path)
}

// mapPaths returns a copy of r in which f has been applied to every path.
func (r record) mapPaths(f func(string) string) record {
	mapped := record{Run: r.Run, Before: snapshot{}, Holds: r.Holds}
	for _, p := range r.Paths {
		mapped.Paths = append(mapped.Paths, Path{f(p.Root), f(p.Name), p.Policy})
	}
	for path, stamp := range r.Before {
		mapped.Before[f(path)] = stamp
	}
	return mapped
}

// escape quotes a path that is not UTF-8, whose bytes JSON would replace. A NUL
// marks it, since no path holds one.
func escape(path string) string {
	if utf8.ValidString(path) {
		return path
	}
	return "\x00" + strconv.Quote(path)
}

func unescape(stored string) string {
	if quoted, ok := strings.CutPrefix(stored, "\x00"); ok {
		path, _ := strconv.Unquote(quoted) // escape wrote it
		return path
	}
	return stored
}
