package audit

import (
	"fmt"
	"slices"
	"testing"
)

func TestSearchStopsAndHandsBackAPosition(t *testing.T) {
	path := tempPath(t)
	db := open(t, path)
	r := start(t, db)
	record(r, denied("needle.test"))
	check(r.Flush())
	raw(path, fmt.Sprintf(`WITH RECURSIVE counter(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM counter WHERE i < %d)
		INSERT INTO requests (time, run, kind, host, port, verdict, reason, method, path, collapsed, duration)
		SELECT time, run, kind, 'hay.test', port, iif(i %% %d, 'allowed', 'denied'), reason, '', '', 0, 1 FROM counter, requests WHERE id = 1`,
		searchSpan, searchSpan/denialSpan))

	for _, onlyDenied := range []bool{false, true} {
		search := Search{Text: "NEEDLE", Denied: onlyDenied, Limit: 10}
		found, next, err := db.Search(search)
		if err != nil || len(found) != 0 || next == 0 {
			t.Fatalf("%+v found %d, next %d, %v; want nothing yet, and a next page", search, len(found), next, err)
		}
		search.From = next
		found, next, err = db.Search(search)
		if err != nil || len(found) != 1 || found[0].Host != "needle.test" || next != 0 {
			t.Errorf("%+v found %v, next %d, %v; want the oldest row, and the end", search, found, next, err)
		}
	}
}

func TestHostsOfJoinsTotalsAndRows(t *testing.T) {
	db := open(t, tempPath(t))
	mine, other := start(t, db), start(t, db)
	later := allowed("a.test")
	later.Time = noon.AddDate(0, 0, 3)
	record(mine, allowed("a.test"), later, denied("b.test"))
	record(other, allowed("a.test"), denied("c.test"))
	check(mine.Flush())
	check(db.write(rollUp))
	must(mine.Begin(allowed("a.test")))(Completion{BytesUp: 5, BytesDown: 7})

	want := []HostTotal{{"a.test", 443, 3, 0, 5, 7}, {"b.test", 443, 0, 1, 0, 0}}
	if got := must(db.HostsOf(mine.ID())); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
