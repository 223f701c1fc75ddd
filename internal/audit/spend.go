package audit

import (
	"database/sql"
	"time"
)

// A Spend sums up what the runs of agents cost on one day.
type Spend struct {
	Day     time.Time // as the function Day gives it
	USD     float64   // of the runs whose cost is known
	Runs    int
	Unknown int // how many of Runs have no known cost
}

// RecordSpend records what a run has cost in all, in US dollars. Call it with nil
// when an agent starts, so that a run whose sbx is killed counts as unknown and
// not as free. A figure replaces the one before, and nil replaces none.
func (db *DB) RecordSpend(run RunID, usd *float64) error {
	return db.write(func(tx *sql.Tx) error { return saveSpend(tx, run, usd, time.Now()) })
}

// saveSpend leaves a figure that is repeated on its first day.
func saveSpend(tx *sql.Tx, run RunID, usd *float64, now time.Time) error {
	_, err := tx.Exec(`INSERT INTO spend (run, time, usd) VALUES (?, ?, ?) ON CONFLICT DO UPDATE
		SET time = excluded.time, usd = excluded.usd WHERE excluded.usd IS NOT NULL AND excluded.usd IS NOT usd`,
		run, now.UnixMilli(), usd)
	return err
}

// SpendIn returns the spend of the runs in scope, oldest day first. A cost counts
// for the moment when it became known. Hosts and Denied are ignored.
func (db *DB) SpendIn(scope Scope) ([]Spend, error) {
	q, err := db.newScopeQuery(scope)
	if err != nil {
		return nil, err
	}
	return collect(db.sql, scanSpend, `SELECT time / 86400000, total(usd), count(*), count(*) - count(usd) FROM spend
		WHERE time >= :since AND (:project = '' AND :runs = '[]' OR run IN (SELECT public_id FROM runs WHERE id IN (`+chosenRuns+`)))
		GROUP BY 1 ORDER BY 1`, q.args()...)
}

func scanSpend(rows *sql.Rows) (s Spend, err error) {
	var day int64
	err = rows.Scan(&day, &s.USD, &s.Runs, &s.Unknown)
	s.Day = Day(time.UnixMilli(day * dayMillis))
	return s, err
}
