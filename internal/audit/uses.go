package audit

import (
	"database/sql"
	"errors"
	"math"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"sbx/allowlists"
)

// A Scope chooses requests by when they began, and by their run. The zero Scope
// takes all. Since is exact to the millisecond while the rows of its day last,
// and after that may take in more of that day.
type Scope struct {
	Since   time.Time
	Project string
	Folders []string // those of further runs that belong to Project
	Runs    []RunID
	Hosts   []string // far quicker than leaving out the others afterwards; RunsIn ignores it
	Denied  bool     // only denials

	// MergeRuns lets runs with the same mode and lists share a Use of allowed
	// requests, which is far quicker over many days. They come from the table pools.
	MergeRuns bool
}

// A Use sums up like requests of one run on one day. It outlives their rows.
type Use struct {
	Target             allowlists.Target // port 0 for a look-up; zero for the unnamed rest of a flood
	Run                RunID
	Shared             bool      // other runs have a part in it; see Scope.MergeRuns
	Day                time.Time // as the function Day gives it
	Verdict            allowlists.Verdict
	Reason             allowlists.Reason
	Rule               string              // empty if none matched
	Requests           allowlists.Requests // the rule's methods and paths
	Origin             allowlists.Origin
	Guarded            netip.Addr // the address connected to or refused, if it needs `private` or an address rule
	Count              int
	Opaque             int // how many of them had no method: tunnels and look-ups
	Wrappers           int // how many of those were tunnels whose requests are counted too
	First, Last        time.Time
	BytesUp, BytesDown int64 // of the requests that have ended
}

// A scopeQuery is a Scope, with the values that its SQL needs.
type scopeQuery struct {
	Scope
	since int64
	runs  []int64 // the rows of Runs

	// The runs with a total that began before since and went on after it. Their
	// first day is summed from rows.
	split []int64

	openDay int64 // the first day with a row that is not in the totals yet
}

func (db *DB) newScopeQuery(scope Scope) (*scopeQuery, error) {
	q := &scopeQuery{Scope: scope, since: scope.Since.UnixMilli()}
	for _, id := range scope.Runs {
		run, err := findRun(db.sql, id)
		if err != nil {
			return nil, err
		}
		q.runs = append(q.runs, run)
	}
	return q, nil
}

// args returns the values that the queries below may name.
func (q *scopeQuery) args() []any {
	day := q.since / dayMillis
	return []any{
		sql.Named("since", q.since), sql.Named("day", day), sql.Named("midnight", (day+1)*dayMillis),
		sql.Named("project", q.Project), sql.Named("folders", jsonArray(q.Folders)),
		sql.Named("runs", jsonArray(q.runs)), sql.Named("denied", q.Denied),
		sql.Named("hosts", jsonArray(q.Hosts)), sql.Named("split", jsonArray(q.split)), sql.Named("openDay", q.openDay),
	}
}

// A plus sign before a column keeps SQLite from searching by it.
const (
	chosenRuns = `SELECT id FROM runs WHERE (:project IN ('', project) OR project IN (SELECT value FROM json_each(:folders)))
		AND (:runs = '[]' OR id IN (SELECT value FROM json_each(:runs)))`
	splitRuns = `SELECT value FROM json_each(:split)`

	runAndHost = `(:project = '' AND :runs = '[]' OR +run IN (` + chosenRuns + `))
		AND (:hosts = '[]' OR +host IN (SELECT value FROM json_each(:hosts)))`
	totalChosen  = `denied IN (1, :denied) AND last >= :since AND ` + runAndHost
	rowChosen    = `+time >= :since AND (NOT :denied OR verdict = 'denied') AND ` + runAndHost
	totalIsSplit = `day = :day AND +run IN (` + splitRuns + `)`
	rowIsSplit   = `+run IN (` + splitRuns + `) AND +time < :midnight`

	// These totals lie wholly within the scope.
	wholeTotals  = `SELECT ` + totalColumns + `, FALSE FROM totals WHERE ` + totalChosen + ` AND NOT (` + totalIsSplit + `)`
	mergedTotals = `SELECT ` + totalColumns + `, shared FROM pools WHERE day > :day AND ` + runAndHost
)

