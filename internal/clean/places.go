package clean

import (
	"context"
	"errors"
	"fmt"
	"os"

	"sbx/internal/backend/remote"
	"sbx/internal/config"
	"sbx/internal/job"
)

// places finds what killed runs have left on the far side of --on. Only a user
// who has asked has them reached, since that may take a password.
func (c *Cleaner) places() (items []*Item, err error) {
	if !c.Asked {
		return nil, nil
	}
	left, err := remote.Left(c.Paths)
	j := job.Job{Settings: config.Settings{Paths: c.Paths, Config: c.Config}, Environ: os.Environ(), Notice: c.Notice}
	for _, record := range left {
		item := &Item{Kind: Places, Project: string(record.Project)}
		items = append(items, item)
		item.free = func(ctx context.Context) error {
			return j.WithFetch(ctx, record, func(f *remote.Fetch, hasWork bool) error {
				if hasWork && f.Run == "" { // a script of sbx's own, which can run again
					return f.Discard()
				}
				return nil
			})
		}
		if !record.Undelivered || record.Run == "" {
			continue
		}
		// Only the far side knows whether the command has changed anything.
		item.Needed = fmt.Sprintf("waits on %s for `sbx fetch %s`", record.Place, record.Run)
		c.afterwards = append(c.afterwards, func(ctx context.Context) error {
			if err := item.free(ctx); err != nil && !errors.Is(err, remote.ErrBusy) {
				c.Notice(fmt.Sprintf("cannot look for the work of run %s: %v", record.Run, err))
			} else if !record.Undelivered {
				item.Needed, item.Due = "", true
			}
			return nil
		})
	}
	return items, err
}
