package allowlists

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"sbx/internal/hint"
)

func TestMain(m *testing.M) {
	if host := os.Getenv("SBX_TEST_ADD"); host != "" {
		addAndExit(os.Args[1], host)
	}
	// The same cases every time, unless the command line asks for others.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	goleak.VerifyTestMain(m)
}

var epoch = time.Date(2030, 1, 7, 0, 0, 0, 0, time.UTC)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func target(s string) Target { return must(ParseTarget(s, 443)) }
func allow(s string) Rule    { return Rule{Pattern: must(ParsePattern(s))} }
func deny(s string) Rule     { return Rule{Pattern: must(ParsePattern(s)), Deny: true} }

func (r Rule) until(t time.Time) Rule { r.Expires = t; return r }

// setOf reads the text of a default list.
func setOf(text string) *Set {
	return NewSet(must(ParseList(text, Origin{List: DefaultList, File: "default.toml"})).Rules)
}

// listsIn makes a directory from pairs of a list's name and its text.
func listsIn(t testing.TB, pairs ...string) string {
	dir := t.TempDir()
	for i := 0; i < len(pairs); i += 2 {
		save(t, listPath(dir, pairs[i]), pairs[i+1])
	}
	return dir
}

func listPath(dir, name string) string { return filepath.Join(dir, name+listExtension) }

func save(t testing.TB, path, text string) {
	t.Helper()
	check(t, os.WriteFile(path, []byte(text), 0o600))
}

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

func allows(s *Set, host string) bool {
	return s.Decide(Query{Target: target(host)}).Allowed()
}

// put adds a rule to a list, whose text it writes afresh.
func put(dir, name string, r Rule) error {
	return EditList(dir, name, func(l *List) (text string, err error) {
		entries := map[string][]string{}
		for _, included := range l.Includes {
			entries[keyInclude] = append(entries[keyInclude], strconv.Quote(included))
		}
		for _, r := range append(l.Rules, r) {
			key, entry := keyAllow, strconv.Quote(r.Pattern.String())
			if r.Deny {
				key = keyDeny
			}
			if !r.Expires.IsZero() {
				entry = fmt.Sprintf("{ host = %s, expires = %s }", entry, r.Expires.Format(time.RFC3339Nano))
			}
			entries[key] = append(entries[key], entry)
		}
		for key, list := range entries {
			text += fmt.Sprintf("%s = [%s]\n", key, strings.Join(list, ", "))
		}
		return text, nil
	})
}