// Uses passes on what was asked for in scope, one by one and in no order. A target
// may come many times. The log is being read meanwhile, so visit must not wait.
func (db *DB) Uses(scope Scope, visit func(Use)) error {
	q, err := db.newScopeQuery(scope)
	if err != nil {
		return err
	}
	return db.snapshot(func(tx *sql.Tx) error {
		builder := newUseBuilder(tx)
		return q.totals(db, tx, func(t total) error {
			use, err := builder.use(t)
			if err == nil {
				visit(use)
			}
			return err
		})
	})
}

func (q *scopeQuery) totals(db *DB, tx *sql.Tx, visit func(total) error) (err error) {
	q.split, err = collect(tx, scanValue[int64], `SELECT id FROM runs WHERE (pruned IS NULL OR pruned < :since)
		AND id IN (SELECT run FROM totals WHERE day = :day AND first < :since AND `+totalChosen+`)`, q.args()...)
	if err != nil {
		return err
	}
	err = tx.QueryRow(`SELECT coalesce(min(time), ?) / 86400000 FROM untotalled`, math.MaxInt64).Scan(&q.openDay)
	if err != nil {
		return err
	}
	var visiting sync.Mutex
	read := func(tx *sql.Tx, scan func(*sql.Rows) (total, error), query string) error {
		return each(tx, func(rows *sql.Rows) error {
			t, err := scan(rows)
			if err != nil {
				return err
			}
			visiting.Lock()
			defer visiting.Unlock()
			return visit(t)
		}, query, q.args()...)
	}
	// Data that no roll-up can change needs no common snapshot, so other connections read it in parallel.
	var parallel errgroup.Group
	readInParallel := func(scan func(*sql.Rows) (total, error), query string) {
		parallel.Go(func() error { return db.readOnNewConn(func(tx *sql.Tx) error { return read(tx, scan, query) }) })
	}
	if len(q.split) > 0 {
		readInParallel(sumScanner(), sumOf(q.splitRows()))
	}
	whole := wholeTotals + ` AND day >= :day`
	if q.MergeRuns && !q.Denied && q.Project == "" && len(q.runs) == 0 {
		readInParallel(scanTotal, mergedTotals+` AND day < :openDay`)
		whole = wholeTotals + ` AND day = :day UNION ALL ` + wholeTotals + ` AND denied = 1 AND day > :day
			UNION ALL ` + mergedTotals + ` AND day >= :openDay`
	}
	return errors.Join(
		read(tx, scanTotal, whole),
		read(tx, sumScanner(), sumOf(`untotalled WHERE `+rowChosen+` AND NOT (`+rowIsSplit+`)`)),
		parallel.Wait())
}

// splitRows names the rows of the split runs' first day. Reading a range of IDs
// is quicker than following the index of times to each row.
func (q *scopeQuery) splitRows() string {
	const times = `FROM requests INDEXED BY requests_by_time
		WHERE time BETWEEN :since AND min(:midnight, (SELECT max(last_active) FROM runs WHERE id IN (` + splitRuns + `)))`
	rows := `requests NOT INDEXED WHERE `
	if q.Denied {
		rows = `requests INDEXED BY denials WHERE verdict = 'denied' AND `
	}
	return rows + `id BETWEEN (SELECT min(id) ` + times + `) AND (SELECT max(id) ` + times + `) AND ` + rowIsSplit + ` AND ` + rowChosen
}

// snapshot lets read see the log as it is at one moment, while others move rows
// into the totals. It has a connection of its own, so no request waits for it.
func (db *DB) snapshot(read func(*sql.Tx) error) error {
	_ = db.writer.flush() // if it fails, the answer is only older
	return db.readOnNewConn(read)
}

func (db *DB) readOnNewConn(read func(*sql.Tx) error) error {
	conn, err := connect(db.path, readOnly)
	if err != nil {
		return err
	}
	defer conn.Close()
	return transact(conn, read)
}
