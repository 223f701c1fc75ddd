package audit

import (
	"errors"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	"sbx/allowlists"
)

func TestBeginCommitsAndFinishCompletes(t *testing.T) {
	path := tempPath(t)
	r, reader := start(t, open(t, path)), open(t, path)
	request := allowed("a.test:80")
	request.Kind, request.Method, request.Path = "http", "GET", "/x?token=secret"
	finish := must(r.Begin(request))

	want := Entry{
		Time: time.UnixMilli(noon.UnixMilli()), Run: r.ID(), Kind: "http", Host: "a.test", Port: 80,
		Verdict: "allowed", Reason: "listed", Rule: "a.test", Origin: request.Decision.Rule.Origin,
		Method: "GET", Path: "/x", Count: 1, Open: true, id: 1,
	}
	equal(t, "from another connection", read(reader, Filter{})[0], want)

	finish(Completion{
		Address: netip.MustParseAddr("203.0.113.7"), Status: 502, BytesUp: 1, BytesDown: 1 << 40, Duration: time.Second,
		Err: &url.Error{Op: "Get", URL: "http://a.test/x?token=secret", Err: errors.New("reset")},
	})
	eventually(t, "the end is committed unasked", func() bool { return !read(reader, Filter{})[0].Open })
	want.Open, want.Address, want.Status, want.Error = false, "203.0.113.7", 502, "reset"
	want.BytesUp, want.BytesDown, want.Duration = 1, 1<<40, time.Second
	equal(t, "completed", read(reader, Filter{})[0], want)
}

func TestBeginWaitsForTheCommitAndFinishDoesNot(t *testing.T) {
	db := open(t, tempPath(t))
	r := start(t, db)
	finish := must(r.Begin(allowed("a.test")))
	returned := make(chan struct{})
	db.WhileIdle(func() {
		finish(Completion{})
		go func() {
			record(r, allowed("b.test"))
			close(returned)
		}()
		select {
		case <-returned:
			t.Error("Begin returned while nothing could be committed")
		case <-time.After(100 * time.Millisecond):
		}
	})
	<-returned
}

func TestCloseFlushes(t *testing.T) {
	path := tempPath(t)
	db := open(t, path)
	r := start(t, db)
	must(r.Begin(allowed("a.test")))(Completion{Status: 200})
	check(db.Close())
	equal(t, "status", read(open(t, path), Filter{})[0].Status, 200)
	_, err := r.Begin(allowed("a.test"))
	wantError(t, err, "closed")
}

func TestAFullDiskRefusesRequestsAndLosesNoEnd(t *testing.T) {
	db := open(t, tempPath(t))
	r := start(t, db)
	finish := must(r.Begin(allowed("first.test")))
	must(db.sql.Exec(`PRAGMA max_page_count = 1`)) // SQLite raises it to the present size
	big := allowed("big.test")
	big.Path = strings.Repeat("x", 1<<20)
	var err error
	passed := 1
	for ; passed < 100; passed++ {
		if _, err = r.Begin(big); err != nil {
			break
		}
	}
	wantError(t, err, "cannot write the log: database or disk is full")
	if passed == 1 {
		t.Error("the long path was not clipped")
	}
	finish(Completion{Status: 200})
	big.Decision = allowed("new-rule.test").Decision
	_, err = r.Begin(big)
	wantError(t, err, "full")

	must(db.sql.Exec(`PRAGMA max_page_count = 100000`))
	record(r, big)
	entries := read(db, Filter{})
	equal(t, "the end that was in a failed commit", entries[0].Status, 200)
	equal(t, "the rule that was in a failed commit", entries[len(entries)-1].Rule, "new-rule.test")
	equal(t, "rows", len(entries), passed+1)
	equal(t, "count", must(db.Tally(Last)).Allowed, passed+1)
}

func TestAnOverruledRequestCountsAsDenied(t *testing.T) {
	db := open(t, tempPath(t))
	r := start(t, db)
	must(r.Begin(allowed("a.test")))(overruled)
	record(r, allowed("b.test"), denied("[2001:db8::1]:22"), denied("[2001:db8::1]:22"))
	record(start(t, db), denied("other-run.test"))

	tally := must(db.Tally(r.ID()))
	equal(t, "allowed", tally.Allowed, 1)
	equal(t, "others", tally.Unlisted, 0)
	equal(t, "denials", len(tally.Denied), 2)
	equal(t, "most frequent", tally.Denied[0], Denial{denied("[2001:db8::1]:22").Target, allowlists.ReasonUnlisted, 2, "", ""})
	equal(t, "overruled", tally.Denied[1], Denial{denied("a.test").Target, allowlists.ReasonPrivateAddress, 1, "", ""})
}

func BenchmarkRequest(b *testing.B) {
	r, request := start(b, open(b, tempPath(b))), allowed("a.test")
	b.SetParallelism(8)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			record(r, request)
		}
	})
}

func BenchmarkOpenAndRun(b *testing.B) {
	path := tempPath(b)
	for b.Loop() {
		db := must(Open(path))
		r := must(db.StartRun(Run{}))
		check(db.Maintain(b.Context(), Retention{Keep: 90 * day, MaxSize: 2 << 30}))
		must(db.Tally(r.ID()))
		check(r.End(Ending{Exit: 0}))
		check(db.Close())
	}
}
