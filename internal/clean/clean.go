// Package clean lists what sbx keeps on the disk, and frees what is no longer needed.
// Start at [Cleaner.Survey] and [Cleaner.Free].
//
// Each kind's own package does the removing, under its own locks, and checks again
// that nothing waits for a person or is the only copy of somebody's work.
package clean

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"sbx/internal/config"
)

// A Kind is a sort of thing that sbx keeps.
type Kind string

// The kinds.
const (
	Snapshots Kind = "snapshots"
	Output    Kind = "output"
	Plans     Kind = "plans"
	Forks     Kind = "forks"
	Flows     Kind = "flows"
	Homes     Kind = "homes"
	LeftOut   Kind = "left-out"
	Clones    Kind = "clones"
	Places    Kind = "places"
)

// An Item is one thing that sbx keeps, such as a run's snapshots or a plan's backups.
type Item struct {
	Kind    Kind
	Project string // "" if it is unknown
	Size    int64
	Needed  string // why it must stay, if it must
	Due     bool   // it is to be freed

	dir    string // to measure, if Size is not known
	ended  time.Time
	keep   time.Duration // for how long after that
	spared bool          // it goes by age, but not to make room
	free   func(context.Context) error
}

// A Cleaner applies the settings of [keep].
type Cleaner struct {
	Paths  config.Paths
	Config *config.Config

	// OlderThan, if set, replaces every age in the settings.
	OlderThan *time.Duration

	// Asked says that the user wants to see all that is kept, and that the homes of
	// deleted projects need not wait.
	Asked bool

	Notice func(string)

	afterwards []func(context.Context) error // what Free does once the items are gone
	closers    []func() error
}

// Survey returns all items, and changes nothing. With an error come those that could
// be found. Close must follow.
func (c *Cleaner) Survey() (items []*Item, err error) {
	for _, find := range []func() ([]*Item, error){c.snapshots, c.outputs, c.plans, c.forks, c.flows, c.homes, c.places, c.others} {
		found, findErr := find()
		items, err = append(items, found...), errors.Join(err, findErr)
	}
	for _, item := range items {
		if item.dir != "" && (c.Asked || item.Needed == "") {
			var newest time.Time
			if item.Size, newest = measure(item.dir); item.ended.IsZero() {
				item.ended = newest
			}
		}
	}
	c.markDue(items, time.Now())
	return items, err
}

// markDue takes what is too old, and then what does not fit beside the newer items that stay.
func (c *Cleaner) markDue(items []*Item, now time.Time) {
	var size int64
	// A snapshot's files are freed only with the project's older snapshots, which share them.
	cutOff := map[string]bool{}
	for _, item := range slices.SortedStableFunc(slices.Values(items), func(a, b *Item) int { return b.ended.Compare(a.ended) }) {
		if c.OlderThan != nil {
			item.keep = *c.OlderThan
		}
		if item.Needed != "" {
			continue
		}
		if item.Due = now.Sub(item.ended) >= item.keep; item.Due || item.spared {
			continue
		}
		if item.Due = size+item.Size > c.Config.Keep.MaxSize || item.Kind == Snapshots && cutOff[item.Project]; !item.Due {
			size += item.Size
		} else if item.Kind == Snapshots {
			cutOff[item.Project] = true
		}
	}
}

// Free removes the items that are due. One that has to stay after all is no longer Due.
func (c *Cleaner) Free(ctx context.Context, items []*Item) (errs error) {
	for _, item := range items {
		if !item.Due {
			continue
		}
		err := ctx.Err()
		if err == nil {
			err = item.free(ctx)
		}
		if item.Due = err == nil; errors.Is(err, errInUse) {
			item.Needed = errInUse.Error()
		} else if err != nil && ctx.Err() == nil {
			errs = errors.Join(errs, fmt.Errorf("cannot free %s of %s: %w", item.Kind, item.Project, err))
		}
	}
	for i := 0; i < len(c.afterwards) && ctx.Err() == nil; i++ {
		errs = errors.Join(errs, c.afterwards[i](ctx))
	}
	return errors.Join(errs, ctx.Err())
}

var errInUse = errors.New("in use")

// Close releases what Survey has opened.
func (c *Cleaner) Close() (err error) {
	for _, closeOne := range c.closers {
		err = errors.Join(err, closeOne())
	}
	return err
}

// measure returns what the readable part of dir takes, and its newest modification time.
func measure(dir string) (size int64, newest time.Time) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, _ error) error {
		if entry == nil {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			if stat, ok := info.Sys().(*syscall.Stat_t); ok {
				size += stat.Blocks * 512
			}
			if changed := info.ModTime(); changed.After(newest) && time.Until(changed) < time.Minute {
				newest = changed
			}
		}
		return nil
	})
	return size, newest
}
