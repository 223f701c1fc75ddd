package audit

import (
	"cmp"
	"database/sql"
	"errors"
	"slices"

	"sbx/allowlists"
)

// A row is a request on its way into the file.
type row struct {
	Request
	recorder *Recorder
	counted  *countedRow // if not nil, the request only adds to this

	// The store sets these.
	id, run    int64
	generation int
}

// A rowEnd completes a row that is committed.
type rowEnd struct {
	row *row
	Completion
}

// A store turns groups into SQL.
type store struct {
	generation int
	rules      map[ruleKey]int64 // IDs in the rules table
}

type ruleKey struct {
	pattern  allowlists.Pattern
	requests allowlists.Requests
	deny     bool
	origin   allowlists.Origin
}

// The driver keeps these prepared.
const (
	insertRequest = `INSERT INTO requests (time, run, kind, host, port, verdict, reason, rule, method, path, collapsed, duration, stray, wrapper)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`
	completeRequest = `UPDATE requests SET address = ?, status = ?, bytes_up = ?, bytes_down = ?, duration = ?, error = ? WHERE id = ?`
	updateBytes     = `UPDATE requests SET bytes_up = ?, bytes_down = ? WHERE id = ? AND duration IS NULL`
	replaceReset    = `INSERT OR REPLACE INTO resets VALUES (?, ?, ?, ?)`
	reviseRequest   = `UPDATE requests SET verdict = ?, reason = ?, rule = ?, stray = ? WHERE id = ?`
	reopenRequest   = `INSERT OR IGNORE INTO pending SELECT id, count FROM requests WHERE id = ? AND id <= (SELECT totalled FROM upkeep)`
	recountRequest  = `UPDATE requests SET count = count + 1 WHERE id = ?`
	addToRun        = `UPDATE runs SET allowed = allowed + ?, denied = denied + ?, last_active = max(last_active, ?),
		first_request = coalesce(first_request, nullif(?, 0)), last_request = coalesce(nullif(?, 0), last_request)
		WHERE id = ?`
)

// forget drops the IDs that were handed out for g, whose transaction failed.
func (s *store) forget(g *group) {
	clear(s.rules)
	for _, r := range g.begins {
		if r.counted != nil && r.counted.id == r.id {
			r.counted.id = 0
		}
	}
}

// A runDelta is what a group adds to a run. Adding, rather than setting, lets more
// than one process record for the run.
type runDelta struct {
	allowed, denied int
	lastActive      int64
	first, last     int64 // IDs of new rows
}

func (d *runDelta) count(verdict allowlists.Verdict, n int) {
	if verdict == allowlists.Denied {
		d.denied += n
	} else {
		d.allowed += n
	}
}

