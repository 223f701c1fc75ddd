package snapshot

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fstree"
	"sbx/internal/statefile"
)

// A Usage is a record, with the bytes that no newer one needs.
type Usage struct {
	Record
	Size int64
}

// Usage returns the records, newest first.
func (s *Store) Usage() ([]Usage, error) {
	records, err := s.readableRecords()
	if err != nil {
		return nil, err
	}
	return (&marker{s, map[Sum]bool{}}).markAll(records)
}

// readableRecords leaves out an ended record that is damaged, and so of no use. Any
// other that cannot be read may still need its objects.
func (s *Store) readableRecords() ([]Record, error) {
	running, err := readRecords(s.running())
	if err != nil {
		return nil, err
	}
	ids, err := s.ended().List()
	for _, id := range ids {
		r, err := s.ended().Get(id)
		if r.Dir = filepath.Join(s.ended().Path, id); err == nil {
			running = append(running, r)
		} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, statefile.ErrDamaged) {
			return nil, err
		}
	}
	return sortRecords(running), err
}

// A marker collects the objects that records need.
type marker struct {
	store  *Store
	marked map[Sum]bool // true for a listing whose entries are marked too
}

func (m *marker) markAll(records []Record) (usage []Usage, err error) {
	for _, r := range slices.Backward(records) {
		u := Usage{Record: r, Size: 2 * onDisk(1)}
		for _, tree := range []Sum{r.After, r.Before, r.Unheld, r.Baseline} {
			size, err := m.mark(tree)
			if err != nil {
				return nil, err
			}
			u.Size += size
		}
		usage = append(usage, u)
	}
	return usage, nil
}

// mark returns the size of what was not marked yet in a listing.
func (m *marker) mark(listing Sum) (size int64, err error) {
	if listing.IsZero() || m.marked[listing] {
		return 0, nil
	}
	m.marked[listing] = true
	entries, err := m.store.readListing(listing)
	if errors.Is(err, ErrDamaged) { // nothing can name what was in it
		return 0, nil
	}
	size = onDisk(int64(len(entries)) * 100)
	for i := 0; i < len(entries) && err == nil; i++ {
		e := &entries[i]
		if _, seen := m.marked[e.Sum]; e.IsFile() && e.IsSaved() && !seen {
			m.marked[e.Sum], size = false, size+onDisk(e.Size)
		} else if e.IsDir() {
			var inner int64
			inner, err = m.mark(e.Sum)
			size += inner
		}
	}
	return size, err
}

// Prune removes those finished records that drop picks, and every object that no other
// needs. It returns statefile.ErrLocked if the store is in use.
func (s *Store) Prune(drop func(Record) bool) error {
	lock, err := statefile.TryLock(s.dir, statefile.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Unlock()
	records, err := s.readableRecords()
	if err != nil {
		return err
	}
	records = slices.DeleteFunc(records, func(r Record) bool { return r.Finished() && drop(r) })
	m := &marker{s, map[Sum]bool{}}
	if _, err := m.markAll(records); err != nil {
		return err
	}
	if len(records) > 0 {
		l, _ := statefile.ReadJSON[latest](s.latestFile(), formatVersion) // if it cannot be read, it is not used
		_, err = m.mark(l.Tree)
	} else {
		err = fstree.Remove(s.latestFile()) // nothing may name an object by the time that it goes
	}
	if err != nil {
		return err
	}
	isKept := func(dir string) bool {
		return slices.ContainsFunc(records, func(r Record) bool { return r.Dir == dir })
	}
	if err := errors.Join(removeExcept(s.ended().Path, isKept), removeExcept(s.running().Path, isKept)); err != nil {
		return err
	}
	if len(records) == 0 {
		return fstree.Remove(s.dir)
	}
	return m.sweep()
}

// sweep removes the objects that are not marked, and what killed processes have left.
func (m *marker) sweep() error {
	err := removeExcept(m.store.dir, func(path string) bool { return !strings.HasPrefix(filepath.Base(path), tempPrefix) })
	var inner error
	outer := removeExcept(m.store.objects(), func(dir string) bool {
		if len(filepath.Base(dir)) != 2 {
			return false
		}
		inner = errors.Join(inner, removeExcept(dir, func(path string) bool {
			var sum Sum
			err := sum.UnmarshalText([]byte(strings.TrimSuffix(filepath.Base(path), ".damaged")))
			_, marked := m.marked[sum]
			return err == nil && marked
		}))
		return true
	})
	return errors.Join(err, inner, outer)
}

// removeExcept removes the entries of dir that keep does not pick.
func removeExcept(dir string, keep func(path string) bool) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); !keep(path) {
			err = errors.Join(err, fstree.Remove(path))
		}
	}
	return err
}
