package audit

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"sbx/allowlists"
)

// flood records n requests, from many goroutines.
func flood(r *Recorder, n int, request func(i int) Request) {
	const workers = 50
	var wg sync.WaitGroup
	for w := range workers {
		wg.Go(func() {
			for i := w; i < n; i += workers {
				record(r, request(i))
			}
		})
	}
	wg.Wait()
}

func same(r Request) func(int) Request { return func(int) Request { return r } }

func countOf(entries []Entry) (n int) {
	for _, e := range entries {
		n += e.Count
	}
	return n
}

func TestRepeatedDenialsCollapse(t *testing.T) {
	db := open(t, tempPath(t))
	r := start(t, db)
	flood(r, 3000, same(denied("a.test")))
	entries := read(db, Filter{})
	equal(t, "rows", len(entries), singleDenials+1)
	equal(t, "sum", countOf(entries), 3000)
	equal(t, "tally", must(db.Tally(Last)).Denied[0].Count, 3000)

	later := denied("a.test")
	later.Time = noon.Add(collapseWindow)
	record(r, later, later)
	record(start(t, db), denied("a.test"), denied("a.test"))
	equal(t, "rows after a new minute and a new run", len(read(db, Filter{})), singleDenials+5)
}

func TestEndlessNamesTakeBoundedRows(t *testing.T) {
	db := open(t, tempPath(t))
	flood(start(t, db), 3000, func(i int) Request { return denied(fmt.Sprintf("n%d.test", i)) })
	entries := read(db, Filter{})
	equal(t, "rows", len(entries), singleDenials+countedTargets+1)
	equal(t, "sum", countOf(entries), 3000)
	equal(t, "the run's count", must(db.Runs())[0].Denied, 3000)
	tally := must(db.Tally(Last))
	equal(t, "named in the tally", len(tally.Denied), 1000)
	equal(t, "others", tally.Unlisted, 2000)
}

func TestALongFloodAddsFewRowsAMinute(t *testing.T) {
	const minutes, perMinute = 24 * 60, 200
	var targets []allowlists.Target
	for i := range perMinute {
		targets = append(targets, denied(fmt.Sprintf("n%d.test", i)).Target)
	}
	var c collapser
	rows, counted := 0, map[*countedRow]bool{}
	for i := range minutes * perMinute {
		r := &row{Request: Request{Time: noon.Add(time.Duration(i) * time.Minute / perMinute), Kind: "connect", Target: targets[i%perMinute]}}
		if c.collapse(r); r.counted == nil {
			rows++
		} else {
			counted[r.counted] = true
		}
	}
	if rows += len(counted); rows > singleDenials+countedTargets+minutes*(2*refillPerWindow+1) || rows < minutes*refillPerWindow {
		t.Errorf("a day's flood took %d rows", rows)
	}
}

func TestAllowedRequestsNeverCollapse(t *testing.T) {
	db := open(t, tempPath(t))
	r := start(t, db)
	flood(r, singleDenials+1, same(denied("a.test")))
	flood(r, 2000, same(allowed("a.test")))
	equal(t, "rows", len(read(db, Filter{})), singleDenials+1+2000)
}

func TestACountedRowSurvivesAFailedCommit(t *testing.T) {
	db := open(t, tempPath(t))
	r := start(t, db)
	flood(r, singleDenials, same(denied("a.test")))
	check(db.writer.flush())
	must(db.sql.Exec(`CREATE TRIGGER fail BEFORE UPDATE ON runs BEGIN SELECT raise(ABORT, 'no luck'); END`))
	_, err := r.Begin(denied("b.test"))
	wantError(t, err, "no luck")
	must(db.sql.Exec(`DROP TRIGGER fail`))
	record(r, denied("b.test"), denied("b.test"))
	equal(t, "sum", countOf(read(db, Filter{})), singleDenials+2)
}
