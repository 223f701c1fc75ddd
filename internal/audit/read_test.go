package audit

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"sbx/allowlists"
)

func TestFilters(t *testing.T) {
	db := open(t, tempPath(t))
	first, second := start(t, db), start(t, db)
	early, late := allowed("early.test"), denied("late.a.test:22")
	early.Time, late.Time = noon.Add(-time.Hour), noon.Add(time.Hour).In(time.FixedZone("west", -8*3600))
	record(first, allowed("a.test"))
	record(second, early, late)
	record(first, denied("b.test"))
	must(second.Begin(allowed("open.test")))

	pattern := func(s string) *allowlists.Pattern { return new(must(allowlists.ParsePattern(s))) }
	for want, filter := range map[string]Filter{
		"a.test early.test late.a.test b.test open.test": {},
		"late.a.test b.test":                             {Denied: true},
		"a.test late.a.test b.test open.test":            {Since: noon},
		"a.test b.test":                                  {Run: RunID(strings.ToUpper(string(first.ID())))},
		"early.test late.a.test open.test":               {Run: Last},
		"late.a.test":                                    {Host: pattern("*.a.test")},
		"b.test":                                         {Host: pattern("b.test:443"), Denied: true, Run: first.ID(), Since: noon},
		"":                                               {Since: noon.Add(2 * time.Hour)},
	} {
		equal(t, fmt.Sprintf("%+v", filter), hosts(read(db, filter)), want)
	}
	wantError(t, db.Read(Filter{Run: "nope"}, nil), "`sbx runs` lists them")
}

func TestABlockedReaderDoesNotGrowTheWAL(t *testing.T) {
	path := tempPath(t)
	db, reader := open(t, path), open(t, path)
	r := start(t, db)
	record(r, allowed("a.test"), allowed("b.test"))
	must(db.sql.Exec(`PRAGMA wal_autocheckpoint = 20`))
	const bound = 1 << 20
	walAfterWrites := func() int64 {
		for range 200 {
			record(r, allowed("a.test"))
		}
		return must(os.Stat(path + "-wal")).Size()
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	blocked := func([]Entry) error {
		if size := walAfterWrites(); size > bound {
			t.Errorf("the WAL grew to %d bytes", size)
		}
		cancel()
		return nil
	}
	check(reader.Read(Filter{}, blocked))
	check(reader.Follow(ctx, Filter{}, blocked))

	// The control: an open result set does make it grow.
	rows := must(reader.sql.Query(`SELECT id FROM requests`))
	defer rows.Close()
	if !rows.Next() || walAfterWrites() <= bound {
		t.Errorf("the WAL stayed small with a result set open (%v)", rows.Err())
	}
}

// follow returns a function that polls at a time after noon, and says what was shown.
func follow(db *DB, filter Filter) func(after time.Duration) string {
	var shown []string
	f := must(db.newFollower(filter, func(entries []Entry) error {
		for _, e := range entries {
			shown = append(shown, fmt.Sprintf("%s %s open=%t count=%d", e.Host, e.Verdict, e.Open, e.Count))
		}
		return nil
	}))
	return func(after time.Duration) string {
		shown = nil
		check(db.writer.flush())
		check(f.poll(noon.Add(after)))
		return strings.Join(shown, "; ")
	}
}

func TestFollowWaitsForTheGuard(t *testing.T) {
	for _, filter := range []Filter{{}, {Denied: true}, {Run: Last}} {
		db := open(t, tempPath(t))
		r := start(t, db)
		poll := follow(db, filter)
		finish := must(r.Begin(allowed("a.test")))
		equal(t, "before the guard", poll(0), "")
		finish(overruled)
		equal(t, "after the guard", poll(0), "a.test denied open=false count=1")
		equal(t, "later", poll(time.Hour), "")
	}
}

func TestFollowShowsOpenTunnelsAndLateRefusals(t *testing.T) {
	db := open(t, tempPath(t))
	r := start(t, db)
	all, denials := follow(db, Filter{}), follow(db, Filter{Denied: true})
	long, slow := must(r.Begin(allowed("long.test"))), must(r.Begin(allowed("slow.test")))
	record(r, allowed("quick.test"))
	equal(t, "at once", all(0), "quick.test allowed open=false count=1")
	equal(t, "settled", all(holdTime), "long.test allowed open=true count=1; slow.test allowed open=true count=1")
	equal(t, "denials", denials(holdTime), "")

	long(Completion{})
	slow(overruled)
	equal(t, "ended", all(time.Hour), "slow.test denied open=false count=1")
	equal(t, "denials", denials(time.Hour), "slow.test denied open=false count=1")
}

func TestFollowShowsTheGrowthOfCountedRows(t *testing.T) {
	db := open(t, tempPath(t))
	r := start(t, db)
	flood(r, singleDenials, same(denied("a.test")))
	poll := follow(db, Filter{})
	poll(0)
	flood(r, 5, same(denied("a.test")))
	equal(t, "first", poll(0), "a.test denied open=false count=5")
	flood(r, 3, same(denied("a.test")))
	equal(t, "growth", poll(time.Hour), "a.test denied open=false count=3")
	equal(t, "none", poll(time.Hour), "")
}

func TestFollowEndsWhenTheLogIsDeleted(t *testing.T) {
	db := open(t, tempPath(t))
	record(start(t, db), denied("a.test"))
	wantError(t, db.Follow(t.Context(), Filter{}, func([]Entry) error { return os.Remove(db.path) }), "was deleted")
}
