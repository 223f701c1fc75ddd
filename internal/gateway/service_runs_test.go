package gateway

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"sbx/allowlists"
	"sbx/internal/attach"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/proxy"
)

func TestRunsStayApart(t *testing.T) {
	r := newRig(t)
	r.list("wide", allowLoopback)
	r.list("default", allowLoopback) // the service's own must not leak into a run
	r.list("narrow", "")
	r.serve("[proxy]\nlisten = 0")
	wide, narrow, offline := r.client("wide"), r.client("narrow"), r.client("wide")
	offline.Mode = config.Off
	_, wideProxy := r.attach(wide)
	_, narrowProxy := r.attach(narrow)
	_, offlineProxy := r.attach(offline)

	r.wantStatus(200, wideProxy, r.origin)
	r.wantStatus(403, narrowProxy, r.origin)
	r.wantStatus(403, offlineProxy, r.origin)
	for id, want := range map[audit.RunID]allowlists.Verdict{wide.Run: allowlists.Allowed, narrow.Run: allowlists.Denied} {
		if rows := r.rows(id); len(rows) != 1 || rows[0].Verdict != want {
			t.Errorf("got %+v, want one row that is %s", rows, want)
		}
	}
	r.list("wide", `deny = ["127.0.0.1"]`)
	r.wantStatus(403, wideProxy, r.origin)
}

func TestCloseEndsTunnelsAndCommitsRows(t *testing.T) {
	r := newRig(t)
	r.list("wide", allowLoopback)
	r.serve("")
	client, own := r.client("wide"), r.startRun()
	rules := must(allowlists.Load(client.Source))
	for id, link := range map[audit.RunID]*Link{
		client.Run: must(r.link(client)),
		own.ID():   must(linkEmbedded(t.Context(), new(proxy.Server), proxy.Session{Rules: func() *allowlists.Set { return rules }, Log: requestLog{recorder: own}})),
	} {
		tunnel, _ := r.tunnel(offer(link), r.origin)
		link.Close()
		if rows := r.rows(id); len(rows) != 1 || rows[0].Open || rows[0].Status != 200 {
			t.Errorf("after Close the rows are %+v", rows)
		}
		if _, err := io.ReadAll(tunnel); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Error("the tunnel is still open")
		}
		if len(link.Lost()) > 0 {
			t.Errorf("Close was reported as a loss: %v", <-link.Lost())
		}
	}
}

func TestRefusedRuns(t *testing.T) {
	r, other := newRig(t), newRig(t)
	_, err := r.link(r.client())
	wantError(t, err, "cannot reach `sbx proxy`")

	r.serve("")
	_, err = r.link(other.client())
	wantError(t, err, "the run's log is "+other.paths.Log())
	_, err = r.link(r.client("missing"))
	wantError(t, err, "missing")
	huge := r.client()
	huge.Source.Lists = slices.Repeat([]string{"default"}, attach.MaxBody/8)
	_, err = r.link(huge)
	wantError(t, err, "over the limit")
}

func TestBadRequests(t *testing.T) {
	r := newRig(t)
	r.serve("")
	for text, want := range map[string]string{
		"GET / HTTP/1.1\r\n\r\n":                   "does not speak the protocol",
		"sbxp\x09\x00\x00\x00\x02{}":               "protocol version 9",
		"sbxp\x03\xff\xff\xff\xff":                 "a message of 4 GiB is over the limit",
		"sbxp\x03\x00\x00\x00\x02{}":               "0 descriptors",
		"sbxp\x03\x00\x00\x00\x0a{\"Mood\":1}\n":   `unknown field "Mood"`,
		"sbxp\x03\x00\x00\x00\x0c{\"Mode\":\"x\"}": `does not know the mode "x"`,
	} {
		control := must(net.DialUnix("unix", nil, &net.UnixAddr{Name: r.paths.ProxySocket()}))
		must(io.WriteString(control, text))
		if err := readResult(control, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
		control.Close()
	}
	r.attach(r.client())
}

func TestRequestCarriesAllOfARule(t *testing.T) {
	want := Client{Run: "k3f9", Log: "/caf\xe9/sbx.db", Mode: config.Ask, AskTimeout: time.Minute, HostPorts: []uint16{5432}}
	want.Source = allowlists.Source{Dir: "/caf\xe9", Lists: []string{"a", "@npm"}}
	for _, text := range []string{"a.test", "*.a.test:22", "[2001:db8::1]:*", "203.0.113.0/24:8080"} {
		rule := allowlists.Rule{
			Pattern: must(allowlists.ParsePattern(text)), Deny: true, Private: true, Pinned: true, Expires: time.Unix(1e9, 0).UTC(),
			Requests: must(allowlists.ParseRequests([]string{"GET"}, []string{"/a,b/*", "/%2A"})),
			Reason:   "why", Origin: allowlists.Origin{List: "profile a", File: "config.toml", Line: 3},
		}
		for field, value := range reflect.ValueOf(rule).Fields() {
			if value.IsZero() {
				t.Fatalf("a rule has a new field, %s: add it to helloRule, and here", field.Name)
			}
		}
		want.Source.Rules = append(want.Source.Rules, rule)
	}
	run, service, err := attach.Pair()
	check(err)
	defer run.Close()
	defer service.Close()
	fakeIPs := must(anonymousFile())
	defer fakeIPs.Close()
	check(writeAttachRequest(run, want, run, fakeIPs))
	got, attachment, err := readAttachRequest(service)
	check(err)
	attachment.Close()
	got.fakeIPs.file.Close()
	if !reflect.DeepEqual(got.Client, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestDrain(t *testing.T) {
	r := newRig(t)
	r.list("default", allowLoopback)
	s, done := r.serve("[proxy]\nlisten = 0")
	silent := must(net.Dial("unix", s.Socket())) // it must not hold up the stop
	defer silent.Close()
	link, runProxy := r.attach(r.client("default"))
	ofRun, _ := r.tunnel(runProxy, r.origin)
	ofClient, _ := r.tunnel(s.Addresses()[0].String(), r.origin)

	s.startDrain()
	if left, _ := filepath.Glob(s.Socket() + "*"); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		conn, err := net.Dial("tcp", runProxy)
		if err != nil {
			break
		}
		if conn.Close(); time.Since(start) > 10*time.Second {
			t.Fatal("the run's copy of its listener stays open")
		}
	}
	r.fetch(ofRun)
	wantError(t, await(t, link.Lost()), "lost `sbx proxy`")
	r.fetch(ofClient)
	await(t, done)
	runs := must(r.log.Runs())
	if own := runs[0]; own.ID != s.Run() || own.State != audit.Finished || own.Allowed != 1 {
		t.Errorf("the service's run is %+v", own)
	}
}
