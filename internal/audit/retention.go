package audit

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"sbx/internal/hint"
	"sbx/internal/statefile"
	"sbx/internal/text/units"
)

// Retention limits the rows of single requests. A zero field sets no limit.
type Retention struct {
	Keep    time.Duration
	MaxSize int64 // of the whole file, in bytes
}

const (
	pruneLimit  = 1000 // rows deleted in one transaction
	vacuumLimit = 128  // pages given back in one transaction

	// minRows is how many of the newest rows the size limit leaves, so that there
	// is still a log to read if the totals alone fill the file.
	minRows = 1000

	// After a step, the file is left free for pauseFactor times as long. SQLite
	// keeps no queue of writers: they poll, ever more slowly.
	pauseFactor = 4
	minPause    = 2 * time.Millisecond
)

// StartPruning calls Maintain in the background, at once and then every hour,
// so that the log needs no cron job. It passes each error to warn. The returned
// function stops it, and waits for the step that is under way.
func (db *DB) StartPruning(r Retention, warn func(error)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for hourly := time.Tick(time.Hour); ; {
			if err := db.Maintain(ctx, r); err != nil {
				warn(err)
			}
			select {
			case <-ctx.Done():
				return
			case <-hourly:
			}
		}
	}()
	return func() {
		cancel()
		<-stopped
	}
}

// Maintain deletes the rows that r does not keep, once they are in the totals,
// and shrinks the file. It returns at once if nothing is due, or if another
// process is doing so. When ctx ends it stops without an error, though not before one step.
//
// Its error is meant for the user: it may say that the clock looks wrong.
func (db *DB) Maintain(ctx context.Context, r Retention) error {
	err := db.maintain(ctx, r, time.Now())
	if kindOf(err) == corrupt { // found by a query, where no request may ever look
		db.mu.Lock()
		defer db.mu.Unlock()
		return db.diagnose(err)
	}
	return err
}

func (db *DB) maintain(ctx context.Context, r Retention, now time.Time) error {
	lock, err := lockMaintenance(db.path)
	if errors.Is(err, statefile.ErrLocked) {
		return nil
	} else if err != nil {
		return err
	}
	defer lock.Unlock()

	cutoff, warning, err := db.cutoff(r.Keep, now)
	if err != nil {
		return err
	}
	if err := db.endAbandoned(cutoff); err != nil {
		return err
	}
	p := &pruner{cutoff: cutoff, maxSize: r.MaxSize}
	if err := db.prune(ctx, p); err != nil || ctx.Err() != nil {
		return errors.Join(warning, err)
	}
	if p.shrunk { // so far only in the WAL
		_, err = db.sql.Exec(`PRAGMA wal_checkpoint(passive)`)
	}
	if p.tooLarge {
		warning = errors.Join(warning, hint.With(
			fmt.Errorf("the log is larger than %s, even with only its totals and newest requests", units.Bytes(r.MaxSize)),
			"raise max-size below [log] in config.toml"))
	}
	return errors.Join(warning, err)
}

// prune repeats p's step, each time in a transaction, while one is due.
func (db *DB) prune(ctx context.Context, p *pruner) error {
	for {
		if due, err := p.isDue(db.sql); err != nil || !due {
			return err
		}
		began := time.Now()
		if err := db.write(p.step); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(max(pauseFactor*time.Since(began), minPause)):
		}
	}
}

// endAbandoned ends the open requests from before cutoff whose runs are over, so that
// they are totalled and deleted like the others.
func (db *DB) endAbandoned(cutoff int64) error {
	const stale = `FROM untotalled WHERE id <= (SELECT totalled FROM upkeep) + ?1 AND id < (SELECT max(id) FROM requests)
		AND time < ?2 AND duration IS NULL`
	runs, err := collect(db.sql, scanValue[RunID], `SELECT public_id FROM runs WHERE id IN (SELECT run `+stale+`)`, rollUpLimit, cutoff)
	if err != nil {
		return err
	}
	var over []string
	for _, id := range runs {
		if !isAlive(db.path, runByte(id)) {
			over = append(over, string(id))
		}
	}
	if over == nil {
		return nil
	}
	return db.exec(`UPDATE requests SET duration = 0 WHERE id IN (SELECT id `+stale+`
		AND run IN (SELECT id FROM runs WHERE public_id IN (SELECT value FROM json_each(?3))))`, rollUpLimit, cutoff, jsonArray(over))
}

// A pruner holds the log to a Retention.
type pruner struct {
	cutoff  int64
	maxSize int64

	toDelete string // a query for the IDs that the next step deletes, or ""
	tooLarge bool
	shrunk   bool
}

// Rows that may go. Readers follow the IDs, so the last row never does.
const (
	expiredRows = `SELECT id FROM requests INDEXED BY requests_by_time
		WHERE time < :cutoff AND duration IS NOT NULL AND id < (SELECT max(id) FROM requests) ORDER BY time LIMIT :limit`
	oldestRows = `SELECT id FROM requests
		WHERE duration IS NOT NULL AND id <= (SELECT max(id) FROM requests) - :min_rows ORDER BY id LIMIT :limit`
)

func (p *pruner) args() []any {
	return []any{sql.Named("cutoff", p.cutoff), sql.Named("min_rows", minRows), sql.Named("limit", pruneLimit)}
}

// isDue reports whether there is work, and chooses that of the next step.
func (p *pruner) isDue(q querier) (bool, error) {
	var used, freePages int64
	var haveExpired, haveOld bool
	err := q.QueryRow(`SELECT (page_count - freelist_count) * page_size, freelist_count, EXISTS (`+expiredRows+`), EXISTS (`+oldestRows+`)
		FROM pragma_page_count, pragma_freelist_count, pragma_page_size`, p.args()...).Scan(&used, &freePages, &haveExpired, &haveOld)
	if err != nil {
		return false, err
	}
	p.tooLarge = p.maxSize > 0 && used > p.maxSize
	switch {
	case haveExpired:
		p.toDelete = expiredRows
	case p.tooLarge && haveOld:
		p.toDelete = oldestRows
	default:
		p.toDelete = ""
	}
	return p.toDelete != "" || freePages > vacuumLimit, nil
}

func (p *pruner) step(tx *sql.Tx) error {
	if err := rollUp(tx); err != nil {
		return err
	}
	if p.toDelete != "" {
		// After the roll-up only open rows are pending, so these are all in the totals.
		ids, err := collect(tx, scanValue[int64], `SELECT id FROM (`+p.toDelete+`) WHERE id <= (SELECT totalled FROM upkeep)`, p.args()...)
		if err != nil {
			return err
		}
		if err := deleteRows(tx, ids); err != nil {
			return err
		}
	}
	p.shrunk = true
	// It frees one page for each row that is read.
	return each(tx, func(*sql.Rows) error { return nil }, fmt.Sprintf(`PRAGMA incremental_vacuum(%d)`, vacuumLimit))
}

func deleteRows(tx *sql.Tx, ids []int64) error {
	const rows = `FROM requests WHERE id IN (SELECT value FROM json_each(?))`
	list := jsonArray(ids)
	_, err := tx.Exec(`UPDATE runs SET pruned = max(coalesce(pruned, latest), latest)
		FROM (SELECT run, max(time) AS latest `+rows+` GROUP BY run) WHERE id = run; DELETE `+rows, list, list)
	return err
}
