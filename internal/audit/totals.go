package audit

import (
	"database/sql"
	"encoding/json"
	"net/netip"
	"slices"
	"sync"
	"time"

	"sbx/allowlists"
	"sbx/internal/hostaddr"
)

const (
	// Whoever writes a row whose ID is a multiple of rollUpEvery adds the rows so
	// far to the totals. That costs far less than adding each by itself.
	rollUpEvery = 1024

	// rollUpLimit is the most rows that one transaction adds.
	rollUpLimit = 2 * rollUpEvery

	// namedDenials is how many totals of denials a run gets in a day. Totals are
	// kept for good, so the rest of a flood shares one.
	namedDenials = 1000

	dayMillis = 24 * 60 * 60 * 1000
)

// Day returns the day that t counts for, as its midnight in UTC.
func Day(t time.Time) time.Time { return t.UTC().Truncate(24 * time.Hour) }

// A total sums up the like requests of one run on one day.
type total struct {
	day, run                int64
	host                    string
	port                    uint16
	verdict                 allowlists.Verdict
	reason                  allowlists.Reason
	rule                    int64
	address                 string
	count, opaque, wrappers int
	first, last             int64
	bytesUp, bytesDown      int64
	shared                  bool // it is a row of pools, with other runs in it
}

const totalColumns = `day, run, host, port, verdict, reason, rule, address, count, first, last, bytes_up, bytes_down, opaque, wrappers`

// sumOf returns a query for the totals of some requests, named by what follows FROM.
func sumOf(requests string) string {
	return `SELECT time / 86400000, run, host, port, verdict, reason, coalesce(rule, 0), address,
		sum(count), min(time), max(time), sum(bytes_up), sum(bytes_down), sum(count * (method = '')), sum(wrapper), FALSE
		FROM ` + requests + ` GROUP BY host, 1, run, port, verdict, reason, 7, address`
}

// scanTotal scans totalColumns, and then whether the total is shared.
func scanTotal(rows *sql.Rows) (t total, err error) {
	// Scanning into plain types avoids the reflection in database/sql.
	var port, count, opaque, wrappers int64
	err = rows.Scan(&t.day, &t.run, &t.host, &port, (*string)(&t.verdict), (*string)(&t.reason), &t.rule, &t.address,
		&count, &t.first, &t.last, &t.bytesUp, &t.bytesDown, &opaque, &wrappers, &t.shared)
	t.port, t.count, t.opaque, t.wrappers = uint16(port), int(count), int(opaque), int(wrappers)
	return t, err
}

// ownAddresses is a variable for the sake of tests.
var ownAddresses = hostaddr.List

// sumScanner returns a function that scans the rows of one sumOf query. It drops
// a public address, of which a host may have many.
func sumScanner() func(*sql.Rows) (total, error) {
	// They are read anew for each query, since a process may outlive an address.
	own := sync.OnceValue(func() []netip.Addr {
		ips, _ := ownAddresses() // without them, only the ranges count
		return ips
	})
	return func(rows *sql.Rows) (total, error) {
		t, err := scanTotal(rows)
		if t.address != "" && t.reason != allowlists.ReasonPrivateAddress && !isGuarded(t.address, own()) {
			t.address = ""
		}
		return t, err
	}
}

// isGuarded reports whether the address guard refuses an address unless a rule opens it.
func isGuarded(address string, own []netip.Addr) bool {
	addr, err := netip.ParseAddr(address)
	var noRules allowlists.Set
	approved := allowlists.Query{Waiver: allowlists.Approval, Address: &allowlists.Address{IP: addr, Own: slices.Contains(own, addr)}}
	return err == nil && !noRules.Decide(approved).Allowed()
}

