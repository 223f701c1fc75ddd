package snapshot

import (
	"encoding/json"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"sbx/internal/statefile"
)

// A Record ties a run to the trees from before and after it. It is stored as JSON.
type Record struct {
	Version int       `json:"version"`
	Run     string    `json:"run"` // its ID in the log
	Project string    `json:"project"`
	Began   time.Time `json:"began"`
	Ended   time.Time `json:"ended,omitzero"` // for a killed run, when it was last alive
	Killed  bool      `json:"killed"`         // so After was taken later, and may hold later work

	Before Sum `json:"before"`
	After  Sum `json:"after,omitzero"` // zero until the run is finished

	// Unheld is the tree as the command left it, before any change was held.
	Unheld Sum `json:"unheld,omitzero"`
	// Baseline is Before of a run that was going on when this one began, and
	// whose changes to protected paths may therefore be in this one's Before.
	Baseline Sum `json:"baseline,omitzero"`

	Changed bool     `json:"changed"` // it changed more than times
	HeldIn  []string `json:"held_in"` // the plans with its changes to protected paths

	Limit     int64    `json:"limit"`
	Fixed     []string `json:"fixed"`     // as in Request
	Protected []string `json:"protected"` // beyond those that their names protect
	Exempt    []string `json:"exempt"`    // from protection
	Copied    []string `json:"copied"`    // the directories of which the command had private copies
	Direct    []string `json:"direct"`    // those in Copied that were the real ones all the same
	Outside   []string `json:"outside"`   // the other directories that the command could write
	Home      string   `json:"home"`      // where the command found the private home
	HomeDir   string   `json:"home_dir"`  // where that is on the host

	// Dir is the record's directory.
	Dir string `json:"-"`
}

// Finished reports whether the record has its After.
func (r Record) Finished() bool { return !r.After.IsZero() }

// IsLive reports whether the sbx that made the record is still at work.
func (r Record) IsLive() bool {
	if r.Finished() {
		return false
	}
	held, _ := statefile.Lease(r.Dir).Held() // in doubt, it counts as held
	return held
}

// End returns Ended, and for an unfinished run the last time that it was alive.
func (r Record) End() time.Time {
	switch {
	case !r.Ended.IsZero():
		return r.Ended
	case r.IsLive():
		return time.Now()
	}
	last, _ := lastAlive(r.Dir, r.Began)
	return last
}

type storedRecord Record

// MarshalJSON keeps the bytes of paths that are not UTF-8.
func (r Record) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedRecord(r.mapPaths(statefile.Escape)))
}

// UnmarshalJSON is the reverse of MarshalJSON.
func (r *Record) UnmarshalJSON(data []byte) error {
	err := json.Unmarshal(data, (*storedRecord)(r))
	*r = r.mapPaths(statefile.Unescape)
	return err
}

func (r Record) mapPaths(convert func(string) string) Record {
	for _, path := range []*string{&r.Project, &r.Home, &r.HomeDir} {
		*path = convert(*path)
	}
	for _, paths := range []*[]string{&r.Fixed, &r.Protected, &r.Exempt, &r.Copied, &r.Direct, &r.Outside} {
		*paths = slices.Clone(*paths)
		for i, path := range *paths {
			(*paths)[i] = convert(path)
		}
	}
	return r
}

const recordFile = "record.json"

func (s *Store) records(state string) statefile.Dir[Record] {
	return statefile.Dir[Record]{Path: filepath.Join(s.dir, state), Version: formatVersion, Name: recordFile}
}

func (s *Store) running() statefile.Dir[Record] { return s.records("running") }
func (s *Store) ended() statefile.Dir[Record]   { return s.records("ended") }

// Records returns the store's records, oldest first. With an error come all that
// could be read.
func (s *Store) Records() ([]Record, error) {
	// In this order, a run that ends meanwhile is not missed.
	running, runningErr := readRecords(s.running())
	ended, endedErr := readRecords(s.ended())
	running = slices.DeleteFunc(running, func(r Record) bool {
		return slices.ContainsFunc(ended, func(e Record) bool { return filepath.Base(e.Dir) == filepath.Base(r.Dir) })
	})
	return sortRecords(append(ended, running...)), errors.Join(runningErr, endedErr)
}

// Unfinished returns the records of the runs that are going on or were killed, oldest first.
func (s *Store) Unfinished() ([]Record, error) {
	records, err := readRecords(s.running())
	return sortRecords(records), err
}

func sortRecords(records []Record) []Record {
	slices.SortFunc(records, func(a, b Record) int { return a.Began.Compare(b.Began) })
	return records
}

func readRecords(dir statefile.Dir[Record]) (records []Record, err error) {
	ids, err := dir.List()
	for _, id := range ids {
		r, getErr := dir.Get(id)
		if r.Dir = filepath.Join(dir.Path, id); getErr == nil {
			records = append(records, r)
		} else if !errors.Is(getErr, fs.ErrNotExist) { // its run is just beginning or ending
			err = errors.Join(err, getErr)
		}
	}
	return records, err
}
