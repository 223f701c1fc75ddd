package apply

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/hint"
)

// What a plan's folder holds. Each file starts with the version of its format.
const (
	statusFile   = "apply.status"
	siteFile     = "apply.site"
	journalFile  = "apply.journal"
	recordFile   = "apply.record"
	restampFile  = "apply.restamp"
	partialCopy  = "apply.partial"
	reserveFile  = "apply.reserve"
	requestFile  = "rollback.requested"
	backupFolder = "backups"
	keptFolder   = "kept"

	version byte = '1'
)

// A State is how far a plan has come.
type State string

// The states.
const (
	Untouched   State = "untouched"
	Interrupted State = "interrupted" // needs Recover
	Applied     State = "applied"
	RolledBack  State = "rolled-back"
)

// A phase is how far a transaction has come.
type phase byte

const (
	idle      phase = 'i'
	preparing phase = 'p' // the site is on disk, and the hold is being filled
	changing  phase = 'c' // the journal is on disk, and the tree is changing
	committed phase = 'd' // every change is made; the hold is being cleared
	undone    phase = 'u' // no change is left; the hold is being cleared
)

// A status is the state that recovery leads to, and the phase that it starts from.
type status struct {
	state State
	phase phase
}

// A site says where a transaction works.
type site struct {
	ID       string
	Root     string
	Apart    bool // no rename leads from the root to the backups
	RootMode fs.FileMode
	RootTime int64
}

// A journal is all that it takes to undo a transaction or to tidy up after it.
type journal struct {
	Changes       []change
	Made          map[place]fingerprint
	Names         map[place]string // what entries of the hold were called in the tree
	Before, After map[place]int64  // folders' times, to set after an undo and after a commit
	Restored      map[place]int64  // the tally of each backup that a rollback puts in the tree
	Watched       []string         // see Refresh
}

// A record is what Rollback needs to know of an Apply.
type record struct {
	Root    string
	History []change
	Made    map[place]fingerprint
	Times   map[place]int64
	Folder  identity // of the root
}

// An identity tells a folder from another at its path. The device would not do,
// since a reboot may number it anew. What is unknown is zero.
type identity struct {
	Inode uint64
	Born  int64
}

// Inspect returns the state of the plan whose folder is dir.
func Inspect(dir string) (State, error) {
	s, err := readStatus(dir)
	if err != nil || s.phase != idle {
		return Interrupted, err
	}
	return s.state, nil
}

func readStatus(dir string) (status, error) {
	path := filepath.Join(dir, statusFile)
	raw, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return status{}, err
	}
	if len(raw) == 0 {
		return status{Untouched, idle}, nil
	}
	for _, state := range []State{Untouched, Applied, RolledBack} {
		for _, phase := range []phase{idle, preparing, changing, committed, undone} {
			if s := (status{state, phase}); slices.Equal(raw, s.encode()) {
				return s, nil
			}
		}
	}
	return status{}, unreadable(path)
}

func settledStatus(dir string) (status, error) {
	s, err := readStatus(dir)
	if err == nil && s.phase != idle {
		err = hint.With(errors.New("work on the plan was interrupted"), "`sbx plan list` recovers it")
	}
	return s, err
}

func (s status) encode() []byte { return []byte{version, s.state[0], byte(s.phase)} }

// write overwrites the status in place, which needs no room on a full disk.
// Three bytes lie in one sector, so they cannot be torn.
func (s status) write(dir string) error {
	return writeSynced(filepath.Join(dir, statusFile), s.encode())
}

// save need not be atomic: no status refers to a file until it is whole. Gob
// keeps names that are not UTF-8, and knows where it ends: so a file is
// overwritten without giving up its room, which a full disk might not give back.
func save[T any](dir, name string, value T) error {
	buf := bytes.NewBuffer([]byte{version})
	if err := gob.NewEncoder(buf).Encode(value); err != nil {
		return err
	}
	return writeSynced(filepath.Join(dir, name), buf.Bytes())
}

func load[T any](dir, name string, value *T) error {
	path := filepath.Join(dir, name)
	raw, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if len(raw) == 0 || raw[0] != version || gob.NewDecoder(bytes.NewReader(raw[1:])).Decode(value) != nil {
		return unreadable(path)
	}
	return nil
}

func unreadable(path string) error {
	return hint.With(fmt.Errorf("%s is damaged, or from a newer sbx", path),
		"use the sbx that applied the plan; the old files are in the folder "+backupFolder+" beside it")
}

func writeSynced(path string, data []byte) error {
	checkpoint()
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	checkpoint()
	if _, err := f.Write(data); err != nil {
		return err
	}
	return f.Sync()
}
