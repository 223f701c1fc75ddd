package audit

import (
	"context"
	"maps"
	"slices"
	"time"
)

const (
	pollInterval = 100 * time.Millisecond

	// holdTime is how long an open entry is held back. A request is logged
	// before its name is looked up, so the address guard may still refuse it.
	holdTime = time.Second
)

// Follow is Read that goes on with new entries until ctx ends.
//
// Each request is shown once: at its end, or as open after a second. If its
// verdict changes even later, it is shown again. A counted row is shown each
// time that it grows, with the growth as its Count.
func (db *DB) Follow(ctx context.Context, filter Filter, show func([]Entry) error) error {
	f, err := db.newFollower(filter, show)
	if err != nil {
		return err
	}
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		if err := f.poll(time.Now()); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

type follower struct {
	*cursor
	show    func([]Entry) error
	watched map[int64]*watched // entries that can still change
}

type watched struct {
	Entry           // as last read
	since time.Time // its time, unless that is in the future
	shown Entry     // zero while it is held back
}

func (db *DB) newFollower(filter Filter, show func([]Entry) error) (*follower, error) {
	c, err := db.newCursor(filter)
	return &follower{c, show, map[int64]*watched{}}, err
}

func (f *follower) poll(now time.Time) error {
	if err := f.db.checkFiles(); err != nil {
		return err
	}
	if err := f.revisit(now); err != nil {
		return err
	}
	return f.advance(func(page []Entry) error {
		var updates []Entry
		for _, e := range page {
			w := &watched{Entry: e, since: e.Time}
			if now.Before(e.Time) {
				w.since = now
			}
			updates = f.appendUpdate(updates, w, now)
		}
		return showAny(updates, f.show)
	})
}

// revisit shows what has become of the watched entries.
func (f *follower) revisit(now time.Time) error {
	if len(f.watched) == 0 {
		return nil
	}
	ids := slices.Sorted(maps.Keys(f.watched))
	ended, err := f.db.entries(`r.id IN (SELECT value FROM json_each(?)) AND duration IS NOT NULL`, jsonArray(ids))
	if err != nil {
		return err
	}
	for _, e := range ended {
		f.watched[e.id].Entry = e
	}
	var updates []Entry
	for _, id := range ids {
		updates = f.appendUpdate(updates, f.watched[id], now)
	}
	return showAny(updates, f.show)
}

// appendUpdate adds w if it is to be shown now, and keeps watching it if it can still change.
func (f *follower) appendUpdate(updates []Entry, w *watched, now time.Time) []Entry {
	age := now.Sub(w.since)
	if w.Open || w.collapsed && age < 2*collapseWindow {
		f.watched[w.id] = w
	} else {
		delete(f.watched, w.id)
	}

	e := w.Entry
	switch {
	case e.Open && age < holdTime, f.filter.skipsVerdict(e):
		return updates
	case e.Verdict != w.shown.Verdict:
	case e.Count > w.shown.Count:
		e.Count -= w.shown.Count
	default:
		return updates
	}
	w.shown = w.Entry
	return append(updates, e)
}
