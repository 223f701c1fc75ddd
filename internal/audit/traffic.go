package audit

import (
	"cmp"
	"database/sql"
	"slices"
	"sort"
	"time"
)

// A DayTraffic counts the requests of one day. Those that passed in learn mode
// count as allowed.
type DayTraffic struct {
	Day             time.Time
	Allowed, Denied int
}

// TrafficByDay returns the days that had requests, from the Day of since on,
// oldest first.
func (db *DB) TrafficByDay(since time.Time) (days []DayTraffic, err error) {
	err = db.snapshot(func(tx *sql.Tx) (err error) {
		days, err = collect(tx, func(rows *sql.Rows) (d DayTraffic, err error) {
			var day int64
			err = rows.Scan(&day, &d.Allowed, &d.Denied)
			d.Day = time.UnixMilli(day * dayMillis).UTC()
			return d, err
		}, `SELECT day, sum(n * NOT denied), sum(n * denied) FROM (
				SELECT denied, day, sum(count) AS n FROM totals WHERE denied = 1 AND day >= :day GROUP BY day
				UNION ALL SELECT FALSE, day, sum(count) FROM pools WHERE day >= :day GROUP BY day
				UNION ALL SELECT verdict = 'denied', time / 86400000, count FROM untotalled)
			WHERE day >= :day GROUP BY day ORDER BY day`, sql.Named("day", since.UnixMilli()/dayMillis))
		return err
	})
	return days, err
}

// Traffic counts requests.
type Traffic struct {
	Allowed int `json:"allowed"`
	Denied  int `json:"denied"`
}

// TrafficFrom counts the requests from each of starts, which ascend, to the next, and from
// the last one on. Like Scope.Since, a start is exact while the rows of its day last.
func (db *DB) TrafficFrom(starts []time.Time) ([]Traffic, error) {
	days, err := db.TrafficByDay(starts[0])
	if err != nil {
		return nil, err
	}
	counts := make([]Traffic, len(starts))
	count := func(from time.Time, t Traffic) {
		if i := sort.Search(len(starts), func(i int) bool { return starts[i].After(from) }) - 1; i >= 0 {
			counts[i].Allowed, counts[i].Denied = counts[i].Allowed+t.Allowed, counts[i].Denied+t.Denied
		}
	}
	return counts, db.snapshot(func(tx *sql.Tx) error {
		for _, day := range days {
			// Rows are slow to count, so the day's longest part gets what the others leave of its total.
			parts, rest := cutDay(day.Day, starts), Traffic{day.Allowed, day.Denied}
			for _, part := range parts[1:] {
				var t Traffic
				err := tx.QueryRow(`SELECT coalesce(sum(count * (verdict != 'denied')), 0), coalesce(sum(count * (verdict = 'denied')), 0)
					FROM requests INDEXED BY requests_by_time WHERE time >= ? AND time < ?`, part.from.UnixMilli(), part.to.UnixMilli()).Scan(&t.Allowed, &t.Denied)
				if err != nil {
					return err
				}
				count(part.from, t)
				rest = Traffic{max(0, rest.Allowed-t.Allowed), max(0, rest.Denied-t.Denied)}
			}
			count(parts[0].from, rest)
		}
		return nil
	})
}

type period struct{ from, to time.Time }

// cutDay returns the parts into which cuts divide a day, the longest first.
func cutDay(day time.Time, cuts []time.Time) []period {
	parts := []period{{day, day.Add(24 * time.Hour)}}
	for _, cut := range cuts {
		if last := &parts[len(parts)-1]; cut.After(last.from) && cut.Before(last.to) {
			next := period{cut, last.to}
			last.to = cut
			parts = append(parts, next)
		}
	}
	slices.SortStableFunc(parts, func(a, b period) int { return cmp.Compare(b.to.Sub(b.from), a.to.Sub(a.from)) })
	return parts
}
