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

// What a plan's directory holds. Each file starts with the version of its format.
const (
	statusFile      = "apply.status"
	headerFile      = "apply.site"
	journalFile     = "apply.journal"
	recordFile      = "apply.record"
	changeTimesFile = "apply.restamp"
	partialCopy     = "apply.partial"
	reserveFile     = "apply.reserve"
	requestFile     = "rollback.requested"
	backupDir       = "backups"
	keptDir         = "kept"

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
	preparing phase = 'p' // the header is on disk, and staging is being filled
	changing  phase = 'c' // the journal is on disk, and the tree is changing
	committed phase = 'd' // every change is made; staging is being cleared
	undone    phase = 'u' // no change is left; staging is being cleared
)

// A status is the state that recovery leads to, and the phase that it starts from.
type status struct {
	state State
	phase phase
}

// Inspect returns the state of the plan whose directory is dir.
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

// writeStatus overwrites the status in place, which needs no space on a full disk.
// Three bytes lie in one sector, so they cannot be torn.
func (t *transaction) writeStatus(s status) error { return t.writeSynced(statusFile, s.encode()) }

// save need not be atomic: no status refers to a file until it is whole. Gob
// keeps names that are not UTF-8, and knows where it ends: so a file is
// overwritten without giving up its space, which a full disk might not give back.
func (t *transaction) save(name string, value any) error {
	buf := bytes.NewBuffer([]byte{version})
	if err := gob.NewEncoder(buf).Encode(value); err != nil {
		return err
	}
	return t.writeSynced(name, buf.Bytes())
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
		"use the sbx that applied the plan; the old files are in the folder "+backupDir+" beside it")
}

func (t *transaction) writeSynced(name string, data []byte) error {
	t.sys.beforeWrite()
	f, err := os.OpenFile(filepath.Join(t.dir.Name(), name), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	t.sys.beforeWrite()
	if _, err := f.Write(data); err != nil {
		return err
	}
	return f.Sync()
}
