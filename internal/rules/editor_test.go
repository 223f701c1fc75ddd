package rules

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newEditor(t *testing.T) Editor {
	dir := t.TempDir()
	return Editor{Paths: config.Paths{Home: dir, Config: dir + "/config", State: dir + "/state"}, Command: "test"}
}

func allow(patterns ...string) (rules []allowlists.Rule) {
	for _, text := range patterns {
		rules = append(rules, allowlists.Rule{Pattern: must(allowlists.ParsePattern(text))})
	}
	return rules
}

func wantRules(t *testing.T, e Editor, want string) {
	t.Helper()
	var got []string
	for _, r := range must(LoadList(e.Paths, "default")).Rules() {
		got = append(got, r.Scope())
	}
	if strings.Join(got, " ") != want {
		t.Errorf("the list has %q, want %q", got, want)
	}
}

func TestUndoGoesBackOneChangeAtATime(t *testing.T) {
	e := newEditor(t)
	first := must(e.Add("default", Addition{Rules: allow("a.test")}))
	must(e.Add("default", Addition{Rules: allow("b.test")}))
	db := must(audit.Open(e.Paths.Log()))
	defer db.Close()
	if _, err := e.Undo(db, []audit.ListChange{first.Change}); err == nil {
		t.Error("a change that is not the last was undone")
	}
	for _, want := range []string{"a.test", ""} {
		must(e.Undo(db, must(LastAction(e.Paths, db, ""))))
		wantRules(t, e, want)
	}
	if _, err := LastAction(e.Paths, db, ""); !errors.Is(err, ErrNothingToUndo) {
		t.Error(err)
	}
}

func TestEditsSucceedWithAWarningIfTheLogIsBroken(t *testing.T) {
	e := newEditor(t)
	if err := os.WriteFile(e.Paths.State, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	added := must(e.Add("default", Addition{Rules: allow("a.test", "b.test")}))
	removed := must(e.Remove("default", Removal{Rules: allow("a.test")}))
	wantRules(t, e, "b.test")
	reverted := must(e.Revert(added.Change, removed.Change))
	wantRules(t, e, "")
	if len(added.Warnings) != 1 || len(removed.Warnings) != 1 || len(reverted) != 2 {
		t.Errorf("the warnings are %v, %v and %v", added.Warnings, removed.Warnings, reverted)
	}
}

func TestRemoveTakesAllOrNothing(t *testing.T) {
	e := newEditor(t)
	must(e.Add("default", Addition{Rules: allow("a.test")}))
	if _, err := e.Remove("default", Removal{Rules: allow("a.test", "b.test")}); err == nil {
		t.Error("a missing rule was removed")
	}
	wantRules(t, e, "a.test")
}

// The commands print the difference, so the time that a long list takes to edit
// must not shorten it.
func TestAddedRuleHasItsWholeTTL(t *testing.T) {
	rules := make([]allowlists.Rule, 5000)
	for i := range rules {
		rules[i] = allow(fmt.Sprintf("h%d.test", i))[0]
	}
	added := must(newEditor(t).Add("default", Addition{Rules: rules, TTL: time.Minute}))
	if left := added.Rules[0].New.Expires.Sub(added.Time); left < time.Minute {
		t.Errorf("the rule has %s", left)
	}
}

func TestDryRunWritesNothing(t *testing.T) {
	e := newEditor(t)
	e.DryRun = true
	added := must(e.Add("default", Addition{Rules: allow("a.test")}))
	if files := must(os.ReadDir(e.Paths.Home)); len(files) > 0 || !strings.Contains(string(added.Change.After), "a.test") {
		t.Errorf("wrote %v, and worked out %q", files, added.Change.After)
	}
}

func TestAddNamesTheLimitsThatItOverrides(t *testing.T) {
	for _, c := range []struct {
		limited, added string
		overrides      bool
	}{
		{"a.test", "*.b.test", false},
		{"a.test", "a.test:22", false},
		{"x.a.test", "*.a.test", true},
		{"*.a.test", "x.a.test", true},
		{"*.a.test:22", "x.a.test:*", true},
		{"x.a.test:*", "*.a.test:22", true},
	} {
		e, limited := newEditor(t), allow(c.limited)
		limited[0].Requests = must(allowlists.ParseRequests([]string{"GET"}, nil))
		must(e.Add("default", Addition{Rules: limited}))
		added := must(e.Add("default", Addition{Rules: allow(c.added)}))
		got := added.Conflicts(must(LoadList(e.Paths, "default")), time.Now())
		if overrides := len(got) == 1 && got[0].Overridden != nil; overrides != c.overrides {
			t.Errorf("%s beside %s GET: %v", c.added, c.limited, got)
		}
	}
}
