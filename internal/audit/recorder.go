package audit

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"sbx/internal/hint"
	"sbx/internal/statefile"
)

// A RunID is a run's short name, such as "k3f9".
type RunID string

// Last stands for the run or batch that started last, wherever its ID is taken.
const Last = "last"

// A Run describes one command in one sandbox.
type Run struct {
	ID                           RunID // StartRun picks it
	Name, Project, Profile, Mode string
	Command                      []string
	Lists                        []string  // every list and preset in force
	NamedLists                   []string  // those that it named, and that may include the others; nil if unknown
	Start                        time.Time // now, if zero

	Role   Role
	Parent string // the ID of the batch, flow or run that its Role refers to
	Place  string // as --on has it; "" for this machine
	Agent  string // the one that sbx recognised, if any
}

// A Recorder writes one run's requests. The run counts as alive until End, or
// until its process dies.
type Recorder struct {
	db      *DB
	id      RunID
	details Run
	denials collapser

	// db.mu guards the fields below.
	run        int64 // its row
	generation int
}

// StartRun records the start of a run.
func (db *DB) StartRun(run Run) (*Recorder, error) {
	if run.Start.IsZero() {
		run.Start = time.Now()
	}
	r := &Recorder{db: db, details: run}
	err := db.write(func(tx *sql.Tx) (err error) {
		if r.id, r.run, err = insertRun(tx, run, statefile.NewID); err != nil {
			return err
		}
		r.generation, db.started[r.id] = db.generation, r
		return db.leases.acquire(db.path, runByte(r.id)) // before anybody can see the row
	})
	if err != nil {
		r.release()
		return nil, err
	}
	return r, nil
}

// release stops the run from counting as alive.
func (r *Recorder) release() {
	r.db.mu.Lock()
	defer r.db.mu.Unlock()
	if r.db.started[r.id] == r { // and not by another process
		r.db.leases.release(runByte(r.id))
		delete(r.db.started, r.id)
	}
}

// row returns the run's row, within db.write. A log that took the place of a
// lost one gets the run anew, under the same RunID.
func (r *Recorder) row(tx *sql.Tx) (row int64, err error) {
	if r.generation == r.db.generation {
		return r.run, nil
	}
	// Only a row that was found is remembered: a new one may yet be rolled back.
	row, err = addRun(tx, r.id, r.details)
	if errors.Is(err, sql.ErrNoRows) {
		if row, err = findRun(tx, r.id); err == nil {
			r.run, r.generation = row, r.db.generation
		}
	}
	return row, err
}

// addRun returns sql.ErrNoRows if id is taken.
func addRun(tx *sql.Tx, id RunID, run Run) (row int64, err error) {
	err = tx.QueryRow(`INSERT INTO runs (public_id, name, project, profile, mode, command, lists, started, last_active)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?8, ?8) ON CONFLICT DO NOTHING RETURNING id`,
		id, run.Name, run.Project, run.Profile, run.Mode, jsonArray(run.Command), jsonArray(run.Lists), run.Start.UnixMilli(),
	).Scan(&row)
	if err == nil && (run.Role != "" || run.Agent != "" || run.NamedLists != nil) {
		named, _ := json.Marshal(run.NamedLists) // cannot fail
		_, err = tx.Exec(`INSERT INTO results (run, role, parent, place, agent, named_lists) VALUES (?, ?, ?, ?, ?, ?)`, row, run.Role, run.Parent, run.Place, run.Agent, string(named))
	}
	return row, err
}

// insertRun tries random IDs, and longer ones as the short ones get crowded.
func insertRun(tx *sql.Tx, run Run, newID func(length int) string) (id RunID, row int64, err error) {
	for attempt := 0; ; attempt++ {
		id = RunID(newID(4 + attempt/3))
		row, err = addRun(tx, id, run)
		if !errors.Is(err, sql.ErrNoRows) {
			return id, row, err
		}
	}
}

func jsonArray[T ~string | int64](items []T) string {
	text, _ := json.Marshal(append([]T{}, items...)) // cannot fail, and is never null
	return string(text)
}

// ID returns the run's ID.
func (r *Recorder) ID() RunID { return r.id }

// TouchInterval is how often a live run is to call Touch.
const TouchInterval = 20 * time.Second

// Touch notes that the run is still going, so that its duration is known after a kill.
func (r *Recorder) Touch() error {
	return r.db.write(func(tx *sql.Tx) error {
		run, err := r.row(tx)
		if err == nil {
			_, err = tx.Exec(`UPDATE runs SET last_active = max(last_active, ?) WHERE id = ?`, time.Now().UnixMilli(), run)
		}
		return err
	})
}

// End commits what is waiting, and records how the run ended.
func (r *Recorder) End(e Ending) error {
	defer r.release()
	err := r.end(e)
	if isLoss(err) {
		return r.end(e)
	}
	return err
}

func (r *Recorder) end(e Ending) error {
	if err := r.db.writer.flush(); err != nil {
		return err
	}
	return r.db.write(func(tx *sql.Tx) error {
		run, err := r.row(tx)
		if err == nil {
			_, err = tx.Exec(`UPDATE runs SET ended = ?, exit = ? WHERE id = ?`, time.Now().UnixMilli(), e.Exit, run)
		}
		if err == nil && e.Outcome != "" {
			err = r.db.setResult(tx, r.id, `outcome = ?, cause = ?`, e.Outcome, clip(e.Cause, maxCause))
		}
		return err
	})
}

// A ProtectedChange is a change that a run made to a protected path.
type ProtectedChange struct {
	Path    string
	Change  string // "created", "changed", "removed" or "set-aside"
	MovedTo string // where it was set aside
}

// RecordProtectedChanges adds to a run's changes, also after its end. Repeats are dropped.
func (db *DB) RecordProtectedChanges(id RunID, changes []ProtectedChange) error {
	if len(changes) == 0 {
		return nil
	}
	return db.write(func(tx *sql.Tx) error {
		run, err := db.rowOf(tx, id)
		if err != nil {
			return err
		}
		for _, c := range changes {
			if _, err := tx.Exec(`INSERT OR IGNORE INTO touches (run, path, change, moved_to) VALUES (?, ?, ?, ?)`,
				run, c.Path, c.Change, c.MovedTo); err != nil {
				return err
			}
		}
		return nil
	})
}

// rowOf is findRun within db.write, where a run of this process may have to be added again.
func (db *DB) rowOf(tx *sql.Tx, id RunID) (int64, error) {
	if r := db.started[id]; r != nil {
		return r.row(tx)
	}
	return findRun(tx, id)
}

// findRun returns the row of a run.
func findRun(q querier, id RunID) (int64, error) {
	var row sql.NullInt64
	query := `SELECT max(id) FROM runs WHERE public_id = lower(?1)`
	if id == Last {
		query = `SELECT max(id) FROM runs WHERE ` + ownsSandbox
	}
	if err := q.QueryRow(query, id).Scan(&row); err != nil {
		return 0, err
	}
	if !row.Valid {
		return 0, hint.With(fmt.Errorf("%w %q", ErrUnknownRun, id), "`sbx runs` lists them")
	}
	return row.Int64, nil
}
