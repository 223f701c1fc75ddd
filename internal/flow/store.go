package flow

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"sbx/internal/config"
	"sbx/internal/flow/handoff"
	"sbx/internal/flow/spec"
	"sbx/internal/hint"
	"sbx/internal/statefile"
)

const (
	formatVersion = 1
	stateFile     = "flow.json"
	siteFolder    = "site"
)

// state is all that a resume needs. It is one file, so that it changes at once.
// Its JSON names, and those of the types in it, are a stored format.
type state struct {
	Version int `json:"Version"`
	Record

	Recipe       spec.Flow `json:"Recipe"` // a copy: a later edit of the file changes no flow under way
	Branch       string    `json:"Branch"`
	DataMayLeave bool      `json:"DataMayLeave"`

	At       int        `json:"At"`       // the stage under way; after the last comes the delivery
	Progress []progress `json:"Progress"` // of each stage
	Returns  int        `json:"Returns"`  // from a validator to the builder, so far
	Frozen   bool       `json:"Frozen"`   // the snapshot holds the work as it is
	Accepted string     `json:"Accepted"` // the digest of the snapshot that a person last approved
	Told     string     `json:"Told"`     // the last notification, which is not to be repeated
}

// progress is what a stage has finished since the work last came to it.
type progress struct {
	Finished bool            `json:"Finished"` // only its gate is left
	Output   json.RawMessage `json:"Output,omitempty"`
	Log      handoff.Log     `json:"Log,omitempty"`
	Spent    bool            `json:"Spent"` // it failed for want of revisions; a resume grants one more

	// The rest is a builder's.
	Step      int      `json:"Step"`                // the next one of the plan
	Cleared   bool     `json:"Cleared"`             // that step's review gate is passed
	Mends     int      `json:"Mends"`               // of that step's failures
	Revisions []string `json:"Revisions,omitempty"` // to be made before that step
	Revising  bool     `json:"Revising"`            // the plan's edits were made in an earlier round
}

func root(paths config.Paths) string { return filepath.Join(paths.State, "flows") }

func (s *state) siteDir() string     { return filepath.Join(s.Dir, siteFolder) }
func (s *state) snapshotDir() string { return filepath.Join(s.Dir, "snapshot") }

func (s *state) save() error {
	s.Updated = time.Now()
	return writeJSON(filepath.Join(s.Dir, stateFile), s)
}

// record returns a copy that stays as it is while the flow goes on.
func (s *state) record() Record {
	r := s.Record
	r.Stages, r.overRepo = slices.Clone(r.Stages), s.Recipe.Over == spec.Repo
	if r.State != Waiting {
		r.Gate = nil
	}
	return r
}

// become puts the flow and its current stage in a state.
func (s *state) become(now State, cause string) {
	s.State, s.Cause = now, cause
	if s.At < len(s.Stages) {
		s.Stages[s.At].State = now
	}
}

func writeJSON[T any](path string, value T) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // a hand-off must read back as it was shown
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return statefile.Write(path, text.Bytes(), 0o600)
}

// load reads the flow in dir. If no other process drives it, one that was left
// running has been killed.
func load(dir string, driven bool) (*state, error) {
	path, id := filepath.Join(dir, stateFile), filepath.Base(dir)
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var s state
	err = json.Unmarshal(data, &s)
	if s.Version > formatVersion {
		return nil, hint.With(fmt.Errorf("flow %s is stored in format %d, and this sbx reads format %d", id, s.Version, formatVersion), "use the newer sbx that started it")
	}
	if n := len(s.Recipe.Stages); err == nil && (n == 0 || len(s.Stages) != n || len(s.Progress) != n || s.At < 0 || s.At > n) {
		err = errors.New("its stages do not add up")
	}
	if err != nil {
		return nil, hint.With(fmt.Errorf("%s is damaged: %w", path, err), "`sbx flow clean --force "+id+"` removes the flow")
	}
	s.Dir = dir
	if s.State == Running && !driven {
		s.become(Interrupted, "its process was killed")
	}
	return &s, nil
}

func read(dir string) (Record, error) {
	driven, release, err := probe(dir)
	if err != nil {
		return Record{}, err
	}
	defer release()
	s, err := load(dir, driven)
	if err != nil {
		return Record{}, err
	}
	return s.record(), nil
}

func folders(paths config.Paths) ([]string, error) {
	entries, err := os.ReadDir(root(paths))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var dirs []string
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, filepath.Join(root(paths), entry.Name()))
		}
	}
	return dirs, err
}

// List returns the flows, newest first. If some cannot be read, it returns the
// others with the error.
func List(paths config.Paths) ([]Record, error) {
	dirs, err := folders(paths)
	var records []Record
	for _, dir := range dirs {
		if r, unread := read(dir); unread == nil {
			records = append(records, r)
		} else if !errors.Is(unread, fs.ErrNotExist) { // as it is while a flow is made or removed
			err = errors.Join(err, unread)
		}
	}
	slices.SortFunc(records, func(a, b Record) int { return b.Created.Compare(a.Created) })
	return records, err
}

// InProject returns the flows of the project that dir is in, newest first.
func InProject(paths config.Paths, dir string) ([]Record, error) {
	records, err := List(paths)
	return config.InProject(paths, dir, records, func(r Record) string {
		if r.overRepo { // wherever in it the flow was started
			return paths.WorkTreeAt(r.Target)
		}
		return config.RealPath(r.Target)
	}), err
}

// Get returns one flow.
func Get(paths config.Paths, id ID) (Record, error) {
	dir, err := find(paths, id)
	if err != nil {
		return Record{}, err
	}
	return read(dir)
}

func find(paths config.Paths, id ID) (dir string, err error) {
	if cmp.Or(id, Last) == Last {
		// One that cannot be read may be the last, and no other must stand in for it.
		switch records, err := List(paths); {
		case err != nil:
			return "", err
		case len(records) == 0:
			return "", ErrNoFlow
		default:
			return records[0].Dir, nil
		}
	}
	dir = filepath.Join(root(paths), string(id))
	if _, err := os.Stat(filepath.Join(dir, stateFile)); strings.ContainsAny(string(id), "./\x00") || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENAMETOOLONG) {
		return "", hint.With(fmt.Errorf("%w %q", ErrUnknown, id), "`sbx flow list` shows them")
	}
	return dir, nil
}

// take locks a flow and reads it.
func take(paths config.Paths, id ID) (s *state, release func(), err error) {
	dir, err := find(paths, id)
	if err != nil {
		return nil, nil, err
	}
	if release, err = lock(dir); err != nil {
		return nil, nil, err
	}
	if s, err = load(dir, false); err != nil {
		release()
		return nil, nil, err
	}
	statefile.RemoveLeftovers(filepath.Join(dir, stateFile))
	return s, release, nil
}
