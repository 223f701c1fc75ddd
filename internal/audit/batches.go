package audit

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"sbx/internal/hint"
	"sbx/internal/statefile"
)

// A BatchID is a batch's short name, such as "m2x7". Last stands for the batch
// that started last.
type BatchID string

// A Batch is one use of `sbx fork`.
type Batch struct {
	ID               BatchID // StartBatch picks it
	Repo, GitDir     string  // where the results go: a work tree, or the kept clone of URL
	URL              string
	Base, BaseBranch string // the commit that every fork starts from, and the branch it was read from
	Check            string
	Dir              string    // its directory; not stored, since it follows from the ID
	Started          time.Time // now, if zero
	Alive            bool      // whether its sbx is still running it
	Forks            []Fork    // by number
}

// StartBatch records the start of a batch, with the forks that b has. The batch
// counts as alive until end is called, or until its process dies.
func (db *DB) StartBatch(b Batch) (id BatchID, end func(), err error) {
	if b.Started.IsZero() {
		b.Started = time.Now()
	}
	forks := b.Forks
	b.Forks = nil

	live := false
	err = db.write(func(tx *sql.Tx) (err error) {
		for attempt, added := 0, false; !added; attempt++ {
			b.ID = BatchID(statefile.NewID(4 + attempt/3))
			if added, err = addBatch(tx, b); err != nil {
				return err
			}
		}
		for _, f := range forks {
			if err := saveFork(tx, b.ID, f); err != nil {
				return err
			}
		}
		if err = db.leases.acquire(db.path, batchByte(b.ID)); err == nil { // before anybody can see the row
			live, db.batches[b.ID] = true, b
		}
		return err
	})
	end = func() {
		db.mu.Lock()
		defer db.mu.Unlock()
		if live {
			live = false
			db.leases.release(batchByte(b.ID))
			delete(db.batches, b.ID)
		}
	}
	if err != nil {
		end()
		return "", nil, err
	}
	return b.ID, end, nil
}

// addBatch reports false if b's ID is taken.
func addBatch(tx *sql.Tx, b Batch) (bool, error) {
	return changesRows(tx, `INSERT INTO batches (public_id, repo, git_dir, url, base, base_branch, check_command, started)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING`,
		b.ID, b.Repo, b.GitDir, b.URL, b.Base, b.BaseBranch, b.Check, b.Started.UnixMilli())
}

// Batch returns one batch with its forks.
func (db *DB) Batch(id BatchID) (Batch, error) {
	found, err := db.readBatches(`public_id = lower(?1) OR ?1 = ?2 AND id = (SELECT max(id) FROM batches)`, id, Last)
	switch {
	case err != nil:
		return Batch{}, err
	case len(found) > 0:
		return found[0], nil
	case id == Last:
		return Batch{}, ErrNoBatch
	}
	return Batch{}, hint.With(fmt.Errorf("%w %q", ErrUnknownBatch, id), "`sbx fork list` lists them")
}

// ErrUnknownBatch is the error of an ID that names no batch.
var ErrUnknownBatch = errors.New("there is no batch")

// ErrNoBatch is the error of asking for the last batch before the first.
var ErrNoBatch = hint.With(errors.New("nothing has been forked yet"), "start with `sbx fork REPO --prompt TEXT`")

// Batches returns every batch with its forks, oldest first.
func (db *DB) Batches() ([]Batch, error) { return db.readBatches(`TRUE`) }

// BatchesBefore returns up to limit batches with their forks, newest first. They are
// older than the one called before, unless that is "".
func (db *DB) BatchesBefore(before BatchID, limit int) ([]Batch, error) {
	batches, err := db.readBatches(`id IN (SELECT id FROM batches WHERE ?1 = '' OR id < (SELECT id FROM batches WHERE public_id = ?1)
		ORDER BY id DESC LIMIT ?2)`, before, limit)
	slices.Reverse(batches)
	return batches, err
}

// LiveBatches returns the batches whose sbx still has forks to run, oldest first.
func (db *DB) LiveBatches() ([]Batch, error) {
	batches, err := db.readBatches(`public_id IN (SELECT batch FROM forks WHERE status IN (?, ?))`, ForkWaiting, ForkRunning)
	return slices.DeleteFunc(batches, func(b Batch) bool { return !b.Alive }), err
}

func (db *DB) readBatches(condition string, args ...any) ([]Batch, error) {
	batches, err := collect(db.sql, scanBatch, `SELECT public_id, repo, git_dir, url, base, base_branch, check_command, started
		FROM batches WHERE `+condition+` ORDER BY id`, args...)
	if err != nil {
		return nil, err
	}
	for i := range batches {
		b := &batches[i]
		// The probe comes first: once a batch is dead, its rows are final.
		b.Alive = isAlive(db.path, batchByte(b.ID))
		if b.Forks, err = readForks(db.sql, b.ID); err != nil {
			return nil, err
		}
		for j, f := range b.Forks {
			if !b.Alive && !f.Status.Ended() {
				b.Forks[j].Status = ForkInterrupted
			}
		}
	}
	return batches, nil
}

func scanBatch(rows *sql.Rows) (b Batch, err error) {
	var started int64
	err = rows.Scan(&b.ID, &b.Repo, &b.GitDir, &b.URL, &b.Base, &b.BaseBranch, &b.Check, &started)
	b.Started = time.UnixMilli(started)
	return b, err
}
