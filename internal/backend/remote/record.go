package remote

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/audit"
	"sbx/internal/backend/wire"
	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/statefile"
	"sbx/launcher"
)

// A Job is what a later sbx has to know of a run, to fetch its work. It is stored.
type Job struct {
	Run     audit.RunID `json:"run"`
	Place   string      `json:"place"` // as --on has it
	Project wire.Name   `json:"project"`
	Role    audit.Role  `json:"role,omitempty"`
	Parent  string      `json:"parent,omitempty"`
	// Secrets names the variables that the place's program must not get.
	Secrets []string `json:"secrets,omitempty"`
	// These are of its profile, and say how its work reaches the project.
	Stage      config.Staging `json:"stage,omitempty"`
	Inbox      bool           `json:"inbox,omitempty"`
	NoSnapshot bool           `json:"no_snapshot,omitempty"`
	Write      []wire.Name    `json:"write,omitempty"`
}

// A Record says that a run may have left something at its place. It exists from before that is
// made until it is removed, and whoever works on it holds its lease.
type Record struct {
	Version int    `json:"version"`
	Name    string `json:"name"`
	Where   string `json:"where,omitempty"` // as Place.Where had it
	Job
	Undelivered bool          `json:"undelivered"` // the command may have run, and its changes have not come back
	Mounts      []storedMount `json:"mounts,omitempty"`

	dir   string
	lease *statefile.Handle
}

type storedMount struct {
	Path     wire.Name `json:"path"`
	Source   wire.Name `json:"source,omitempty"` // of a writable one; any other is closed
	Anchored bool      `json:"anchored,omitempty"`
}

const recordVersion = 1

func records(paths config.Paths) statefile.Dir[Record] {
	return statefile.Dir[Record]{Path: filepath.Join(paths.State, "places", "runs"), Version: recordVersion, Name: "record.json"}
}

func newRecord(paths config.Paths, j Job, where string) (_ *Record, err error) {
	name := strings.ToLower(fmt.Sprintf("sbx-%s-%s", cmp.Or(j.Run, "helper"), rand.Text()[:6]))
	r := &Record{Version: recordVersion, Name: name, Where: where, Job: j, dir: filepath.Dir(records(paths).File(name))}
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return nil, err
	}
	if r.lease, err = statefile.Lease(r.dir).Acquire(); err == nil {
		err = r.save()
	}
	if err != nil {
		r.remove()
		r.Close()
		return nil, fmt.Errorf("cannot record the run's place: %w", err)
	}
	return r, nil
}

func (r *Record) save() error { return statefile.WriteJSON(filepath.Join(r.dir, "record.json"), r) }

func (r *Record) remove() { _ = fstree.Remove(r.dir) } // or `sbx clean` does

// Forget drops the record of a place that cannot be reached any more.
func (r *Record) Forget() { r.remove() }

// Close gives up the lease.
func (r *Record) Close() { r.lease.Unlock() }

func (r *Record) setMounts(placed []launcher.Placed) {
	for _, p := range placed {
		m := storedMount{Path: wire.Name(p.Path), Anchored: p.Anchor != ""}
		if p.Kind == launcher.Writable {
			m.Source = wire.Name(p.Source)
		}
		if p.Kind != launcher.Link {
			r.Mounts = append(r.Mounts, m)
		}
	}
}

// placed returns as much of the mounts as decides where a change may go.
func (r *Record) placed() (placed []launcher.Placed) {
	for _, m := range r.Mounts {
		p := launcher.Placed{Mount: launcher.Mount{Kind: launcher.Protected, Path: string(m.Path), Source: string(m.Source)}}
		if m.Source != "" {
			p.Kind = launcher.Writable
		}
		if m.Anchored {
			p.Anchor = "/"
		}
		placed = append(placed, p)
	}
	return placed
}

// Left returns the records of the runs that have ended.
func Left(paths config.Paths) (left []*Record, errs error) {
	dir := records(paths)
	entries, _ := os.ReadDir(dir.Path) // most users have none
	for _, entry := range entries {
		at := filepath.Dir(dir.File(entry.Name()))
		if live, _ := statefile.Lease(at).Held(); live {
			continue
		}
		switch r, err := statefile.ReadJSON[Record](dir.File(entry.Name()), recordVersion); {
		case err == nil:
			r.dir, left = at, append(left, &r)
		case !errors.Is(err, fs.ErrNotExist):
			errs = errors.Join(errs, err)
		}
	}
	return left, errs
}

// CheckDelivered fails if work waits at the place of a run that is meant.
func CheckDelivered(paths config.Paths, isMeant func(*Record) bool) error {
	left, _ := Left(paths)
	for _, r := range left {
		if r.Undelivered && r.Run != "" && isMeant(r) {
			return newUndeliveredError(r, errors.New("the stream has broken"))
		}
	}
	return nil
}

// Writes reports whether the run could write something in dir.
func (r *Record) Writes(dir string) bool {
	return slices.ContainsFunc(r.Mounts, func(m storedMount) bool { return fstree.Within(string(m.Source), config.RealPath(dir)) })
}

// An UndeliveredError says that a run's work is still at its place.
type UndeliveredError struct{ Err error }

func (e *UndeliveredError) Error() string { return e.Err.Error() }
func (e *UndeliveredError) Unwrap() error { return e.Err }

func newUndeliveredError(r *Record, cause error) error {
	err := &UndeliveredError{fmt.Errorf("%s: %w; the command's work is kept there", r.Place, cmp.Or(cause, wire.ErrProtocol))}
	return hint.With(err, "to bring it back: sbx fetch "+string(r.Run))
}
