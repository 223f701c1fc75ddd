package flow

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/internal/hint"
)

var errUndelivered = errors.New("its work is not delivered")

// Clean removes the files of one flow, or with an empty id of all that are done
// or rejected. With force it also drops work that was not delivered. A running
// flow always stays.
func Clean(paths config.Paths, id ID, force bool) (removed []ID, err error) {
	st := storeAt(paths)
	if id == "" {
		return st.cleanAll(force)
	}
	if id, err = st.find(id); err != nil {
		return nil, err
	}
	if err := st.clean(id, force); err != nil {
		return nil, err
	}
	return []ID{id}, nil
}

func (st store) cleanAll(force bool) (removed []ID, errs error) {
	ids, errs := st.files.List()
	for _, id := range ids {
		if err := st.clean(ID(id), force); err == nil {
			removed = append(removed, ID(id))
		} else if !errors.Is(err, ErrRunning) && !errors.Is(err, errUndelivered) {
			errs = errors.Join(errs, err)
		}
	}
	return removed, errs
}

func (st store) clean(id ID, force bool) error {
	lease, err := st.lock(id)
	if err != nil {
		return err
	}
	defer lease.Unlock()
	switch s, err := st.load(id, false); {
	case force:
	case errors.Is(err, fs.ErrNotExist): // the remains of a killed start or clean
	case err != nil:
		return err
	case s.State != Done && s.State != Rejected:
		return hint.With(fmt.Errorf("flow %s stays: its state is %q, and %w", s.ID, s.State, errUndelivered),
			fmt.Sprintf("`sbx flow resume %s` goes on; --force drops the work", s.ID))
	case s.Delivery.Kept != "":
		return hint.With(fmt.Errorf("flow %s stays: some of its work could not be delivered, and is only in %s", s.ID, s.Delivery.Kept),
			"copy out what you need; --force drops the rest")
	}
	return remove(st.dir(id))
}

// remove deletes the state first, so that half a flow is never resumed.
func remove(dir string) error {
	if err := os.RemoveAll(filepath.Join(dir, stateFile)); err != nil {
		return err
	}
	return fstree.Remove(dir)
}
