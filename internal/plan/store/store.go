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
	"strconv"
	"strings"
	"time"

	"sbx/internal/hint"
	"sbx/internal/plan"
	"sbx/internal/statefile"
)

const (
	formatVersion = 1

	idLetters = "23456789abcdefghjkmnpqrstuvwxyz"
	idLength  = 6
)

// A folder holds one plan.
type folder string

func (d *Store) folder(id ID) folder { return folder(filepath.Join(d.dir, string(id))) }

func (f folder) record() string { return filepath.Join(string(f), "record.json") }
func (f folder) plan() string   { return filepath.Join(string(f), "plan.json") }
func (f folder) base() string   { return filepath.Join(string(f), "base.json") }
func (f folder) blobs() string  { return filepath.Join(string(f), "blobs") }
func (f folder) work() string   { return filepath.Join(string(f), "work") }

func (id ID) valid() bool { return len(id) == idLength && strings.Trim(string(id), idLetters) == "" }

// List returns every plan, oldest first.
func (d *Store) List() ([]Record, error) { return list(d.dir) }

func list(dir string) ([]Record, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var records []Record
	for _, e := range entries {
		if id := ID(e.Name()); id.valid() {
			r, err := folder(filepath.Join(dir, e.Name())).readRecord()
			if err != nil {
				r = Record{ID: id, State: Unreadable, Reason: err.Error()}
			}
			records = append(records, r)
		}
	}
	slices.SortStableFunc(records, func(a, b Record) int { return cmp.Compare(a.Number, b.Number) })
	return records, nil
}

// ErrNoPlan is the error for an ID that no plan has.
var ErrNoPlan = errors.New("there is no plan")

// Get returns one plan's record.
func (d *Store) Get(id ID) (Record, error) {
	if id == Last {
		records, err := d.List()
		if err != nil {
			return Record{}, err
		}
		return newestOf(records)
	}
	if _, err := os.Stat(string(d.folder(id))); !id.valid() || errors.Is(err, os.ErrNotExist) {
		return Record{}, hint.With(fmt.Errorf("%w %q", ErrNoPlan, id), "`sbx plan list` lists them")
	}
	return d.folder(id).readRecord()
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
func (d *Store) update(id ID, change func(*Record) error) (r Record, err error) {
	err = d.exclusively(func() error {
		if r, err = d.Get(id); err != nil {
			return err
		}
		if err := change(&r); err != nil {
			return err
		}
		r.Updated = time.Now()
		return d.folder(r.ID).writeRecord(r)
	})
	return r, err
}

func (f folder) writeRecord(r Record) error { return writeStored(f.record(), r.respelled(escape)) }

func (f folder) readRecord() (Record, error) {
	r, err := readStored[Record](f.record())
	if err == nil && string(r.ID) != filepath.Base(string(f)) {
		err = fmt.Errorf("%s is damaged: it is not this plan's record", f.record())
	}
	return r.respelled(unescape), err
}

func (f folder) writeBase(base plan.Base) error {
	return writeStored(f.base(), respelledBase(base, escape))
}

func (f folder) readBase() (plan.Base, error) {
	base, err := readStored[plan.Base](f.base())
	return respelledBase(base, unescape), err
}

// readPlan returns the plan only if it still has the content that r describes.
func (f folder) readPlan(r Record) (*plan.Plan, error) {
	raw, err := os.ReadFile(f.plan())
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

// stored is the form of every JSON file of the store but plan.json.
type stored[T any] struct {
	Version int `json:"version"`
	Data    T   `json:"data"`
}

func writeStored[T any](file string, data T) error {
	record := stored[T]{formatVersion, data}
	err := statefile.WriteJSON(file, record)
	if isFull(err) && overwrite(file, record) == nil {
		return nil
	}
	return err
}

func readStored[T any](file string) (T, error) {
	record, err := statefile.ReadJSON[stored[T]](file, formatVersion)
	if _, newer := errors.AsType[*statefile.NewerError](err); newer {
		err = hint.With(err, "upgrade sbx")
	}
	return record.Data, err
}

// escape spells s as Go does, since JSON would lose bytes that are not UTF-8.
func escape(s string) string {
	quoted := strconv.Quote(s)
	return quoted[1 : len(quoted)-1]
}

func unescape(s string) string {
	if plain, err := strconv.Unquote(`"` + s + `"`); err == nil {
		return plain
	}
	return s
}

func (r Record) respelled(spell func(string) string) Record {
	for _, s := range []*string{&r.Root, &r.Description, &r.Reason, &r.LeftOutDir, &r.Origin.Root, &r.Origin.Key} {
		*s = spell(*s)
	}
	for _, paths := range []*[]string{&r.Origin.Hidden, &r.Origin.Protected} {
		*paths = slices.Clone(*paths)
		for i, s := range *paths {
			(*paths)[i] = spell(s)
		}
	}
	return r
}

func respelledBase(base plan.Base, spell func(string) string) plan.Base {
	spelled := make(plan.Base, len(base))
	for path, stamp := range base {
		spelled[spell(path)] = stamp
	}
	return spelled
}