func (s *store) save(tx *sql.Tx, generation int, g *group) (err error) {
	if s.generation != generation {
		s.generation, s.rules = generation, map[ruleKey]int64{}
	}
	runs := map[int64]runDelta{}
	for _, r := range g.begins {
		r.generation = generation
		if r.run, err = r.recorder.row(tx); err != nil {
			return err
		}
		if err := s.saveBegin(tx, r); err != nil {
			return err
		}
		d := runs[r.run]
		d.count(r.Decision.Verdict, 1)
		d.lastActive = max(d.lastActive, r.Time.UnixMilli())
		d.first, d.last = cmp.Or(d.first, r.id), max(d.last, r.id)
		runs[r.run] = d
	}
	for _, e := range g.ends {
		if e.row.generation != generation {
			continue // its row went with a lost log, and its ID may be another's now
		}
		if err := s.saveEnd(tx, e); err != nil {
			return err
		}
		d := runs[e.row.run]
		d.count(e.row.Decision.Verdict, -1) // the guard may have overruled it
		d.count(e.Decision.Verdict, 1)
		d.lastActive = max(d.lastActive, e.row.Time.Add(e.Duration).UnixMilli())
		runs[e.row.run] = d
	}
	for run, d := range runs {
		if _, err := tx.Exec(addToRun, d.allowed, d.denied, d.lastActive, d.first, d.last, run); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(g.begins, func(r *row) bool { return r.id != 0 && r.id%rollUpEvery == 0 }) {
		return rollUp(tx)
	}
	return nil
}

func (s *store) saveBegin(tx *sql.Tx, r *row) error {
	if err := errors.Join(saveMisdirection(tx, r, r.Misdirected), saveRefusal(tx, r, r.Decision)); err != nil {
		return err
	}
	collapsed := r.counted != nil
	if collapsed && r.counted.id != 0 && r.counted.generation == r.generation {
		if found, err := recount(tx, r.counted.id); err != nil || found {
			return err
		}
		// Retention has deleted the row, so the count goes on in a new one.
	}
	rule, err := s.ruleID(tx, r.Decision.Rule)
	if err != nil {
		return err
	}
	duration := sql.NullInt64{Valid: collapsed} // nothing will complete a counted row
	result, err := tx.Exec(insertRequest, r.Time.UnixMilli(), r.run, string(r.Kind), r.Target.Host(), int(r.Target.Port()),
		string(r.Decision.Verdict), string(r.Decision.Reason), rule, r.Method, r.Path, collapsed, duration, r.Misdirected, r.Intercepted)
	if err != nil {
		return err
	}
	r.id, err = result.LastInsertId()
	if collapsed {
		*r.counted = countedRow{r.id, r.generation}
	}
	return err
}

// recount adds one to a counted row, and reports whether the row is still there.
// If it is in the totals already, it becomes pending, so that they get the growth.
func recount(tx *sql.Tx, id int64) (found bool, err error) {
	if _, err := tx.Exec(reopenRequest, id); err != nil {
		return false, err
	}
	return changesRows(tx, recountRequest, id)
}

func (s *store) saveEnd(tx *sql.Tx, e rowEnd) error {
	if e.Open {
		_, err := tx.Exec(updateBytes, e.BytesUp, e.BytesDown, e.row.id)
		return err
	}
	if !e.RetryAt.IsZero() {
		if _, err := tx.Exec(replaceReset, e.row.run, e.row.Target.Host(), e.row.Time.UnixMilli(), e.RetryAt.UnixMilli()); err != nil {
			return err
		}
	}
	if e.Decision != e.row.Decision || e.Misdirected != e.row.Misdirected {
		if err := s.revise(tx, e); err != nil {
			return err
		}
	}
	var address string
	if e.Address.IsValid() {
		address = e.Address.String()
	}
	_, err := tx.Exec(completeRequest, address, int64(e.Status), e.BytesUp, e.BytesDown, e.Duration.Milliseconds(), errorText(e.Err), e.row.id)
	return err
}

// revise saves the columns that only a few ends change. Setting the verdict, even to what it was, costs work on two indexes.
func (s *store) revise(tx *sql.Tx, e rowEnd) error {
	rule, err := s.ruleID(tx, e.Decision.Rule)
	if err != nil {
		return err
	}
	if e.Misdirected != e.row.Misdirected {
		err = saveMisdirection(tx, e.row, e.Misdirected)
	}
	if err == nil && e.Decision.Reason != e.row.Decision.Reason {
		err = saveRefusal(tx, e.row, e.Decision)
	}
	if err != nil {
		return err
	}
	_, err = tx.Exec(reviseRequest, string(e.Decision.Verdict), string(e.Decision.Reason), rule, cmp.Or(e.row.Misdirected, e.Misdirected), e.row.id)
	return err
}

func (s *store) ruleID(tx *sql.Tx, rule *allowlists.Rule) (sql.NullInt64, error) {
	if rule == nil {
		return sql.NullInt64{}, nil
	}
	key := ruleKey{rule.Pattern, rule.Requests, rule.Deny, rule.Origin}
	id, known := s.rules[key]
	if !known {
		methods, paths := jsonArray(rule.Requests.Methods()), jsonArray(rule.Requests.Paths())
		// The update changes nothing, but without it an old row's ID is not returned.
		err := tx.QueryRow(`INSERT INTO rules (pattern, methods, paths, deny, list, file, line) VALUES (?, ?, ?, ?, ?, ?, ?)
			ON CONFLICT DO UPDATE SET line = line RETURNING id`,
			rule.Pattern.String(), methods, paths, rule.Deny, rule.Origin.List, rule.Origin.File, rule.Origin.Line).Scan(&id)
		if err != nil {
			return sql.NullInt64{}, err
		}
		s.rules[key] = id
	}
	return sql.NullInt64{Int64: id, Valid: true}, nil
}
