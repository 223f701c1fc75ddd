package audit

import (
	"database/sql"
	"errors"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"
)

// This file has the queries of the web page. None reads more as the log grows.

// ErrUnknownRun is the error of an ID that names no run.
var ErrUnknownRun = errors.New("there is no run")

// A Position is a place between two pages. Zero asks for the first page, and is
// returned with the last.
type Position int64

func (p Position) bound() int64 {
	if p == 0 {
		return math.MaxInt64
	}
	return int64(p)
}

// Run returns one run. The ID may be Last.
func (db *DB) Run(id RunID) (Summary, error) {
	row, err := findRun(db.sql, id)
	if err != nil {
		return Summary{}, err
	}
	found, err := db.summaries(`id = ?`, row)
	if err != nil {
		return Summary{}, err
	}
	if len(found) == 0 { // the log has just been replaced
		return Summary{}, ErrUnknownRun
	}
	return found[0], nil
}

// A RunFilter chooses runs. The zero one takes all.
type RunFilter struct {
	Text string // words that are all in its ID, name, project or command, in either case
	Only RunKind
}

// A RunKind is a sort of run that a person may look for.
type RunKind string

// runKinds has the condition for each.
func runKinds() map[RunKind]string {
	return map[RunKind]string{
		"":        `TRUE`,
		"failed":  `(coalesce(outcome, '') NOT IN ('', 'done') OR exit != 0 OR ended IS NULL AND public_id NOT IN (SELECT value FROM json_each(:live)))`,
		"denied":  `denied > 0`,
		"changed": `changes ->> 'created' + (changes ->> 'changed') + (changes ->> 'moved') + (changes ->> 'deleted') + (changes ->> 'commits') > 0`,
	}
}

// Valid reports whether there is such a kind.
func (k RunKind) Valid() bool { return runKinds()[k] != "" }

// RunsBefore returns a page of up to limit runs, newest first.
func (db *DB) RunsBefore(f RunFilter, from Position, limit int) (runs []Summary, next Position, err error) {
	running, err := db.summaries(`ended IS NULL AND ? = 'failed'`, f.Only)
	if err != nil {
		return nil, 0, err
	}
	var live []RunID
	for _, run := range running {
		if run.State == Running {
			live = append(live, run.ID)
		}
	}
	ids, err := collect(db.sql, scanValue[int64], `SELECT runs.id FROM runs LEFT JOIN results ON results.run = runs.id
		WHERE runs.id < :from AND `+runKinds()[f.Only]+`
		AND NOT EXISTS (SELECT 1 FROM json_each(:words) AS word WHERE NOT instr(
			lower(public_id || ' ' || name || ' ' || project || ' ' || coalesce((SELECT group_concat(arg.value, ' ') FROM json_each(command) AS arg), '')), lower(word.value)))
		ORDER BY runs.id DESC LIMIT :limit + 1`,
		sql.Named("from", from.bound()), sql.Named("limit", limit), sql.Named("live", jsonArray(live)), sql.Named("words", jsonArray(strings.Fields(f.Text))))
	if err != nil {
		return nil, 0, err
	}
	if len(ids) > limit {
		ids, next = ids[:limit], Position(ids[limit]+1)
	}
	runs, err = db.summaries(`id IN (SELECT value FROM json_each(?))`, jsonArray(ids))
	slices.Reverse(runs)
	return runs, next, err
}

// EndedRuns returns up to limit runs that are part of no other work, and were last active
// after since, the newest first.
func (db *DB) EndedRuns(since time.Time, limit int) ([]Summary, error) {
	runs, err := db.summaries(`id IN (SELECT id FROM runs LEFT JOIN results ON results.run = id
		WHERE coalesce(ended, last_active) > ? AND coalesce(role, '') = '' ORDER BY id DESC LIMIT ?)`, since.UnixMilli(), limit)
	slices.Reverse(runs)
	return slices.DeleteFunc(runs, func(s Summary) bool { return s.State == Running }), err
}

// A HostTotal sums up a run's requests to one target. It outlives their rows.
type HostTotal struct {
	Host      string `json:"host"` // empty for the unnamed rest of a flood
	Port      uint16 `json:"port"` // 0 for a look-up
	Allowed   int    `json:"allowed"`
	Denied    int    `json:"denied"`
	BytesUp   int64  `json:"bytes_up"`
	BytesDown int64  `json:"bytes_down"`
}

// The totals are ordered by day before run, so this hops from each day to the
// next and looks the run up in it.
const selectHostTotals = `WITH RECURSIVE days(denied, day) AS (
		VALUES (0, -1), (1, -1)
		UNION ALL
		SELECT denied, (SELECT min(t.day) FROM totals AS t WHERE t.denied = days.denied AND t.day > days.day) FROM days WHERE day IS NOT NULL)
	SELECT host, port, sum(count * (verdict != 'denied')), sum(count * (verdict = 'denied')), sum(bytes_up), sum(bytes_down) FROM (
		SELECT host, port, verdict, count, bytes_up, bytes_down FROM days CROSS JOIN totals USING (denied, day) WHERE run = ?1
		UNION ALL
		SELECT host, port, verdict, count, bytes_up, bytes_down FROM untotalled WHERE run = ?1)
	GROUP BY host, port ORDER BY sum(count) DESC, host, port`

