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

// A Record is what it takes to finish the watch over a run that was killed.
// It is stored, so its tags must not change.
type Record struct {
	Run    string   `json:"Run"`
	Paths  []Path   `json:"Paths"`
	Before Snapshot `json:"Before"`
}

// Hold saves r in dir, locked for as long as this process lives. The returned
// function removes it.
func Hold(dir string, r Record) (release func(), err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// If Recover removes the empty file before it is locked, Lock makes it again.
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

// Recover calls finish for each record in dir whose process is gone, and
// removes the record if that succeeds.
func Recover(dir string, finish func(Record) error) error {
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

func recoverOne(path string, finish func(Record) error) error {
	lock, err := statefile.TryLock(path, statefile.Exclusive)
	if errors.Is(err, statefile.ErrLocked) || errors.Is(err, fs.ErrNotExist) {
		return nil // its run is alive, or has just ended
	} else if err != nil {
		return err
	}
	defer lock.Unlock()
	// A power cut, or a kill before the command started, can leave half a record.
	var r Record
	if json.NewDecoder(lock.File()).Decode(&r) == nil {
		if err := finish(r.mapPaths(unescape)); err != nil {
			return err
		}
	}
	return os.Remove(path)
}

// mapPaths returns a copy of r in which f has been applied to every path.
func (r Record) mapPaths(f func(string) string) Record {
	mapped := Record{Run: r.Run, Before: Snapshot{}}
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
