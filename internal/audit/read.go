package audit

import (
	"database/sql"
	"net"
	"slices"
	"strconv"
	"time"

	"sbx/allowlists"
)

// An Entry is a row of the log. The agent chose much of its text.
type Entry struct {
	Time               time.Time
	Run                RunID
	Kind               Kind
	Host               string // empty with ReasonFlood
	Port               uint16 // 0 for a look-up
	Verdict            allowlists.Verdict
	Reason             allowlists.Reason
	Rule               string              // empty if none matched
	Requests           allowlists.Requests // the rule's methods and paths
	Origin             allowlists.Origin
	Method, Path       string
	Misdirected        string // the name of a secret whose placeholder it took to another host
	Count              int    // of the requests that it stands for
	Open               bool   // its end is not recorded, nor are the fields below
	Address            string
	Status             int
	BytesUp, BytesDown int64
	Duration           time.Duration
	Error              string

	id        int64
	collapsed bool
}

// HostPort returns the entry's target as "host:port", or a look-up's bare name.
func (e Entry) HostPort() string { return hostPort(e.Host, e.Port) }

func hostPort(host string, port uint16) string {
	if port == 0 {
		return host
	}
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// parseTarget turns a row's host and port back into the target that they were.
func parseTarget(host string, port uint16) (allowlists.Target, error) {
	if port == 0 {
		return allowlists.ParseName(host)
	}
	return allowlists.ParseTarget(hostPort(host, port), 0)
}

// A Filter chooses entries. The zero Filter takes all.
type Filter struct {
	Denied bool
	Since  time.Time
	Run    RunID
	Host   *allowlists.Pattern
}

func (f Filter) skipsHost(e Entry) bool {
	if f.Host == nil {
		return false
	}
	target, err := parseTarget(e.Host, e.Port)
	return err != nil || !f.Host.Matches(target)
}

func (f Filter) skipsVerdict(e Entry) bool { return f.Denied && e.Verdict != allowlists.Denied }

// Read passes the chosen entries to show, oldest first, a page at a time. The
// file is not in use while show runs, so show may block for as long as it likes.
func (db *DB) Read(filter Filter, show func([]Entry) error) error {
	c, err := db.newCursor(filter)
	if err != nil {
		return err
	}
	return c.advance(func(page []Entry) error { return showAny(slices.DeleteFunc(page, filter.skipsVerdict), show) })
}

func showAny(entries []Entry, show func([]Entry) error) error {
	if len(entries) == 0 {
		return nil
	}
	return show(entries)
}

// pageSpan is how many rows one query covers, however few of them it takes.
const pageSpan = 1000

// A cursor walks the requests by ID, which is the order of their commits.
type cursor struct {
	db     *DB
	filter Filter
	run    int64 // the filter's run, or 0
	after  int64 // the last ID that was passed
}

func (db *DB) newCursor(filter Filter) (c *cursor, err error) {
	c = &cursor{db: db, filter: filter}
	if filter.Run != "" {
		if c.run, err = findRun(db.sql, filter.Run); err != nil {
			return nil, err
		}
	}
	if !filter.Since.IsZero() {
		err = db.sql.QueryRow(`SELECT coalesce(
			(SELECT min(id) - 1 FROM requests INDEXED BY requests_by_time WHERE time >= ?),
			(SELECT max(id) FROM requests), 0)`, filter.Since.UnixMilli()).Scan(&c.after)
	}
	return c, err
}

// advance passes on the entries up to the present end of the log. With a filter
// for denials it also passes open entries, which may yet become one.
func (c *cursor) advance(visit func([]Entry) error) error {
	bounds := `SELECT (SELECT min(id) FROM requests), (SELECT max(id) FROM requests)`
	if c.run != 0 {
		bounds = `SELECT first_request, last_request FROM runs WHERE id = ?`
	}
	var first, last sql.NullInt64
	if err := c.db.sql.QueryRow(bounds, c.run).Scan(&first, &last); err != nil {
		return err
	}
	rows, ids := `requests WHERE id > ?1`, `r.id > ?1 AND r.id <= ?2`
	if c.filter.Denied {
		rows = `requests INDEXED BY denials WHERE verdict = 'denied' AND id > ?1`
		ids = `r.id IN (SELECT id FROM ` + rows + ` AND id <= ?2
			UNION ALL SELECT id FROM pending WHERE id > ?1 AND id <= ?2
			UNION ALL SELECT id FROM requests WHERE id > max(?1, (SELECT totalled FROM upkeep)) AND id <= ?2 AND duration IS NULL)`
	}
	for c.after = max(c.after, first.Int64-1); c.after < last.Int64; {
		var end int64
		err := c.db.sql.QueryRow(`SELECT coalesce((SELECT id FROM `+rows+` AND id <= ?2 ORDER BY id LIMIT 1 OFFSET ?3), ?2)`,
			c.after, last.Int64, pageSpan-1).Scan(&end)
		if err != nil {
			return err
		}
		page, err := c.db.entries(ids+` AND time >= ?3 AND ?4 IN (0, run)`, c.after, end, c.filter.Since.UnixMilli(), c.run)
		if err != nil {
			return err
		}
		c.after = end
		if err := visit(slices.DeleteFunc(page, c.filter.skipsHost)); err != nil {
			return err
		}
	}
	return nil
}

// entries returns the requests r that meet a condition on their IDs.
func (db *DB) entries(condition string, args ...any) ([]Entry, error) {
	return collect(db.sql, scanEntry, `SELECT r.id, time, public_id, kind, host, port, verdict, reason,
		coalesce(pattern, ''), coalesce(methods, '[]'), coalesce(paths, '[]'), coalesce(list, ''), coalesce(file, ''), coalesce(line, 0),
		method, path, stray, collapsed, count, address, status, bytes_up, bytes_down, duration, error
		FROM requests AS r NOT INDEXED CROSS JOIN runs ON runs.id = run LEFT JOIN rules ON rules.id = rule
		WHERE `+condition+` ORDER BY r.id`, args...)
}

func scanEntry(rows *sql.Rows) (Entry, error) {
	var (
		e              Entry
		began          int64
		methods, paths string
		duration       sql.NullInt64
	)
	err := rows.Scan(&e.id, &began, (*string)(&e.Run), (*string)(&e.Kind), &e.Host, &e.Port, (*string)(&e.Verdict), (*string)(&e.Reason),
		&e.Rule, &methods, &paths, &e.Origin.List, &e.Origin.File, &e.Origin.Line,
		&e.Method, &e.Path, &e.Misdirected, &e.collapsed, &e.Count, &e.Address, &e.Status, &e.BytesUp, &e.BytesDown, &duration, &e.Error)
	e.Time, e.Open, e.Duration = time.UnixMilli(began), !duration.Valid, time.Duration(duration.Int64)*time.Millisecond
	if err == nil {
		e.Requests, err = parseRequests(methods, paths)
	}
	return e, err
}
