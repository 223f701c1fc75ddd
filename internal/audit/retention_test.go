package audit

import (
	"context"
	"os"
	"testing"
	"time"
)

var ninetyDays = Retention{Keep: 90 * day}

func rowCount(db *DB) int { return scalar(db, `SELECT count(*) FROM requests`) }

func TestOldRowsGoAndTheRestStays(t *testing.T) {
	db := open(t, tempPath(t))
	live, killed := start(t, db), start(t, db)
	old := noon.Add(-91 * day)
	finish := must(live.Begin(at(old, allowed("open.test"))))
	must(killed.Begin(at(old, allowed("killed.test"))))
	killed.release()
	record(live, at(old, denied("old.test")), at(noon.Add(-89*day), denied("new.test")), at(old, allowed("last.test")))
	before := uses(db, Scope{})
	f := must(db.newFollower(Filter{Denied: true}, func([]Entry) error { return nil }))
	check(f.poll(noon))

	check(db.maintain(t.Context(), ninetyDays, noon))
	equal(t, "rows", hosts(read(db, Filter{})), "open.test new.test last.test")
	equalSums(t, "uses", uses(db, Scope{}), before)
	equal(t, "runs", len(must(db.Runs())), 2)
	tally := must(db.Tally(live.id))
	equal(t, "denied targets", len(tally.Denied), 2)
	equal(t, "other denials", tally.Unlisted, 0)

	var followed []Entry
	f.show = func(page []Entry) error {
		followed = append(followed, page...)
		return nil
	}
	finish(overruled)
	record(live, denied("next.test"))
	check(live.Flush())
	check(f.poll(noon))
	equal(t, "followed", hosts(followed), "open.test next.test")
	equal(t, "denials", uses(db, Scope{Denied: true}).count(), 4)
}

func TestTheFileShrinksToItsLimit(t *testing.T) {
	const rows, limit = 30000, 1 << 20
	db := open(t, tempPath(t))
	start(t, db)
	fill(db.sql, rows, noon, `'a.test'`, `'allowed'`)
	must(db.sql.Exec(`PRAGMA wal_checkpoint`))
	if size := must(os.Stat(db.path)).Size(); size < 4*limit {
		t.Fatalf("it has only %d bytes to begin with", size)
	}

	check(db.maintain(t.Context(), Retention{MaxSize: limit}, noon))
	if size := must(os.Stat(db.path)).Size(); size > limit || size < limit/2 {
		t.Errorf("it has %d bytes, want just under %d", size, limit)
	}
	equal(t, "the rows left are the newest", scalar(db, `SELECT min(id) FROM requests`), rows-rowCount(db)+1)
	equal(t, "requests", uses(db, Scope{}).count(), rows)

	wantError(t, db.maintain(t.Context(), Retention{MaxSize: 1}, noon), "raise max-size")
	equal(t, "rows", rowCount(db), minRows)
}

func TestMaintainTakesOneShortStepAtLeast(t *testing.T) {
	db := open(t, tempPath(t))
	start(t, db)
	fill(db.sql, 3*pruneLimit, noon.Add(-100*day), `'a.test'`, `'allowed'`)
	ended, cancel := context.WithCancel(t.Context())
	cancel()

	lock := must(lockMaintenance(db.path))
	check(db.maintain(ended, ninetyDays, noon))
	equal(t, "rows while another process is at work", rowCount(db), 3*pruneLimit)
	lock.Unlock()

	check(db.maintain(ended, ninetyDays, noon))
	equal(t, "rows", rowCount(db), 2*pruneLimit)
}

func TestMaintainWritesNothingIfNothingIsDue(t *testing.T) {
	db := open(t, tempPath(t))
	start(t, db)
	fill(db.sql, 10, noon, `'a.test'`, `'allowed'`)
	retention := Retention{Keep: day, MaxSize: 1 << 20}
	check(db.maintain(t.Context(), retention, noon))
	before := scalar(db, `SELECT total_changes()`)
	check(db.maintain(t.Context(), retention, noon.Add(time.Minute)))
	equal(t, "changes", scalar(db, `SELECT total_changes()`), before)
}

func TestAClockFarAheadDeletesNothingUnnoticed(t *testing.T) {
	db := open(t, tempPath(t))
	start(t, db)
	fill(db.sql, 10, noon.Add(-89*day), `'a.test'`, `'allowed'`)
	fill(db.sql, 10, noon, `'a.test'`, `'allowed'`)
	maintain := func(now time.Time) error { return db.maintain(t.Context(), ninetyDays, now) }
	check(maintain(noon))

	future := noon.AddDate(10, 0, 0)
	wantError(t, maintain(future), "the clock says 2037-01-07")
	check(maintain(future.Add(2 * time.Hour))) // one warning a day
	wantError(t, maintain(future.Add(6*day)), "will be deleted in 1d")
	equal(t, "rows while the clock is wrong", rowCount(db), 20)

	check(maintain(noon.Add(2 * day)))
	equal(t, "rows once it is set back", rowCount(db), 10)

	wantError(t, maintain(future), "if the date is wrong")
	check(maintain(future.Add(gracePeriod)))
	equal(t, "rows if it was right after all", rowCount(db), 1)
}

// BenchmarkRequestWhilePruning reports how long the slowest request waited.
func BenchmarkRequestWhilePruning(b *testing.B) {
	db := open(b, tempPath(b))
	start(b, db)
	fill(db.sql, 500_000, noon.Add(-200*day), `(i % 50) || '.test'`, `'allowed'`)
	for range 500_000 / rollUpLimit {
		check(db.write(rollUp))
	}
	r := start(b, open(b, db.path))
	ctx, cancel := context.WithCancel(b.Context())
	done := make(chan error)
	go func() { done <- db.maintain(ctx, ninetyDays, noon) }()

	var slowest time.Duration
	for b.Loop() {
		began := time.Now()
		record(r, allowed("a.test"))
		slowest = max(slowest, time.Since(began))
		time.Sleep(time.Millisecond) // the pace of a busy run
	}
	cancel()
	check(<-done)
	b.ReportMetric(slowest.Seconds()*1000, "slowest-ms")
}
