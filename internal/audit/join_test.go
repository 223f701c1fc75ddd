package audit

import (
	"os"
	"path/filepath"
	"testing"

	"sbx/allowlists"
)

func TestJoinRun(t *testing.T) {
	path, otherPath := tempPath(t), tempPath(t)
	owner, guest := open(t, path), open(t, path)
	run, killed, ended := start(t, owner), start(t, owner), start(t, owner)
	killed.release()
	check(ended.End(Ending{Exit: 0}))
	open(t, otherPath)

	link := filepath.Join(t.TempDir(), "link")
	check(os.Symlink(path, link))
	joined := must(guest.JoinRun(link, run.ID()))
	record(joined, allowed("a.test"), denied("b.test"))
	record(run, allowed("a.test"))
	check(joined.Flush())
	if tally := must(owner.Tally(run.ID())); tally.Allowed != 2 || len(tally.Denied) != 1 {
		t.Errorf("got %+v", tally)
	}

	for _, id := range []RunID{killed.ID(), ended.ID(), Last, ""} {
		if _, err := guest.JoinRun(path, id); err == nil {
			t.Errorf("joined %q", id)
		}
	}
	if _, err := guest.JoinRun(otherPath, run.ID()); err == nil {
		t.Error("joined a run of another log")
	}
}

func TestLookUpsHaveNoPort(t *testing.T) {
	db := open(t, tempPath(t))
	run, lookUp := start(t, db), denied("x.b.test")
	lookUp.Kind, lookUp.Target = KindDNS, must(allowlists.ParseName("x.b.test"))
	record(run, lookUp, lookUp, denied("a.test"))
	if d := must(db.Tally(run.ID())).Denied; len(d) != 2 || d[0].Target != lookUp.Target || d[0].Count != 2 {
		t.Errorf("got %+v", d)
	}
	pattern := must(allowlists.ParsePattern("*.b.test"))
	if rows := read(db, Filter{Host: &pattern}); len(rows) != 2 || rows[0].HostPort() != "x.b.test" {
		t.Errorf("got %+v", rows)
	}
}
