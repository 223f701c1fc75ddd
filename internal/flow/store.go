package flow

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/statefile"
)

var (
	// ErrRunning means that another process runs the flow.
	ErrRunning = errors.New("already running")

	// ErrUnknown is the error of an ID that names no flow.
	ErrUnknown = errors.New("there is no flow")

	// ErrNoFlow is the error of asking for the last flow before the first.
	ErrNoFlow = hint.With(errors.New("there are no flows"), "start one with `sbx flow run refactor GOAL`")
)

// Get returns one flow.
func Get(paths config.Paths, id ID) (Record, error) {
	st := storeAt(paths)
	id, err := st.find(id)
	if err != nil {
		return Record{}, err
	}
	return st.read(id)
}

// List returns the flows, newest first. If some cannot be read, it returns the
// others with the error.
func List(paths config.Paths) ([]Record, error) { return storeAt(paths).list(nil) }

// A Lister is for a program that lists the flows again and again. The zero one is ready.
type Lister struct{ cache statefile.Cache[listed] }

// List is the function List, but reads only the flows that may have changed.
func (l *Lister) List(paths config.Paths) ([]Record, error) { return storeAt(paths).list(&l.cache) }

// InProject returns the flows of the project that dir is in, newest first.
func InProject(paths config.Paths, dir string) ([]Record, error) {
	records, err := List(paths)
	return config.InProject(paths, dir, records, func(r Record) string {
		if r.overRepo { // it may have been started in a subdirectory
			return paths.WorkTreeAt(r.Target)
		}
		return config.RealPath(r.Target)
	}), err
}

// Due returns the flows to resume with no person present, oldest first: those
// that were interrupted or approved. A failed one is not due, since cron would pay
// for the same failure again and again. Errors are as in List.
func Due(paths config.Paths) ([]Record, error) {
	records, err := List(paths)
	slices.Reverse(records)
	return slices.DeleteFunc(records, func(r Record) bool { return r.State != Interrupted && !r.IsApproved() }), err
}

// A store has a directory for each flow. Whoever changes a flow holds the lease
// on its directory, and a reader holds a shared lock for a moment.
type store struct{ files statefile.Dir[state] }

func storeAt(paths config.Paths) store {
	return store{statefile.Dir[state]{Path: filepath.Join(paths.State, "flows"), Version: formatVersion, Name: stateFile}}
}

func (st store) dir(id ID) string { return filepath.Join(st.files.Path, string(id)) }

// create gives s an ID and a directory, and takes the lease.
func (st store) create(s *state) (*statefile.Handle, error) {
	id, err := st.files.New()
	if err != nil {
		return nil, err
	}
	s.ID, s.Dir = ID(id), st.dir(ID(id))
	return st.lock(s.ID)
}

// acquire takes a flow's lease, and loads it.
func (st store) acquire(id ID) (*state, *statefile.Handle, error) {
	id, err := st.find(id)
	if err != nil {
		return nil, nil, err
	}
	lease, err := st.lock(id)
	if err != nil {
		return nil, nil, err
	}
	s, err := st.load(id, false)
	if err != nil {
		lease.Unlock()
		return nil, nil, err
	}
	statefile.RemoveLeftovers(st.files.File(string(id)))
	return s, lease, nil
}

// update changes a flow that is not running, and returns it as it then is.
func (st store) update(id ID, change func(*state) error) (Record, error) {
	s, lease, err := st.acquire(id)
	if err != nil {
		return Record{}, err
	}
	defer lease.Unlock()
	if err := change(s); err != nil {
		return Record{}, err
	}
	err = s.save()
	return s.record(), err
}

func (st store) lock(id ID) (*statefile.Handle, error) {
	lease, err := statefile.Lease(st.dir(id)).Acquire()
	if errors.Is(err, statefile.ErrLocked) {
		return nil, hint.With(fmt.Errorf("flow %s is %w", id, ErrRunning),
			fmt.Sprintf("another sbx drives it, or asks at its gate; see `sbx flow show %s`", id))
	}
	return lease, err
}

// find returns the ID of a flow that exists, though it may be damaged.
func (st store) find(id ID) (ID, error) {
	if cmp.Or(id, Last) != Last {
		if _, err := st.files.Get(string(id)); errors.Is(err, fs.ErrNotExist) {
			return "", hint.With(fmt.Errorf("%w %q", ErrUnknown, id), "`sbx flow list` shows them")
		}
		return id, nil
	}
	switch records, err := st.list(nil); {
	case err != nil: // the unreadable one may be the last
		return "", err
	case len(records) == 0:
		return "", ErrNoFlow
	default:
		return records[0].ID, nil
	}
}

type listed struct {
	Record
	err error
}

func (st store) list(cache *statefile.Cache[listed]) (records []Record, err error) {
	files, err := st.files.List()
	for i, id := range files {
		files[i] = st.files.File(id)
	}
	for _, l := range cache.Each(files, func(file string) (listed, bool) {
		r, err := st.read(ID(filepath.Base(filepath.Dir(file))))
		return listed{r, err}, err == nil && r.State != Running && r.State != Interrupted // which the lease tells apart
	}) {
		if l.err == nil {
			records = append(records, l.Record)
		} else if !errors.Is(l.err, fs.ErrNotExist) { // it is being made or removed
			err = errors.Join(err, l.err)
		}
	}
	slices.SortFunc(records, func(a, b Record) int { return b.Created.Compare(a.Created) })
	return records, err
}

// read needs no lease. Its shared lock keeps a process from taking the flow
// between the test of whether one runs it and the reading of its state.
func (st store) read(id ID) (Record, error) {
	lock, err := statefile.TryLock(st.dir(id), statefile.Shared)
	running := errors.Is(err, statefile.ErrLocked)
	if err != nil && !running {
		return Record{}, err
	}
	defer lock.Unlock()
	s, err := st.load(id, running)
	if err != nil {
		return Record{}, err
	}
	return s.record(), nil
}

// load reads and checks a flow's state. One that is stored as running has been
// killed, unless it is running elsewhere.
func (st store) load(id ID, runningElsewhere bool) (*state, error) {
	s, err := st.files.Get(string(id))
	if newer, ok := errors.AsType[*statefile.NewerError](err); ok {
		return nil, hint.With(fmt.Errorf("flow %s is stored in format %d, and this sbx reads format %d", id, newer.Version, formatVersion),
			"use the newer sbx that started it")
	}
	if n := len(s.Spec.Stages); err == nil && (n == 0 || len(s.Stages) != n || len(s.Progress) != n || s.Current < 0 || s.Current > n) {
		err = fmt.Errorf("%s is %w: its stages do not add up", st.files.File(string(id)), statefile.ErrDamaged)
	}
	if errors.Is(err, statefile.ErrDamaged) {
		return nil, hint.With(err, fmt.Sprintf("`sbx flow clean --force %s` removes the flow", id))
	} else if err != nil {
		return nil, err
	}
	s.ID, s.Dir = id, st.dir(id)
	if s.State == Running && !runningElsewhere {
		s.setState(Interrupted, "its process was killed")
	}
	return &s, nil
}
