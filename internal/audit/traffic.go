package audit

import (
	"database/sql"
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