// HostsOf sums up a run by target, the most requested first.
func (db *DB) HostsOf(id RunID) (hosts []HostTotal, err error) {
	run, err := findRun(db.sql, id)
	if err != nil {
		return nil, err
	}
	err = db.snapshot(func(tx *sql.Tx) (err error) {
		hosts, err = collect(tx, func(rows *sql.Rows) (h HostTotal, err error) {
			err = rows.Scan(&h.Host, &h.Port, &h.Allowed, &h.Denied, &h.BytesUp, &h.BytesDown)
			return h, err
		}, selectHostTotals, run)
		return err
	})
	return hosts, err
}

// Unreached is a target to which a run was allowed to connect, and never could.
type Unreached struct {
	Host  string
	Port  uint16
	Cause string // of the first failure, since the run's end may have cut the last short
}

// HostPort returns the target as "host:port".
func (u Unreached) HostPort() string { return hostPort(u.Host, u.Port) }

// UnreachedBy goes by a run's requests that have ended, and finds none once some were
// deleted. A request through a parent proxy has no address even if it worked.
func (db *DB) UnreachedBy(id RunID) ([]Unreached, error) {
	run, err := findRun(db.sql, id)
	if err != nil {
		return nil, err
	}
	return collect(db.sql, func(rows *sql.Rows) (u Unreached, err error) {
		var first int64
		err = rows.Scan(&u.Host, &u.Port, &u.Cause, &first)
		return u, err
	}, `SELECT host, port, error, min(id) AS first
		FROM requests, (SELECT first_request, last_request FROM runs WHERE id = ?1 AND pruned IS NULL)
		WHERE id BETWEEN first_request AND last_request AND run = ?1 AND verdict != 'denied' AND port != 0 AND NOT wrapper
			AND (duration IS NOT NULL OR bytes_down > 0)
		GROUP BY host, port HAVING count(*) = sum(error != '' AND address = '' AND bytes_down = 0) ORDER BY first`, run)
}

// A Search chooses a page of entries.
type Search struct {
	Run    RunID // empty for all
	Denied bool
	Text   string // words that are all in "host:port method path", in either case; one may be a URL
	From   Position
	Limit  int // at least 1
}

// How many rows one call of Search looks at. Denials lie far apart in the file.
const (
	searchSpan = 25_000
	denialSpan = 2_500
)

// Search returns entries, newest first. It looks at only so many rows, so a
// page may be short or empty although there is a next one.
func (db *DB) Search(s Search) (found []Entry, next Position, err error) {
	var run, first, last int64
	bounds := `SELECT coalesce((SELECT min(id) FROM requests), 0), coalesce((SELECT max(id) FROM requests), 0)`
	if s.Run != "" {
		if run, err = findRun(db.sql, s.Run); err != nil {
			return nil, 0, err
		}
		bounds = `SELECT coalesce(first_request, 0), coalesce(last_request, 0) FROM runs WHERE id = ?`
	}
	if err := db.sql.QueryRow(bounds, run).Scan(&first, &last); err != nil {
		return nil, 0, err
	}
	last = min(last, s.From.bound()-1)
	rows, floor := `requests NOT INDEXED WHERE`, max(first, last-searchSpan+1)
	if s.Denied {
		rows = `requests INDEXED BY denials WHERE verdict = 'denied' AND`
		err := db.sql.QueryRow(`SELECT coalesce((SELECT id FROM `+rows+` id BETWEEN ?1 AND ?2 ORDER BY id DESC LIMIT 1 OFFSET ?3), ?1)`,
			first, last, denialSpan-1).Scan(&floor)
		if err != nil {
			return nil, 0, err
		}
	}
	conditions, words := searchConditions(s.Text)
	found, err = db.entries(`r.id IN (SELECT id FROM `+rows+` id BETWEEN ? AND ? AND ? IN (0, run)`+conditions+` ORDER BY id DESC LIMIT ?)`,
		slices.Concat([]any{floor, last, run}, words, []any{s.Limit})...)
	if err != nil {
		return nil, 0, err
	}
	if len(found) == s.Limit {
		floor = found[0].id
	}
	if floor > first {
		next = Position(floor)
	}
	slices.Reverse(found)
	return found, next, nil
}

// searchConditions returns what to add to a WHERE on requests, and its arguments. A URL
// also finds the tunnels to its host, of which the log has no path. Nor has it any query.
func searchConditions(text string) (conditions string, args []any) {
	for word := range strings.FieldsSeq(text) {
		word, _, _ = strings.Cut(word, "?")
		full := word
		if host, _, hasPath := strings.Cut(word, "/"); hasPath && !strings.HasSuffix(host, ":") && strings.Contains(host, ".") {
			full = "//" + word
		}
		const inText = `instr(lower(host || ':' || port || ' ' || method || ' ' || path), lower(?))`
		if u, err := url.Parse(full); err == nil && u.Host != "" {
			conditions += ` AND (host = lower(?) AND ? IN ('', CAST(port AS TEXT)) AND (method = '' OR instr(lower(path), lower(?)) = 1) OR ` + inText + `)`
			args = append(args, u.Hostname(), u.Port(), u.EscapedPath(), word)
		} else {
			conditions, args = conditions+` AND `+inText, append(args, word)
		}
	}
	return conditions, args
}
