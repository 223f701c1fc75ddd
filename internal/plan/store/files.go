package store

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"sbx/internal/hint"
	"sbx/internal/plan"
	"sbx/internal/statefile"
)

// A planDir is the directory of one plan.
type planDir string

func (s *Store) planDir(id ID) planDir { return planDir(filepath.Join(s.dir, string(id))) }

func (pd planDir) record() string { return filepath.Join(string(pd), "record.json") }
func (pd planDir) plan() string   { return filepath.Join(string(pd), "plan.json") }
func (pd planDir) base() string   { return filepath.Join(string(pd), "base.json") }
func (pd planDir) blobs() string  { return filepath.Join(string(pd), "blobs") }
func (pd planDir) work() string   { return filepath.Join(string(pd), "work") }

// List returns every plan, oldest first.
func (s *Store) List() ([]Record, error) { return list(s.dir, nil) }

func list(dir string, cache *statefile.Cache[Record]) ([]Record, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, e := range entries {
		if statefile.IsLongID(e.Name()) {
			files = append(files, planDir(filepath.Join(dir, e.Name())).record())
		}
	}
	records := cache.Each(files, func(file string) (Record, bool) {
		r, err := planDir(filepath.Dir(file)).readRecord()
		if err != nil {
			r = Record{ID: ID(filepath.Base(filepath.Dir(file))), State: Unreadable, Reason: err.Error()}
		}
		return r, err == nil
	})
	slices.SortStableFunc(records, func(a, b Record) int { return cmp.Compare(a.Number, b.Number) })
	return records, nil
}

// ErrNoPlan is the error for an ID that no plan has.
var ErrNoPlan = errors.New("there is no plan")

// Get returns one plan's record.
func (s *Store) Get(id ID) (Record, error) {
	if id == Last {
		records, err := s.List()
		if err != nil {
			return Record{}, err
		}
		return newestOf(records)
	}
	if _, err := os.Stat(string(s.planDir(id))); !statefile.IsLongID(string(id)) || errors.Is(err, os.ErrNotExist) {
		return Record{}, hint.With(fmt.Errorf("%w %q", ErrNoPlan, id), "`sbx plan list` lists them")
	}
	return s.planDir(id).readRecord()
}

func newestOf(records []Record) (Record, error) {
	switch {
	case len(records) == 0:
		return Record{}, hint.With(errors.New("there is no plan yet"), "make one with `sbx run --stage -- COMMAND` or `sbx plan submit FILE`")
	case records[0].State == Unreadable: // it may be the last one
		return Record{}, hint.With(fmt.Errorf("cannot tell which plan is the last: %s", records[0].Reason), "name the plan by its ID")
	}
	return records[len(records)-1], nil
}

// update changes a record, unless change fails. No other is changed meanwhile.
func (s *Store) update(id ID, change func(*Record) error) (r Record, err error) {
	err = s.exclusively(func() error {
		if r, err = s.Get(id); err != nil {
			return err
		}
		if err := change(&r); err != nil {
			return err
		}
		r.Updated = time.Now()
		return s.planDir(r.ID).writeRecord(r)
	})
	return r, err
}

func (pd planDir) writeRecord(r Record) error {
	return writeStored(pd.record(), r.mapStrings(statefile.Escape))
}

func (pd planDir) readRecord() (Record, error) {
	r, err := readStored[Record](pd.record())
	if err == nil && string(r.ID) != filepath.Base(string(pd)) {
		err = fmt.Errorf("%s is damaged: it is not this plan's record", pd.record())
	}
	return r.mapStrings(statefile.Unescape), err
}

func (pd planDir) writeBase(base plan.Base) error {
	return writeStored(pd.base(), mapPaths(base, statefile.Escape))
}

func (pd planDir) readBase() (plan.Base, error) {
	base, err := readStored[plan.Base](pd.base())
	return mapPaths(base, statefile.Unescape), err
}

// readPlan returns the plan only if it still has the content that r describes.
func (pd planDir) readPlan(r Record) (*plan.Plan, error) {
	raw, err := os.ReadFile(pd.plan())
	if err != nil {
		return nil, err
	}
	if digestOf(raw) != r.Digest {
		return nil, hint.With(fmt.Errorf("plan %s has been changed since it was submitted", r.ID),
			"approval holds for the content as it was; submit the changed plan as a new one")
	}
	return plan.Parse(raw)
}

func digestOf(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}
