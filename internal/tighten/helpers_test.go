package tighten

import (
	"flag"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/rules/listfile"
)

func TestMain(m *testing.M) {
	// The same cases every time, unless the command line asks for others.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "250", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

const day = 24 * time.Hour

var now = time.Date(2030, 1, 31, 0, 0, 0, 0, time.UTC)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// open returns the default list with that text, which includes lists from dir.
func open(dir, text string) (List, *listfile.Editor) {
	e := must(listfile.Parse(dir, "default", []byte(text)))
	return must(List{Name: "default", dir: dir}.reread(e)), e
}

// use reads "HOST[:PORT]", "HOST=GUARDED" or, for a look-up, "?HOST".
func use(text string) audit.Use {
	u := audit.Use{Run: "r", Verdict: allowlists.Allowed, Count: 1, First: now.Add(-day), Last: now.Add(-day), BytesDown: 1}
	text, addr, guarded := strings.Cut(text, "=")
	if guarded {
		u.Guarded = netip.MustParseAddr(addr)
	}
	if name, ok := strings.CutPrefix(text, "?"); ok {
		u.Target = must(allowlists.ParseName(name))
	} else {
		u.Target = must(allowlists.ParseTarget(text, 443))
	}
	return u
}

// A request is a use, followed by " METHOD PATH" unless that is "GET /".
type request struct {
	audit.Use
	method string
	path   allowlists.Path
}

func parseRequest(text string) request {
	words := strings.Fields(text + " GET /")
	return request{use(words[0]), words[1], must(allowlists.ParsePath(words[2]))}
}

func (q request) decide(set *allowlists.Set, at time.Time) allowlists.Decision {
	if d := set.Decide(allowlists.Query{Target: q.Target, Time: at}); !d.Allowed() || q.Target.Port() == 0 {
		return d
	}
	return set.Decide(allowlists.Query{Target: q.Target, Time: at, Request: &allowlists.Request{Method: q.method, Path: q.path}})
}

// historyOf has one run, which began 20 days ago.
func historyOf(uses ...string) *History {
	runs := []audit.Summary{{Run: audit.Run{ID: "r", Lists: []string{"default"}, Start: now.Add(-20 * day)}}}
	h := NewHistory("default", now.Add(-30*day), runs, runs)
	for _, text := range uses {
		h.Add(use(text))
	}
	return h
}

// squeeze leaves out the layout of a list.
func squeeze(text string) string {
	return strings.NewReplacer(", ]", "]", "[ ", "[").Replace(strings.Join(strings.Fields(text), " "))
}
