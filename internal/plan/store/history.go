package store

import (
	"time"

	"sbx/internal/audit"
)

// maxDetail keeps a plan with endless faults from filling the log.
const maxDetail = 2000

func (d *Store) openLog() (db *audit.DB, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.log == nil {
		d.log, err = audit.Open(d.paths.Log())
	}
	return d.log, err
}

func (d *Store) record(r Record, kind audit.PlanEventKind, detail string, applied []audit.PlanOperation) error {
	db, err := d.openLog()
	if err != nil {
		return err
	}
	return db.RecordPlanEvent(audit.PlanEvent{
		Time: time.Now(), Kind: kind, Run: r.Origin.Run, Plan: string(r.ID), Root: r.Root, Digest: r.Digest, Detail: detail[:min(len(detail), maxDetail)],
	}, applied)
}

// note records an event that a broken log must not prevent.
func (d *Store) note(r Record, kind audit.PlanEventKind, detail string) {
	if err := d.record(r, kind, detail, nil); err != nil {
		d.noticef("the event %q is missing from the log: %v", kind, err)
	}
}

func (d *Store) noteApplied(r Record) {
	p, err := d.folder(r.ID).readPlan(r)
	if err == nil {
		applied := make([]audit.PlanOperation, len(p.Operations))
		for i, o := range p.Operations {
			applied[i] = audit.PlanOperation{Number: i + 1, Op: string(o.Op), Path: o.Path, To: o.To}
		}
		err = d.record(r, audit.PlanApplied, "", applied)
	}
	if err != nil {
		d.noticef("plan %s is applied, but that is missing from the log: %v", r.ID, err)
	}
}

// History returns a plan's events, oldest first, and the operations that it
// applied. For the ID "" it returns the events of all plans.
func (d *Store) History(id ID) ([]audit.PlanEvent, []audit.PlanOperation, error) {
	if id != "" {
		r, err := d.Get(id)
		if err != nil {
			return nil, nil, err
		}
		id = r.ID
	}
	db, err := d.openLog()
	if err != nil {
		return nil, nil, err
	}
	events, err := db.PlanEvents(string(id))
	if err != nil {
		return nil, nil, err
	}
	applied, err := db.PlanOperations(string(id))
	return events, applied, err
}
