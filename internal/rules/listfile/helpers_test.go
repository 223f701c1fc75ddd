package listfile

import (
	"flag"
	"os"
	"strings"
	"testing"
	"time"

	"sbx/allowlists"
	"sbx/internal/hint"
)

func TestMain(m *testing.M) {
	// The same cases every time, unless the command line asks for others.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

var epoch = time.Date(2030, 1, 7, 0, 0, 0, 0, time.UTC)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func allow(s string) allowlists.Rule {
	return allowlists.Rule{Pattern: must(allowlists.ParsePattern(s))}
}
func deny(s string) allowlists.Rule { r := allow(s); r.Deny = true; return r }

func until(r allowlists.Rule, t time.Time) allowlists.Rule { r.Expires = t; return r }
func because(r allowlists.Rule, s string) allowlists.Rule  { r.Reason = s; return r }
func privately(r allowlists.Rule) allowlists.Rule          { r.Private = true; return r }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError looks for each part in the error and its hint.
func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("no error, want one with %q", parts)
		return
	}
	for _, part := range parts {
		if text := err.Error() + "\nhint: " + hint.Of(err); !strings.Contains(text, part) {
			t.Errorf("got %s\nwant %s in it", text, part)
		}
	}
}

func editorOf(text string) (*Editor, error) { return Parse("/nowhere", "default", []byte(text)) }
