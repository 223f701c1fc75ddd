package store

import (
	"time"

	"sbx/internal/audit"
)

// maxDetail keeps a plan with countless problems from filling the log.
const maxDetail = 2000

func (s *Store) openLog() (db *audit.DB, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.log == nil {
		s.log, err = audit.Open(s.paths.Log())
	}
	return s.log, err
}

func (s *Store) logEvent(r Record, kind audit.PlanEventKind, detail string, applied []audit.PlanOperation) error {
	db, err := s.openLog()
	if err != nil {
		return err
	}
	return db.RecordPlanEvent(audit.PlanEvent{
		Time: time.Now(), Kind: kind, Run: r.Origin.Run, Plan: string(r.ID), Root: r.Root, Digest: r.Digest, Detail: detail[:min(len(detail), maxDetail)],
	}, applied)
}

// tryLog records an event that a broken log must not prevent.
func (s *Store) tryLog(r Record, kind audit.PlanEventKind, detail string) {
	if err := s.logEvent(r, kind, detail, nil); err != nil {
		s.noticef("the event %q is missing from the log: %v", kind, err)
	}
}

func (s *Store) logApplied(r Record) {
	p, err := s.planDir(r.ID).readPlan(r)
	if err == nil {
		applied := make([]audit.PlanOperation, len(p.Operations))
		for i, o := range p.Operations {
			applied[i] = audit.PlanOperation{Number: i + 1, Op: string(o.Op), Path: o.Path, To: o.To}
		}
		err = s.logEvent(r, audit.PlanApplied, "", applied)
	}
	if err != nil {
		s.noticef("plan %s is applied, but that is missing from the log: %v", r.ID, err)
	}
}

// History returns a plan's events, oldest first, and the operations that it
// applied. For the ID "" it returns the events of all plans.
func (s *Store) History(id ID) ([]audit.PlanEvent, []audit.PlanOperation, error) {
	if id != "" {
		r, err := s.Get(id)
		if err != nil {
			return nil, nil, err
		}
		id = r.ID
	}
	db, err := s.openLog()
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
