package audit

import (
	"database/sql"
	"time"
)

// A PlanEventKind says what happened to a plan.
type PlanEventKind string

// The events in the life of a plan.
const (
	PlanRefused        PlanEventKind = "refused" // at submission, so it has no ID
	PlanSubmitted      PlanEventKind = "submitted"
	PlanValidated      PlanEventKind = "validated"
	PlanApproved       PlanEventKind = "approved"
	PlanRejected       PlanEventKind = "rejected"
	PlanApplying       PlanEventKind = "applying"
	PlanApplied        PlanEventKind = "applied"
	PlanFailed         PlanEventKind = "failed"
	PlanRollingBack    PlanEventKind = "rolling-back"
	PlanRolledBack     PlanEventKind = "rolled-back"
	PlanRollbackFailed PlanEventKind = "rollback-failed"
	PlanRecovered      PlanEventKind = "recovered"
	PlanPruned         PlanEventKind = "pruned"
)

// A PlanEvent is one thing that happened to a plan.
type PlanEvent struct {
	Time                       time.Time
	Kind                       PlanEventKind
	Run                        RunID
	Plan, Root, Digest, Detail string
}

// A PlanOperation is one operation of a plan that was applied.
type PlanOperation struct {
	Number       int // counted from 1
	Op, Path, To string
}

// RecordPlanEvent adds e to the history, with the operations that it applied.
// Recovery may repeat those, and they are kept once.
func (db *DB) RecordPlanEvent(e PlanEvent, applied []PlanOperation) error {
	return db.write(func(tx *sql.Tx) error {
		for _, o := range applied {
			_, err := tx.Exec(`INSERT OR IGNORE INTO plan_operations VALUES (?, ?, ?, ?, ?)`, e.Plan, o.Number, o.Op, o.Path, o.To)
			if err != nil {
				return err
			}
		}
		_, err := tx.Exec(`INSERT INTO plan_events (time, plan, event, root, run, digest, detail) VALUES (?, ?, ?, ?, ?, ?, ?)`,
			e.Time.UnixMilli(), e.Plan, string(e.Kind), e.Root, string(e.Run), e.Digest, e.Detail)
		return err
	})
}

// PlanEvents returns the history of a plan, or of all if plan is "", oldest first.
func (db *DB) PlanEvents(plan string) ([]PlanEvent, error) {
	return collect(db.sql, func(rows *sql.Rows) (e PlanEvent, err error) {
		var when int64
		err = rows.Scan(&when, &e.Plan, &e.Kind, &e.Root, &e.Run, &e.Digest, &e.Detail)
		e.Time = time.UnixMilli(when)
		return e, err
	}, `SELECT time, plan, event, root, run, digest, detail FROM plan_events WHERE ?1 IN ('', plan) ORDER BY id`, plan)
}

// PlanOperations returns what a plan applied, in order.
func (db *DB) PlanOperations(plan string) ([]PlanOperation, error) {
	return collect(db.sql, func(rows *sql.Rows) (o PlanOperation, err error) {
		err = rows.Scan(&o.Number, &o.Op, &o.Path, &o.To)
		return o, err
	}, `SELECT number, op, path, target FROM plan_operations WHERE plan = ? ORDER BY number`, plan)
}
