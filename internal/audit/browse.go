package audit

import (
	"database/sql"
	"errors"
	"math"
	"slices"
	"strings"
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

// RunsBefore returns a page of up to limit runs, newest first.
func (db *DB) RunsBefore(from Position, limit int) (runs []Summary, next Position, err error) {
	err = db.sql.QueryRow(`SELECT coalesce((SELECT id + 1 FROM runs WHERE id < ? ORDER BY id DESC LIMIT 1 OFFSET ?), 0)`,
		from.bound(), limit).Scan(&next)
	if err != nil {
		return nil, 0, err
	}
	runs, err = db.summaries(`id IN (SELECT id FROM runs WHERE id >= ? AND id < ? ORDER BY id LIMIT ?)`, next, from.bound(), limit)
	slices.Reverse(runs)
	return runs, next, err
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

// A Search chooses a page of entries.
type Search struct {
	Run    RunID // empty for all
	Denied bool
	Text   string // part of "host:port method path", in either case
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
	found, err = db.entries(`r.id IN (SELECT id FROM `+rows+` id BETWEEN ?1 AND ?2 AND ?3 IN (0, run)
		AND (?4 = '' OR instr(lower(host || ':' || port || ' ' || method || ' ' || path), lower(?4))) ORDER BY id DESC LIMIT ?5)`,
		floor, last, run, strings.TrimSpace(s.Text), s.Limit)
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
