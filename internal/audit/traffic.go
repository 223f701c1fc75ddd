package audit

import (
	"database/sql"
	"time"

	"sbx/allowlists"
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

// A RuleName identifies a rule wherever it stands in its list.
type RuleName struct {
	List, Pattern string
	Requests      allowlists.Requests
	Deny          bool
}

// A RuleUse counts the requests that a rule decided.
type RuleUse struct {
	Count int
	Last  time.Time
}

// RuleUses returns the use of each rule that had any, from the Day of since on.
func (db *DB) RuleUses(since time.Time) (map[RuleName]RuleUse, error) {
	uses := map[RuleName]RuleUse{}
	err := db.snapshot(func(tx *sql.Tx) error {
		return each(tx, func(rows *sql.Rows) error {
			var name RuleName
			var methods, paths string
			var count int
			var last int64
			err := rows.Scan(&name.List, &name.Pattern, &methods, &paths, &name.Deny, &count, &last)
			if err == nil {
				name.Requests, err = parseRequests(methods, paths)
			}
			uses[name] = RuleUse{count, time.UnixMilli(last)}
			return err
		}, `SELECT list, pattern, methods, paths, deny, sum(n), max(latest) FROM (
				SELECT rule, sum(count) AS n, max(last) AS latest FROM totals WHERE denied = 1 AND day >= :day AND rule != 0 GROUP BY rule
				UNION ALL SELECT rule, sum(count), max(last) FROM pools WHERE day >= :day GROUP BY rule
				UNION ALL SELECT rule, count, time FROM untotalled WHERE +time >= :day * 86400000)
			JOIN rules ON rules.id = rule GROUP BY list, pattern, methods, paths, deny`, sql.Named("day", since.UnixMilli()/dayMillis))
	})
	return uses, err
}
