package audit

import (
	"fmt"
	"testing"

	"sbx/allowlists"
)

func refused(host, method, path string) Request {
	r := denied(host)
	r.Kind, r.Method, r.Path, r.Decision.Reason = "http", method, path, allowlists.ReasonRequest
	return r
}

func TestRowNamesTheVeryEntry(t *testing.T) {
	db := open(t, tempPath(t))
	r := start(t, db)
	var limits []allowlists.Requests
	for _, path := range []string{"/a/*", "/b/*"} { // on one line of one list
		request := allowed("a.test")
		request.Decision.Rule.Requests = must(allowlists.ParseRequests([]string{"GET"}, []string{path}))
		limits = append(limits, request.Decision.Rule.Requests)
		record(r, request)
		request.Method = "GET"
		record(r, request, request)
	}
	rows := read(db, Filter{})
	equal(t, "rule", rows[0].Rule, "a.test")
	equal(t, "limits", [2]allowlists.Requests{rows[0].Requests, rows[3].Requests}, [2]allowlists.Requests(limits))
	for _, when := range []string{"as rows", "as totals"} {
		counts := map[allowlists.Requests][2]int{}
		check(db.Uses(Scope{}, func(u Use) { counts[u.Requests] = [2]int{u.Count, u.Opaque} }))
		for _, q := range limits {
			equal(t, when, counts[q], [2]int{3, 1})
		}
		check(db.write(rollUp))
	}
}

func TestStrays(t *testing.T) {
	db := open(t, tempPath(t))
	r := start(t, db)
	early := denied("a.test")
	early.Misdirected = "KEY"
	must(r.Begin(early))(Completion{Misdirected: "KEY"})
	must(r.Begin(allowed("b.test")))(Completion{Misdirected: "LATE"})
	record(r, allowed("c.test"))
	rows := read(db, Filter{})
	equal(t, "rows", rows[0].Misdirected+","+rows[1].Misdirected+","+rows[2].Misdirected, "KEY,LATE,")
	strays := must(db.Misdirections(Scope{Runs: []RunID{r.ID()}}))
	equal(t, "strays", len(strays), 2)
	equal(t, "counts", strays[0].Count+strays[1].Count, 2)
	equal(t, "later", len(must(db.Misdirections(Scope{Since: noon.Add(1e9)}))), 0)
}

func TestSamplesAreBounded(t *testing.T) {
	db := open(t, tempPath(t))
	r := start(t, db)
	for i := range 50 {
		record(r, refused("a.test", "POST", fmt.Sprint("/", i)))
	}
	equal(t, "of one host", len(must(db.Refusals(Scope{}))), samplesOfEachHost)
	const flood = singleDenials + 2*countedTargets
	for i := range flood {
		request := refused(fmt.Sprintf("n%d.test", i), "PUT", "/x")
		request.Misdirected = "KEY"
		record(r, request)
	}
	equal(t, "of the run", len(must(db.Refusals(Scope{}))), samplesOfRun)
	strays, sum := must(db.Misdirections(Scope{})), 0
	for _, s := range strays {
		sum += s.Count
	}
	equal(t, "strays", len(strays), namedStrays+1)
	equal(t, "their count", sum, flood)
}

func TestTallyHasASample(t *testing.T) {
	db := open(t, tempPath(t))
	r := start(t, db)
	last := refused("a.test", "DELETE", "/b?token=1")
	last.Time = noon.Add(1e9)
	record(r, refused("a.test", "POST", "/z"), last)
	equal(t, "denial", must(db.Tally(r.ID())).Denied[0], Denial{last.Target, allowlists.ReasonRequest, 2, "DELETE", "/b"})
}
