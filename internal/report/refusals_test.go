package report

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"sbx/allowlists"
)

const readOnly = `{ host = "a.test", methods = ["GET"] }`

func refused(method, path string) request {
	return request{target: "a.test:443", reason: allowlists.ReasonRequest, method: method, path: path}
}

func TestRefusedRequestsAreJudgedAsRequests(t *testing.T) {
	r := newFixture(t)
	r.run(0, "default", refused("POST", "/x"), refused("PUT", "/y"))
	const post = `, { host = "a.test", methods = ["POST"] }`
	for _, c := range []struct {
		list, command         string
		allowedSince, settled int
	}{
		{list: "allow = [" + readOnly + post + "]", command: "sbx allow add a.test --methods PUT --paths /y"},
		{list: "allow = [" + readOnly + `, { host = "a.test", paths = ["/y"] }]`, command: "sbx allow add a.test --methods POST --paths /x"},
		{list: `allow = [{ host = "a.test", paths = ["/x", "/y"] }]`, allowedSince: 1},
		{list: `allow = ["a.test"]`, allowedSince: 1},
		{list: "allow = [\"a.test\"]\ndeny = [{ host = \"a.test\", methods = [\"POST\", \"PUT\"] }]", settled: 1},
	} {
		r.list("default", c.list)
		report, command := r.report(Query{}), ""
		for _, f := range report.Refused {
			command += f.Command
		}
		if command != c.command || len(report.AllowedSince) != c.allowedSince || len(report.Settled) != c.settled ||
			len(report.Denied) > 0 || report.Noteworthy() != (command != "") {
			t.Errorf("with %s: %+v", c.list, report)
		}
	}
}

func TestAnAllowedHostHidesNoRefusal(t *testing.T) {
	for _, q := range []request{
		{target: "a.test:443", reason: allowlists.ReasonCredential, method: "GET", path: "/user"},
		{target: "a.test:443", reason: allowlists.ReasonUninspectable},
		refused("GET", "/a/%2e%2e%2f"),
	} {
		r := newFixture(t)
		r.list("default", "allow = ["+readOnly+"]")
		r.run(0, "default", q)
		report := r.report(Query{})
		if len(report.Refused) != 1 || len(report.AllowedSince) > 0 || !strings.Contains(report.Message().Text, "1 request refused") {
			t.Fatalf("%+v", report)
		}
		if f := report.Refused[0]; f.Reason != q.reason || f.Path != q.path || f.Command != "" || f.Note == "" {
			t.Errorf("%+v", f)
		}
	}
}

func TestMisdirectedPlaceholderIsFlagged(t *testing.T) {
	r := newFixture(t)
	r.list("default", `allow = ["a.test"]`)
	passed := request{target: "a.test:443", verdict: allowlists.Allowed, reason: allowlists.ReasonListed}
	r.run(0, "default", passed)
	if r.report(Query{}).Noteworthy() {
		t.Fatal("noteworthy without a stray")
	}
	passed.stray = "KEY"
	r.run(0, "default", passed, passed)
	r.run(0, "default", passed)
	report := r.report(Query{})
	if s := report.Misdirected; len(s) != 1 || s[0].Secret != "KEY" || s[0].Count != 3 || len(s[0].Runs) != 2 ||
		!report.Noteworthy() || !strings.Contains(report.Message().Text, "1 secret placeholder") {
		t.Errorf("%+v", report)
	}
}

func TestReviewKeepsLimits(t *testing.T) {
	for _, c := range []struct {
		rule   string
		denied request
	}{
		{readOnly, request{target: "a.test:443", reason: allowlists.ReasonPrivateAddress, address: "10.0.0.1"}},
		{`{ host = "a.test", methods = ["GET"], expires = 2001-01-01T00:00:00Z }`, request{target: "a.test:443", reason: allowlists.ReasonExpired}},
		{`{ host = "a.test:443", methods = ["GET"] }`, request{target: "a.test:80"}},
	} {
		r := newFixture(t)
		r.list("default", "allow = ["+c.rule+"]")
		r.run(0, "default", c.denied)
		_, err := r.Allow(r.report(Query{}).Denied[0], 0)
		r.check(err)
		rules, err := allowlists.Load(allowlists.Source{Dir: r.Paths.Lists(), Lists: []string{"default"}})
		r.check(err)
		target, _ := allowlists.ParseTarget("a.test", 443)
		if len(r.report(Query{}).AllowedSince) != 1 || rules.Decide(allowlists.Query{Target: target, Time: r.now, Request: &allowlists.Request{Method: "POST", Path: allowlists.Path{}}}).Allowed() {
			t.Errorf("%s became %v", c.rule, rules.Rules())
		}
	}
}

func TestTryingManyPortsLiftsNoLimit(t *testing.T) {
	r := newFixture(t)
	r.list("default", "allow = ["+readOnly+"]")
	var scan []string
	for port := range maxPorts + 1 {
		scan = append(scan, "a.test:"+strconv.Itoa(1000+port))
	}
	r.run(0, "default", denied(scan...)...)
	if entry := r.report(Query{}).Denied[0]; len(strings.Fields(entry.Command)) != len(strings.Fields("sbx allow add"))+maxPorts {
		t.Errorf("%+v", entry)
	}
}

func TestRenewalKeepsLimits(t *testing.T) {
	r := newFixture(t)
	r.list("default", `allow = [{ host = "a.test", paths = ["/a"] }, { host = "a.test", methods = ["GET"], expires = `+r.now.Add(day).Format(time.RFC3339)+" }]")
	if grants := r.report(Query{}).Expiring; len(grants) != 1 || grants[0].Command != "sbx allow add a.test --methods GET --ttl 7d" {
		t.Errorf("%+v", grants)
	}
}