// rollUp adds the next rows to the totals, with the pending ones that have ended.
func rollUp(tx *sql.Tx) error {
	var from, to int64
	err := tx.QueryRow(`SELECT totalled, min(totalled + ?, coalesce((SELECT max(id) FROM requests), 0)) FROM upkeep`,
		rollUpLimit).Scan(&from, &to)
	if err != nil {
		return err
	}
	sums, err := collect(tx, sumScanner(), sumOf(`untotalled WHERE id <= ? AND duration IS NOT NULL`), to)
	if err != nil {
		return err
	}
	w := totalsWriter{tx: tx, hosts: map[string]int64{}, denials: map[runDay]int{}}
	for _, t := range sums {
		if err := w.add(t); err != nil {
			return err
		}
	}
	if err := w.saveHosts(); err != nil {
		return err
	}
	_, err = tx.Exec(`DELETE FROM pending WHERE NOT EXISTS (SELECT 1 FROM requests WHERE id = pending.id AND duration IS NULL);
		INSERT INTO pending SELECT id, 0 FROM requests WHERE id > ? AND id <= ? AND duration IS NULL;
		UPDATE upkeep SET totalled = ?`, from, to, to)
	return err
}

// A totalsWriter writes totals within one transaction.
type totalsWriter struct {
	tx      *sql.Tx
	hosts   map[string]int64 // the earliest time of each
	denials map[runDay]int   // how many totals of denials there are
}

type runDay struct{ run, day int64 }

// These take totalColumns, and the first two then whether the total is denied.
// The driver keeps them prepared.
const (
	insertTotal = `INSERT INTO totals (` + totalColumns + `, denied) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`
	updateTotal = `UPDATE totals SET ` + addCounts + `
		WHERE (day, run, host, port, verdict, reason, rule, address, denied) = (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?16)`

	// What passed in learn mode stays apart for each run, since it is judged by that run's project.
	addToPool = `INSERT INTO pools (` + totalColumns + `, shared, pool)
		SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, FALSE, iif(?5 = 'allowed', mode || lists, id) FROM runs WHERE id = ?2
		ON CONFLICT DO UPDATE SET shared = shared OR run != ?2, ` + addCounts

	addCounts = `count = count + ?9, first = min(first, ?10), last = max(last, ?11),
		bytes_up = bytes_up + ?12, bytes_down = bytes_down + ?13, opaque = opaque + ?14, wrappers = wrappers + ?15`
)

func (w *totalsWriter) add(t total) error {
	denied := t.verdict == allowlists.Denied
	values := []any{t.day, t.run, t.host, int64(t.port), string(t.verdict), string(t.reason), t.rule, t.address,
		int64(t.count), t.first, t.last, t.bytesUp, t.bytesDown, int64(t.opaque), int64(t.wrappers)}
	if !denied {
		if _, err := w.tx.Exec(addToPool, values...); err != nil {
			return err
		}
	}
	values = append(values, denied)
	found, err := changesRows(w.tx, updateTotal, values...)
	if err != nil {
		return err
	}
	if !found {
		if denied && t.host != "" {
			if fits, err := w.reserveDenial(runDay{t.run, t.day}); err != nil {
				return err
			} else if !fits {
				t.host, t.port, t.reason, t.rule, t.address = "", 0, ReasonFlood, 0, ""
				return w.add(t)
			}
		}
		if _, err := w.tx.Exec(insertTotal, values...); err != nil {
			return err
		}
	}
	if first, met := w.hosts[t.host]; !met || t.first < first {
		w.hosts[t.host] = t.first
	}
	return nil
}

// saveHosts notes when the hosts that were added were first seen.
func (w *totalsWriter) saveHosts() error {
	hosts, _ := json.Marshal(w.hosts) // cannot fail
	_, err := w.tx.Exec(`INSERT INTO hosts SELECT key, value FROM json_each(?) WHERE TRUE
		ON CONFLICT DO UPDATE SET first = excluded.first WHERE first > excluded.first`, string(hosts))
	return err
}

// reserveDenial reports whether a run may have one more named total of denials on a day.
func (w *totalsWriter) reserveDenial(key runDay) (bool, error) {
	n, known := w.denials[key]
	if !known {
		err := w.tx.QueryRow(`SELECT count(*) FROM totals WHERE denied = 1 AND day = ? AND run = ? AND host != ''`,
			key.day, key.run).Scan(&n)
		if err != nil {
			return false, err
		}
	}
	w.denials[key] = n + 1
	return n < namedDenials, nil
}
