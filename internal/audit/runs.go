package audit

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"sbx/allowlists"
)

// A State says how far a run has come.
type State string

// The states.
const (
	Running     State = "running"
	Finished    State = "finished"
	Interrupted State = "interrupted" // its sbx died before it could record the end
)

// A Summary is what the log knows of a run.
type Summary struct {
	Run
	State            State
	Duration         time.Duration // so far if running; to the last sign of life if interrupted
	Ending                         // Exit and Cause are set only if it has finished
	Allowed, Denied  int
	ProtectedChanges []ProtectedChange

	Usage   Usage
	Waits   Waits
	Changes *Changes // nil if they are unknown

	// Legacy says that it ended under an sbx that kept no outcome, output or snapshot.
	Legacy bool
}

// Words returns the rest of a sentence that says how the run is, or how it ended.
func (s Summary) Words() string {
	switch {
	case !s.Waits.Until.IsZero():
		return "waits until " + s.Waits.Until.Format("Mon 15:04:05") + " for a usage limit or an overload to end"
	case s.Outcome == OutcomeFailed && s.Exit != 0:
		return fmt.Sprintf("failed with exit code %d", s.Exit)
	}
	return s.Outcome.Phrase()
}

const selectRuns = `SELECT public_id, name, project, profile, mode, command, lists,
	started, coalesce(ended, last_active) - started, exit, allowed, denied,
	(SELECT json_group_array(json_object('Path', path, 'Change', change, 'MovedTo', moved_to)) FROM touches WHERE run = runs.id),
	(SELECT usd FROM spend WHERE run = public_id),
	coalesce(role, ''), coalesce(parent, ''), coalesce(place, ''), coalesce(agent, ''), coalesce(outcome, ''), coalesce(cause, ''),
	coalesce(waits_until, 0), coalesce(waits, 0), coalesce(waited, 0),
	coalesce(turns, 0), coalesce(input_tokens, 0), coalesce(output_tokens, 0), coalesce(cache_tokens, 0), coalesce(changes, 'null'),
	coalesce(named_lists, 'null')
	FROM runs LEFT JOIN results ON results.run = id`

// ownsSandbox is the condition that leaves out the commands of `sbx exec`.
const ownsSandbox = `NOT EXISTS (SELECT 1 FROM results WHERE run = runs.id AND role = 'exec')`

// Runs returns every run that had a sandbox of its own, or was to have one, oldest
// first. It reads no requests.
func (db *DB) Runs() ([]Summary, error) { return db.summaries(ownsSandbox) }

// RunsAndExecs is Runs, with the commands of `sbx exec`.
func (db *DB) RunsAndExecs() ([]Summary, error) { return db.summaries(`TRUE`) }

// ExecsIn returns the commands that `sbx exec` ran in a run's sandbox, oldest first.
func (db *DB) ExecsIn(id RunID) ([]Summary, error) {
	return db.summaries(`role = 'exec' AND parent = ?`, id)
}

// LiveRuns returns the runs that are running, oldest first.
func (db *DB) LiveRuns() ([]Summary, error) {
	runs, err := db.summaries(`ended IS NULL AND ` + ownsSandbox)
	return slices.DeleteFunc(runs, func(s Summary) bool { return s.State != Running }), err
}

// RunsIn returns the runs that were active in scope, oldest first. With
// scope.Denied, they are those that were ever denied something.
func (db *DB) RunsIn(scope Scope) ([]Summary, error) {
	q, err := db.newScopeQuery(scope)
	if err != nil {
		return nil, err
	}
	// A live run is active even if it is silent.
	runs, err := db.summaries(`id IN (`+chosenRuns+`) AND (ended IS NULL OR max(ended, last_active) >= :since)
		AND denied >= :denied AND `+ownsSandbox, q.args()...)
	return slices.DeleteFunc(runs, func(s Summary) bool {
		return s.State == Interrupted && s.Start.Add(s.Duration).UnixMilli() < q.since
	}), err
}

func (db *DB) summaries(condition string, args ...any) ([]Summary, error) {
	runs, err := collect(db.sql, scanSummary, selectRuns+` WHERE `+condition+` ORDER BY id`, args...)
	if err != nil {
		return nil, err
	}
	for i, run := range runs {
		switch {
		case run.State == Finished:
		case isAlive(db.path, runByte(run.ID)):
			runs[i].State, runs[i].Outcome, runs[i].Duration = Running, OutcomeRunning, time.Since(run.Start)
			continue
		default: // unless it finished between the query and the probe
			again, err := collect(db.sql, scanSummary, selectRuns+` WHERE public_id = ?`, run.ID)
			if err != nil {
				return nil, err
			}
			copy(runs[i:], again)
		}
		runs[i].Waits.Until = time.Time{}
	}
	return runs, nil
}

