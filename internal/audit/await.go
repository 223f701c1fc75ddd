package audit

import (
	"context"
	"errors"
	"time"
)

// Await is [OpenExisting], but waits for the log to be made. It returns [ErrNoLog]
// if ctx ends first.
func Await(ctx context.Context, path string) (*DB, error) {
	for {
		db, err := OpenExisting(path)
		if !errors.Is(err, ErrNoLog) {
			return db, err
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(200 * time.Millisecond):
		}
	}
}
