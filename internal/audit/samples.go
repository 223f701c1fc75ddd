package audit

import (
	"database/sql"
	"time"

	"sbx/allowlists"
)

// Misdirections and refusals are kept for good, like totals, and the agent chooses their
// hosts and paths. So a run gets only so many in a day.
const (
	namedStrays       = 100 // the rest share one for each secret
	samplesOfRun      = 200
	samplesOfEachHost = 20
)

// A Misdirection counts the requests of one run on one day that took a secret's
// placeholder to a host which the secret is not for.
type Misdirection struct {
	Secret      string
	Target      allowlists.Target // zero for the unnamed rest of a flood
	Run         RunID
	Count       int
	First, Last time.Time
}

// A Refusal is a sample of the requests that were denied for their method, path
// or credential. Totals count them all.
type Refusal struct {
	Target       allowlists.Target
	Run          RunID
	Reason       allowlists.Reason
	Method, Path string
}

func saveMisdirection(tx *sql.Tx, r *row, secret string) error {
	if secret == "" {
		return nil
	}
	at, host, port := r.Time.UnixMilli(), r.Target.Host(), int(r.Target.Port())
	var fits bool
	err := tx.QueryRow(`SELECT count(*) < ? OR total(secret = ? AND host = ? AND port = ?) > 0 FROM strays WHERE day = ? AND run = ?`,
		namedStrays, secret, host, port, at/dayMillis, r.run).Scan(&fits)
	if err != nil {
		return err
	} else if !fits {
		host, port = "", 0
	}
	_, err = tx.Exec(`INSERT INTO strays VALUES (?, ?, ?, ?, ?, 1, ?6, ?6)
		ON CONFLICT DO UPDATE SET count = count + 1, first = min(first, ?6), last = max(last, ?6)`, at/dayMillis, r.run, host, port, secret, at)
	return err
}

func saveRefusal(tx *sql.Tx, r *row, d allowlists.Decision) error {
	byRequest := d.Reason == allowlists.ReasonRequest || d.Reason == allowlists.ReasonCredential || d.Rule != nil && !d.Rule.Requests.IsZero()
	if d.Verdict != allowlists.Denied || r.Method == "" || !byRequest {
		return nil
	}
	at := r.Time.UnixMilli()
	_, err := tx.Exec(`INSERT INTO refusals SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8 WHERE (
			SELECT count(*) < ?9 AND total(host = ?3 AND port = ?4 AND reason = ?5) < ?10
				OR total((host, port, reason, method, path) = (?3, ?4, ?5, ?6, ?7)) > 0
			FROM refusals WHERE day = ?1 AND run = ?2)
		ON CONFLICT DO UPDATE SET last = max(last, ?8)`,
		at/dayMillis, r.run, r.Target.Host(), int(r.Target.Port()), string(d.Reason), r.Method, r.Path, at, samplesOfRun, samplesOfEachHost)
	return err
}

// Misdirections returns those of scope, oldest first. A count may take in all of the
// day of scope.Since.
func (db *DB) Misdirections(scope Scope) ([]Misdirection, error) {
	return samplesIn(db, scope, `secret, strays.count, first, last FROM strays`, func(rows *sql.Rows) (s Misdirection, err error) {
		var t rawTarget
		var first, last int64
		if err := rows.Scan(&s.Run, &t.host, &t.port, &s.Secret, &s.Count, &first, &last); err != nil {
			return s, err
		}
		s.First, s.Last = time.UnixMilli(first), time.UnixMilli(last)
		s.Target, err = t.parse()
		return s, err
	})
}

// Refusals returns those of scope, oldest first.
func (db *DB) Refusals(scope Scope) ([]Refusal, error) {
	return samplesIn(db, scope, `reason, method, path FROM refusals`, func(rows *sql.Rows) (r Refusal, err error) {
		var t rawTarget
		if err := rows.Scan(&r.Run, &t.host, &t.port, &r.Reason, &r.Method, &r.Path); err != nil {
			return r, err
		}
		r.Target, err = t.parse()
		return r, err
	})
}

// samplesIn selects the run, host and port, and then the rest of a table's columns.
func samplesIn[T Misdirection | Refusal](db *DB, scope Scope, rest string, scan func(*sql.Rows) (T, error)) ([]T, error) {
	q, err := db.newScopeQuery(scope)
	if err != nil {
		return nil, err
	}
	_ = db.writer.flush() // if it fails, the answer is only older
	return collect(db.sql, scan, `SELECT (SELECT public_id FROM runs WHERE id = run), host, port, `+rest+`
		WHERE day >= :day AND last >= :since AND `+runAndHost+` ORDER BY last`, q.args()...)
}
