package audit

import (
	"database/sql"
	"encoding/json"
	"errors"
	"net"
	"slices"
	"time"
)

// A ForkStatus says how far a fork has come, or how it ended.
type ForkStatus string

// The statuses.
const (
	ForkWaiting     ForkStatus = "waiting"
	ForkRunning     ForkStatus = "running"
	ForkDone        ForkStatus = "done"
	ForkFailed      ForkStatus = "failed"
	ForkTimedOut    ForkStatus = "timed-out"
	ForkOutOfTurns  ForkStatus = "out-of-turns"
	ForkOutOfBudget ForkStatus = "out-of-budget"
	ForkStopped     ForkStatus = "stopped"
	ForkSkipped     ForkStatus = "skipped"     // it never started
	ForkInterrupted ForkStatus = "interrupted" // its sbx died before it could record the end
)

// Ended reports whether the fork will do no more.
func (s ForkStatus) Ended() bool { return s != ForkWaiting && s != ForkRunning }

// A Fork is one agent or command of a batch, with its result.
type Fork struct {
	Number int // counted from 1
	Run    RunID
	Status ForkStatus

	Agent, Model, Prompt string // all empty for a command
	Branch               string // the one that is planned, and then the one that was made
	Tip                  string // the branch's commit, once the work has been brought back
	Log                  string
	Kept                 string // where work lies that could not be brought back
	Error                string
	PullRequest          string

	Exit, Turns                            int
	Commits, Files, Added, Removed         int
	InputTokens, OutputTokens, CacheTokens int64
	Cost                                   *float64 // in US dollars; nil if unknown
	Started                                time.Time
	Duration                               time.Duration

	Denied    []string // hosts, with their ports
	Protected []string // changed paths that run code on the host once checked out
	CheckExit *int     // nil unless it was checked
	Rank      int      // 1 is the best; 0 is none
	Pushed    bool
}

// Tokens counts those of every kind.
func (f Fork) Tokens() int64 { return f.InputTokens + f.OutputTokens + f.CacheTokens }

const forkColumns = `number, run, status, agent, model, prompt, branch, tip, log, kept, error, pull_request,
	exit, turns, commits, files, added, removed, input_tokens, output_tokens, cache_tokens, cost,
	started, duration, denied, protected, check_exit, rank, pushed`

// SaveFork records f as it is now, in place of the batch's fork of that number.
// If f has an Agent and a Run, its Cost is recorded as RecordSpend does.
func (db *DB) SaveFork(id BatchID, f Fork) error {
	save := func(tx *sql.Tx) error {
		if live, ok := db.batches[id]; ok { // a log that took the place of a lost one gets it anew
			if _, err := addBatch(tx, live); err != nil {
				return err
			}
		}
		return saveFork(tx, id, f)
	}
	err := db.write(save)
	if isLoss(err) {
		return db.write(save)
	}
	return err
}

func saveFork(tx *sql.Tx, id BatchID, f Fork) error {
	started := sql.NullInt64{Int64: f.Started.UnixMilli(), Valid: !f.Started.IsZero()}
	_, err := tx.Exec(`INSERT OR REPLACE INTO forks (batch, `+forkColumns+`)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, id,
		f.Number, f.Run, f.Status, f.Agent, f.Model, f.Prompt, f.Branch, f.Tip, f.Log, f.Kept, f.Error, f.PullRequest,
		f.Exit, f.Turns, f.Commits, f.Files, f.Added, f.Removed, f.InputTokens, f.OutputTokens, f.CacheTokens, f.Cost,
		started, f.Duration.Milliseconds(), jsonArray(f.Denied), jsonArray(f.Protected), f.CheckExit, f.Rank, f.Pushed)
	if err != nil || f.Agent == "" || f.Run == "" {
		return err
	}
	return saveSpend(tx, f.Run, f.Cost, time.Now())
}

func readForks(q querier, id BatchID) ([]Fork, error) {
	return collect(q, scanFork, `SELECT `+forkColumns+` FROM forks WHERE batch = ? ORDER BY number`, id)
}

func scanFork(rows *sql.Rows) (f Fork, err error) {
	var (
		started           sql.NullInt64
		duration          int64
		denied, protected []byte
	)
	if err := rows.Scan(
		&f.Number, &f.Run, &f.Status, &f.Agent, &f.Model, &f.Prompt, &f.Branch, &f.Tip, &f.Log, &f.Kept, &f.Error, &f.PullRequest,
		&f.Exit, &f.Turns, &f.Commits, &f.Files, &f.Added, &f.Removed, &f.InputTokens, &f.OutputTokens, &f.CacheTokens, &f.Cost,
		&started, &duration, &denied, &protected, &f.CheckExit, &f.Rank, &f.Pushed); err != nil {
		return f, err
	}
	if started.Valid {
		f.Started = time.UnixMilli(started.Int64)
	}
	f.Duration = time.Duration(duration) * time.Millisecond
	err = errors.Join(json.Unmarshal(denied, &f.Denied), json.Unmarshal(protected, &f.Protected))
	return f, err
}

// DeniedHosts returns the hosts of Denied, which has one for each port.
func (f Fork) DeniedHosts() (hosts []string) {
	for _, host := range f.Denied {
		if name, _, err := net.SplitHostPort(host); err == nil {
			host = name
		}
		if !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}
