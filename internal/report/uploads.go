package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
)

// A day's upload to a host is unusual if it reaches uploadFloor, and is over
// uploadFactor times that of each of the baselineDays before.
const (
	uploadFloor  = 10 << 20
	uploadFactor = 4
	baselineDays = 7
)

type hostDay struct {
	host string
	day  int64 // its midnight, in seconds since 1970
}

func hostDayOf(u audit.Use) hostDay { return hostDay{u.Target.Host(), u.Day.Unix()} }

func (k hostDay) date() time.Time { return time.Unix(k.day, 0).UTC() }

// bytesSent holds the bytes that were sent to each host on each day.
type bytesSent map[hostDay]int64

func (t bytesSent) add(u audit.Use) {
	if u.BytesUp > 0 && u.Verdict != allowlists.Denied {
		t[hostDayOf(u)] += u.BytesUp
	}
}

// span returns the hosts of t, and its first day. t must not be empty.
func (t bytesSent) span() (hosts []string, first time.Time) {
	keys := slices.Collect(maps.Keys(t))
	for _, key := range keys {
		hosts = append(hosts, key.host)
	}
	slices.Sort(hosts)
	return slices.Compact(hosts), slices.MinFunc(keys, func(a, b hostDay) int { return cmp.Compare(a.day, b.day) }).date()
}

// unusual returns the unusual uploads in scope, the largest first. What is usual
// for a host is taken from all projects.
func (t bytesSent) unusual(db *audit.DB, scope audit.Scope) ([]Upload, error) {
	uploads := []Upload{}
	if maps.DeleteFunc(t, func(_ hostDay, bytes int64) bool { return bytes < uploadFloor }); len(t) == 0 {
		return uploads, nil
	}
	history := bytesSent{}
	hosts, first := t.span()
	if err := db.Uses(audit.Scope{Since: first.AddDate(0, 0, -baselineDays), Hosts: hosts, MergeRuns: true}, history.add); err != nil {
		return nil, err
	}
	if maps.DeleteFunc(t, func(key hostDay, bytes int64) bool { return bytes <= uploadFactor*history.usual(key) }); len(t) == 0 {
		return uploads, nil
	}
	senders, err := t.senders(db, scope)
	for key, bytes := range t {
		uploads = append(uploads, Upload{key.host, key.date().Format(time.DateOnly), bytes, history.usual(key), largestFirst(senders[key])})
	}
	slices.SortFunc(uploads, func(a, b Upload) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Day, b.Day))
	})
	return uploads, err
}

// usual returns the most that the host was sent on one of the days before.
func (t bytesSent) usual(key hostDay) (most int64) {
	for back := 1; back <= baselineDays; back++ {
		most = max(most, t[hostDay{key.host, key.date().AddDate(0, 0, -back).Unix()}])
	}
	return most
}

// senders returns the bytes of t that each run sent.
func (t bytesSent) senders(db *audit.DB, scope audit.Scope) (map[hostDay]map[audit.RunID]int64, error) {
	parts := map[hostDay]map[audit.RunID]int64{}
	for key := range t {
		parts[key] = map[audit.RunID]int64{}
	}
	hosts, first := t.span()
	if scope.Hosts, scope.MergeRuns = hosts, false; first.After(scope.Since) {
		scope.Since = first
	}
	return parts, db.Uses(scope, func(u audit.Use) {
		if runs := parts[hostDayOf(u)]; runs != nil && u.BytesUp > 0 && u.Verdict != allowlists.Denied {
			runs[u.Run] += u.BytesUp
		}
	})
}
