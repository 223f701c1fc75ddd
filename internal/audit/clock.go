package audit

import (
	"database/sql"
	"fmt"
	"math"
	"time"

	"sbx/internal/hint"
	"sbx/internal/text/units"
)

// A clock that jumps ahead makes every row look old, and looks just like a
// long absence. So after either, nothing is deleted for its age until the user
// has had time to read a warning.
const (
	minJump     = 7 * 24 * time.Hour // or a third of the time that rows are kept, if that is more
	gracePeriod = 7 * 24 * time.Hour

	// clockSlack keeps most calls from having to write.
	clockSlack = time.Hour

	// noCutoff is earlier than every row.
	noCutoff = math.MinInt64
)

// cutoff returns the time before which rows have expired. While it distrusts the
// clock for the sake of some rows, it gives a warning once a day.
func (db *DB) cutoff(keep time.Duration, now time.Time) (cutoff int64, warning, err error) {
	if keep <= 0 {
		return noCutoff, nil, nil
	}
	cutoff = now.Add(-keep).UnixMilli()
	var checked, jumped sql.NullInt64
	var haveExpired bool
	err = db.sql.QueryRow(`SELECT checked, jumped, EXISTS (SELECT 1 FROM requests WHERE time < ?) FROM upkeep`, cutoff).
		Scan(&checked, &jumped, &haveExpired)
	if err != nil {
		return noCutoff, nil, err
	}

	last := time.UnixMilli(checked.Int64)
	if checked.Valid && now.Sub(last) > max(minJump, keep/3) {
		jumped = sql.NullInt64{Int64: now.UnixMilli(), Valid: true}
	}
	// A clock that is set back to before its jump is trusted again.
	sinceJump := now.Sub(time.UnixMilli(jumped.Int64))
	jumped.Valid = jumped.Valid && sinceJump > -minJump && sinceJump < gracePeriod
	newDay := !Day(now).Equal(Day(last))
	if newDay || now.Sub(last).Abs() > clockSlack {
		if err := db.exec(`UPDATE upkeep SET checked = ?, jumped = ?`, now.UnixMilli(), jumped); err != nil {
			return noCutoff, nil, err
		}
	}
	if !jumped.Valid {
		return cutoff, nil, nil
	}
	if newDay && haveExpired {
		warning = hint.With(fmt.Errorf("the clock says %s, after a long gap in the log; requests older than %s will be deleted in %s",
			now.Format(time.DateOnly), units.Duration(keep), units.Duration((gracePeriod-sinceJump).Round(time.Hour))),
			"if the date is wrong, set the clock; if it is right, there is nothing to do")
	}
	return noCutoff, warning, nil
}
