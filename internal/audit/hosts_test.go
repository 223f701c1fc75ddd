package audit

import (
	"fmt"
	"maps"
	"reflect"
	"testing"
	"time"
)

func TestQueriesByHost(t *testing.T) {
	db := open(t, tempPath(t))
	r := start(t, db)
	record(r, at(noon.Add(-2*day), allowed("a.test")), at(noon.Add(-day), denied("a.test")), denied("b.test"))
	check(r.Flush())
	check(db.write(rollUp))
	record(r, denied("c.test"), denied("a.test"), denied("a.test"), allowed("d.test"))

	seen := must(db.FirstSeen([]string{"a.test", "c.test", "never.test"}))
	if want := map[string]time.Time{"a.test": noon.Add(-2 * day), "c.test": noon}; !maps.EqualFunc(seen, want, time.Time.Equal) {
		t.Errorf("first seen: got %v, want %v", seen, want)
	}
	days := must(db.DeniedByDay([]string{"a.test"}, noon.Add(-3*day)))
	if want := map[time.Time]int{Day(noon.Add(-day)): 1, Day(noon): 2}; len(days) != 1 || !maps.Equal(days["a.test"], want) {
		t.Errorf("by day: got %v, want %v", days, want)
	}
	equal(t, "recent", fmt.Sprint(must(db.RecentlyDenied(2))), "[a.test:443 c.test:443]")
}

func TestDismiss(t *testing.T) {
	db := open(t, tempPath(t))
	check(db.Dismiss("a.test", "b.test"))
	check(db.Dismiss("a.test"))
	check(db.Undismiss("b.test", "c.test"))
	equal(t, "dismissed", fmt.Sprint(must(db.Dismissed())), "map[a.test:true]")
}

func TestListChanges(t *testing.T) {
	db := open(t, tempPath(t))
	when := time.UnixMilli(noon.UnixMilli())
	changes := []ListChange{
		{ID: 1, Time: when, List: "default", Command: "sbx init", After: []byte{}}, // empty is not absent
		{ID: 2, Time: when, List: "default", Why: "why", Before: []byte("\xff\xfea\x00"), Undoes: 1},
	}
	for _, c := range changes {
		equal(t, "ID", must(db.RecordListChange(c)), c.ID)
		if got := must(db.ListChange(c.ID)); !reflect.DeepEqual(got, c) {
			t.Errorf("got %#v, want %#v", got, c)
		}
	}
	check(db.DropListChange(2))
	_, err := db.ListChange(2)
	wantError(t, err, "there is no change 2")
	changes[0].After = nil
	if got := must(db.ListChanges()); !reflect.DeepEqual(got, changes[:1]) {
		t.Errorf("got %#v", got)
	}
	equal(t, "the next ID", must(db.RecordListChange(ListChange{})), 3)
}