func scanSummary(rows *sql.Rows) (Summary, error) {
	var (
		s                                       Summary
		command, lists, touched, changes, named []byte
		start, duration, until, waited          int64
		exit                                    sql.Null[int]
	)
	if err := rows.Scan(&s.ID, &s.Name, &s.Project, &s.Profile, &s.Mode, &command, &lists,
		&start, &duration, &exit, &s.Allowed, &s.Denied, &touched, &s.Usage.Cost,
		&s.Role, &s.Parent, &s.Place, &s.Agent, &s.Outcome, &s.Cause, &until, &s.Waits.Count, &waited,
		&s.Usage.Turns, &s.Usage.InputTokens, &s.Usage.OutputTokens, &s.Usage.CacheTokens, &changes, &named); err != nil {
		return s, err
	}
	s.Start, s.Duration = time.UnixMilli(start), time.Duration(duration)*time.Millisecond
	if s.Waits.Total = time.Duration(waited) * time.Millisecond; until != 0 {
		s.Waits.Until = time.UnixMilli(until)
	}
	s.Legacy = exit.Valid && s.Outcome == "" && s.Project != "" && s.Role == "" // `sbx proxy` has no project
	switch s.State, s.Exit = Finished, exit.V; {
	case !exit.Valid:
		s.State, s.Outcome = Interrupted, OutcomeInterrupted
	case s.Outcome == "" && s.Exit == 0:
		s.Outcome = OutcomeDone
	case s.Outcome == "":
		s.Outcome = OutcomeFailed
	}
	return s, errors.Join(json.Unmarshal(command, &s.Command), json.Unmarshal(lists, &s.Lists),
		json.Unmarshal(touched, &s.ProtectedChanges), json.Unmarshal(changes, &s.Changes), json.Unmarshal(named, &s.NamedLists))
}

// A Denial counts the refusals of one target for one reason.
type Denial struct {
	Target allowlists.Target
	Reason allowlists.Reason
	Count  int

	// Method and Path are those of the latest request that was refused for its
	// method, path or credential, if there is one. The agent chose them.
	Method, Path string
}

// A Tally sums up a run's requests.
type Tally struct {
	Allowed  int
	Denied   []Denial // most frequent first; at most 1,000
	Unlisted int      // denied requests that Denied leaves out, after a flood of names
}

// A run's denials are in its rows, which name more of a flood, until some are deleted.
const (
	deniedRows   = `SELECT host, port, reason, count FROM requests WHERE run = ?1 AND verdict = 'denied'`
	deniedTotals = `SELECT host, port, reason, count FROM totals WHERE denied = 1 AND run = ?1
		UNION ALL SELECT host, port, reason, count FROM untotalled WHERE run = ?1 AND verdict = 'denied'`
)

func selectDenials(source string) string {
	return `SELECT host, port, reason, n, coalesce(method, ''), coalesce(path, '')
		FROM (SELECT host, port, reason, sum(count) AS n FROM (` + source + `) WHERE host != '' GROUP BY host, port, reason)
		LEFT JOIN (SELECT host, port, reason, method, path, max(last) FROM refusals WHERE run = ?1 GROUP BY host, port, reason)
		USING (host, port, reason) ORDER BY n DESC, host, port, reason LIMIT 1000`
}

// Tally sums up a run, with everything that this process has recorded so far.
// Of the requests, it reads only that run's denials.
func (db *DB) Tally(id RunID) (Tally, error) {
	// If this fails, so does End or Close. What was committed is still worth reporting.
	_ = db.writer.flush()
	run, err := findRun(db.sql, id)
	if err != nil {
		return Tally{}, err
	}
	var t Tally
	var pruned bool
	err = db.sql.QueryRow(`SELECT allowed, denied, pruned IS NOT NULL FROM runs WHERE id = ?`, run).Scan(&t.Allowed, &t.Unlisted, &pruned)
	if err != nil {
		return Tally{}, err
	}
	if t.Unlisted == 0 {
		return t, nil
	}
	source := deniedRows
	if pruned {
		source = deniedTotals
	}
	if t.Denied, err = collect(db.sql, scanDenial, selectDenials(source), run); err != nil {
		return Tally{}, err
	}
	for _, d := range t.Denied {
		t.Unlisted = max(0, t.Unlisted-d.Count) // a live run may have added some since
	}
	return t, nil
}

func scanDenial(rows *sql.Rows) (d Denial, err error) {
	var host string
	var port uint16
	if err := rows.Scan(&host, &port, &d.Reason, &d.Count, &d.Method, &d.Path); err != nil {
		return d, err
	}
	d.Target, err = parseTarget(host, port)
	return d, err
}

// Projects returns a Run, with Project and Profile alone, for each pair of them in the log.
func (db *DB) Projects() (runs []Run, err error) {
	rows, err := db.sql.Query(`SELECT DISTINCT project, profile FROM runs`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var r Run
		if err := rows.Scan(&r.Project, &r.Profile); err != nil {
			return nil, err
		}
		runs = append(runs, r)
	}
	return runs, rows.Err()
}
