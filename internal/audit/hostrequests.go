package audit

import (
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"sbx/allowlists"
	"sbx/internal/hint"
)

// The limits of what a command can ask for.
const (
	MaxHostRequests = 20  // in a run
	MaxReason       = 300 // characters
)

// A HostRequest is a command's wish for a host. It grants nothing.
type HostRequest struct {
	Run    RunID
	Target allowlists.Target
	Time   time.Time
	Reason string // in the command's own words
}

// RequestHost replaces the run's request for target, if it has one.
func (r *Recorder) RequestHost(target allowlists.Target, reason string) error {
	switch reason = strings.Join(strings.Fields(strings.ToValidUTF8(reason, "\uFFFD")), " "); {
	case reason == "":
		return hint.With(errors.New("the reason is empty"), "say in a sentence what the host is needed for")
	case utf8.RuneCountInString(reason) > MaxReason:
		return hint.With(fmt.Errorf("the reason is longer than %d characters", MaxReason), "say it in a sentence or two")
	}
	var added bool
	err := r.db.write(func(tx *sql.Tx) error {
		run, err := r.row(tx)
		if err == nil {
			added, err = changesRows(tx, `INSERT OR REPLACE INTO host_requests SELECT ?1, ?2, ?3, ?4, ?5
				WHERE (SELECT count(*) FROM host_requests WHERE run = ?1 AND (host, port) != (?2, ?3)) < ?6`,
				run, target.Host(), target.Port(), time.Now().UnixMilli(), reason, MaxHostRequests)
		}
		return err
	})
	if err == nil && !added {
		return hint.With(fmt.Errorf("this run has asked for %d hosts, which is the limit", MaxHostRequests), "name any others in your last message")
	}
	return err
}

// HostRequests returns those in scope, the latest first. Hosts and Denied are ignored.
func (db *DB) HostRequests(scope Scope) ([]HostRequest, error) {
	q, err := db.newScopeQuery(scope)
	if err != nil {
		return nil, err
	}
	return collect(db.sql, func(rows *sql.Rows) (h HostRequest, err error) {
		var target rawTarget
		var at int64
		if err := rows.Scan(&h.Run, &target.host, &target.port, &at, &h.Reason); err != nil {
			return h, err
		}
		h.Time = time.UnixMilli(at)
		h.Target, err = target.parse()
		return h, err
	}, `SELECT public_id, host, port, time, reason FROM host_requests JOIN runs ON runs.id = run
		WHERE time >= :since AND run IN (`+chosenRuns+`) ORDER BY time DESC, host, port`, q.args()...)
}
