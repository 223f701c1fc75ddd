package audit

import (
	"database/sql"
	"encoding/json"
	"time"
)

// A Role says what started a run, if that was not `sbx run`.
type Role string

// The roles.
const (
	RoleFork  Role = "fork"
	RoleSetup Role = "setup" // of a fork's checkout
	RoleCheck Role = "check" // of a fork's work
	RoleStage Role = "stage" // of a flow
	RoleExec  Role = "exec"  // a command in another run's sandbox
)

// An Outcome says in a word how a run went.
type Outcome string

// The outcomes.
const (
	OutcomeRunning     Outcome = "running"
	OutcomeDone        Outcome = "done"
	OutcomeFailed      Outcome = "failed"
	OutcomeTimedOut    Outcome = "timed-out"
	OutcomeStopped     Outcome = "stopped"
	OutcomeUsageLimit  Outcome = "usage-limit"
	OutcomeOutOfMemory Outcome = "out-of-memory"
	OutcomeInterrupted Outcome = "interrupted"
	OutcomeNotStarted  Outcome = "not-started"
)

// Phrase returns the outcome as the rest of a sentence about the run.
func (o Outcome) Phrase() string {
	return map[Outcome]string{
		OutcomeRunning: "is running", OutcomeDone: "is done", OutcomeFailed: "failed", OutcomeTimedOut: "timed out",
		OutcomeStopped: "was stopped", OutcomeUsageLimit: "met a usage limit", OutcomeOutOfMemory: "ran out of memory",
		OutcomeInterrupted: "was interrupted", OutcomeNotStarted: "did not start",
	}[o]
}

// An Ending is how a run ended.
type Ending struct {
	Exit    int
	Outcome Outcome // if it is empty, the exit code decides
	Cause   string  // why it did not end well, if sbx knows
}

const maxCause = 2048

// Usage is what an agent says that it has used.
type Usage struct {
	Turns                                  int
	InputTokens, OutputTokens, CacheTokens int64
	Cost                                   *float64 // in US dollars; nil if unknown
}

// Waits say how --retry has held a run back.
type Waits struct {
	Until time.Time // zero unless it waits now
	Count int
	Total time.Duration // of those that are over
}

// Changes sum up what a run did to its project, or to the workspace in its place.
type Changes struct {
	Summary  string `json:"summary"` // the counts, in words
	Created  int    `json:"created"`
	Changed  int    `json:"changed"`
	Moved    int    `json:"moved"`
	Deleted  int    `json:"deleted"`
	Commits  int    `json:"commits"`
	Loss     string `json:"loss"`     // what it deleted, if that was much
	Undoable bool   `json:"undoable"` // they are in the project, which was saved first

	Paths  []ChangedPath `json:"paths"` // the first few
	Plans  []string      `json:"plans"` // that hold changes which are not in the project
	Branch string        `json:"branch"`
}

// MaxChangedPaths is how many of them Changes hold.
const MaxChangedPaths = 20

// A ChangedPath is named relative to the project.
type ChangedPath struct {
	Path   string `json:"path"`
	Change string `json:"change"` // "created", "changed" or "deleted"
}

// RecordUsage replaces what the run's agent has used so far.
func (r *Recorder) RecordUsage(u Usage) error {
	return r.db.write(func(tx *sql.Tx) error {
		if err := saveSpend(tx, r.id, u.Cost, time.Now()); err != nil {
			return err
		}
		return r.db.setResult(tx, r.id, `turns = ?, input_tokens = ?, output_tokens = ?, cache_tokens = ?`,
			u.Turns, u.InputTokens, u.OutputTokens, u.CacheTokens)
	})
}

// RecordWaits replaces what is known of the run's waits.
func (r *Recorder) RecordWaits(w Waits) error {
	var until int64
	if !w.Until.IsZero() {
		until = w.Until.UnixMilli()
	}
	return r.db.write(func(tx *sql.Tx) error {
		return r.db.setResult(tx, r.id, `waits_until = ?, waits = ?, waited = ?`, until, w.Count, w.Total.Milliseconds())
	})
}

// RecordChanges replaces a run's changes, also after its end.
func (db *DB) RecordChanges(id RunID, c Changes) error {
	c.Paths, c.Plans = append([]ChangedPath{}, c.Paths...), append([]string{}, c.Plans...)
	text, _ := json.Marshal(c) // cannot fail
	return db.write(func(tx *sql.Tx) error { return db.setResult(tx, id, `changes = ?`, string(text)) })
}

// setResult sets columns of a run's result, within db.write.
func (db *DB) setResult(tx *sql.Tx, id RunID, columns string, values ...any) error {
	run, err := db.rowOf(tx, id)
	if err != nil {
		return err
	}
	if _, err := tx.Exec(`INSERT OR IGNORE INTO results (run) VALUES (?)`, run); err != nil {
		return err
	}
	_, err = tx.Exec(`UPDATE results SET `+columns+` WHERE run = ?`, append(values, run)...)
	return err
}

// A Reply is a host's latest answer to a run's HTTP requests.
type Reply struct {
	Status int       // 0 if there was none that sbx could see
	Reset  time.Time // when to try again, if the answer said so
}

// LastReply looks at the POST requests that began at since or later.
func (db *DB) LastReply(id RunID, host string, since time.Time) (reply Reply, err error) {
	_ = db.writer.flush() // what was committed will do
	run, err := findRun(db.sql, id)
	if err != nil {
		return reply, err
	}
	var reset int64
	err = db.sql.QueryRow(`SELECT
		coalesce((SELECT status FROM requests, (SELECT first_request, last_request FROM runs WHERE id = ?1)
			WHERE id BETWEEN first_request AND last_request AND run = ?1 AND host = ?2 AND +time >= ?3 AND method = 'POST' AND status != 0
			ORDER BY id DESC LIMIT 1), 0),
		coalesce((SELECT reset FROM resets WHERE run = ?1 AND host = ?2 AND time >= ?3), 0)`,
		run, host, since.UnixMilli()).Scan(&reply.Status, &reset)
	if reset != 0 {
		reply.Reset = time.UnixMilli(reset)
	}
	return reply, err
}
