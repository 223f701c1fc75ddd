package rules

import (
	"fmt"
	"slices"
	"time"

	"sbx/allowlists"
	"sbx/internal/agent"
	"sbx/internal/config"
	"sbx/internal/rules/advice"
	"sbx/internal/text/printable"
)

// A Conflict is a way in which other rules keep an edit from doing what its
// author expects. The edit is made all the same.
type Conflict struct {
	Text       string
	Overridden *allowlists.Rule // if the edit makes this rule's methods and paths pointless
}

func conflictf(format string, args ...any) Conflict {
	return Conflict{Text: fmt.Sprintf(format, args...)}
}

// Conflicts compares the allow rules that were added with the rules in force,
// which may be from before the edit or after it.
func (a Added) Conflicts(inForce *allowlists.Set, now time.Time) (conflicts []Conflict) {
	var allows []allowlists.Rule
	for _, change := range a.Rules {
		if !change.New.Deny {
			allows = append(allows, change.New)
		}
	}
	for _, preset := range a.Presets {
		set, _ := allowlists.Load(allowlists.Source{Lists: []string{"@" + preset.Name}}) // Add has checked the name
		for _, text := range set.Notices() {
			conflicts = append(conflicts, Conflict{Text: text})
		}
		allows = append(allows, set.Rules()...)
	}
	if len(allows) == 0 {
		return conflicts
	}
	for _, r := range allows {
		if d := inForce.Coverage(r.Pattern, now); d.Reason == allowlists.ReasonDenied {
			conflicts = append(conflicts, staysDenied(r, d))
		}
	}
	for _, r := range allows {
		if text := inForce.Ineffective(r, now); text != "" {
			conflicts = append(conflicts, Conflict{Text: text})
		}
	}
	return append(conflicts, overriddenLimits(inForce, allows, now)...)
}

// InOtherProjects returns what an addition to a shared list does to the rules that
// projects have for themselves, and that [LoadWith] leaves out.
func (a Added) InOtherProjects(paths config.Paths, now time.Time) (conflicts []Conflict) {
	here, _, _ := LoadWith(paths, a.Change.List)
	told := a.Conflicts(here, now)
	for folder, set := range projectsWith(paths, a.Change.List) {
		for _, c := range append(a.Conflicts(set, now), a.overruled(set, now)...) {
			if !slices.ContainsFunc(told, func(had Conflict) bool { return had.Text == c.Text }) {
				told = append(told, c)
				conflicts = append(conflicts, conflictf("in %s, %s", folder, c.Text))
			}
		}
	}
	return conflicts
}

// overruled finds the allow rules of other lists that an added deny rule beats.
func (a Added) overruled(inForce *allowlists.Set, now time.Time) (conflicts []Conflict) {
	others := allowlists.NewSet(slices.DeleteFunc(inForce.Rules(), func(r allowlists.Rule) bool { return r.Deny || r.Origin.List == a.Change.List }))
	for _, change := range a.Rules {
		if d := others.Coverage(change.New.Pattern, now); change.New.Deny && d.Allowed() {
			conflicts = append(conflicts, conflictf("%s is now denied too, though %q (%s) allows it", change.New.Scope(), d.Rule.Scope(), d.Rule.Origin))
		}
	}
	return conflicts
}

// overriddenLimits finds the rules with methods or paths that had an effect until
// added allowed every request to their hosts. One that has expired had, on a renewal.
func overriddenLimits(inForce *allowlists.Set, added []allowlists.Rule, now time.Time) (conflicts []Conflict) {
	unlimited := map[allowlists.Pattern]bool{}
	for _, r := range added {
		if r.Requests.IsZero() {
			unlimited[r.Pattern] = true
		}
	}
	others := slices.DeleteFunc(inForce.Rules(), func(r allowlists.Rule) bool { return r.Deny || r.Requests.IsZero() && unlimited[r.Pattern] })
	before := allowlists.NewSet(others)
	limits := advice.LimitsOf(slices.DeleteFunc(others, func(r allowlists.Rule) bool { return before.Ineffective(r, now) != "" }), time.Time{})
	for _, r := range added {
		if limit := limits.OverriddenBy(r.Pattern); limit != nil && unlimited[r.Pattern] {
			delete(unlimited, r.Pattern) // once for each added rule is enough
			text := fmt.Sprintf("%s now allows every request, which lifts the limits of %q (%s); `sbx allow undo` takes that back",
				r.Pattern, limit.Scope(), limit.Origin)
			conflicts = append(conflicts, Conflict{text, limit})
		}
	}
	return conflicts
}

// Conflicts returns what the rules in force still allow or deny, after r was
// taken out of list.
func (r Removal) Conflicts(inForce *allowlists.Set, list advice.List, now time.Time) (conflicts []Conflict) {
	for _, preset := range r.Presets {
		if slices.Contains(inForce.Lists(), "@"+preset) {
			conflicts = append(conflicts, conflictf("@%s is still in force, through a category, another list or the profile", preset))
		}
	}
	for _, rule := range r.Rules {
		switch d := inForce.Coverage(rule.Pattern, now); {
		case !rule.Deny && d.Allowed() && !d.Rule.Requests.IsZero():
			conflicts = append(conflicts, conflictf("some requests to %s are still allowed, such as by %q (%s)", rule.Pattern, d.Rule.Scope(), d.Rule.Origin))
		case !rule.Deny && d.Allowed():
			conflicts = append(conflicts, conflictf("%s is still allowed by %q (%s); %s", rule.Pattern, d.Rule.Pattern, d.Rule.Origin, suggestDeny(rule, list)))
		case rule.Deny && d.Reason == allowlists.ReasonDenied:
			conflicts = append(conflicts, staysDenied(rule, d))
		}
	}
	return conflicts
}

func staysDenied(r allowlists.Rule, d allowlists.Decision) Conflict {
	return conflictf("%s stays denied: %s", r.Pattern, advice.Overruling(d.Rule))
}

func suggestDeny(r allowlists.Rule, list advice.List) string {
	args := append([]string{"sbx", "deny", "add", r.Pattern.String()}, advice.Flags(r.Requests)...)
	return "`" + printable.Command(list.With(args...)) + "` overrules that"
}

// StopsAgent says which agent could no longer start under one of rules, or returns "".
// Whoever denies an API that some script has tried seldom means that.
func StopsAgent(rules ...allowlists.Rule) string {
	set := allowlists.NewSet(rules)
	for _, api := range agent.UsualAPIs() {
		if target, _ := allowlists.ParseTargetOrURL(api.URL); set.Decide(allowlists.Query{Target: target}).Reason == allowlists.ReasonDenied {
			return fmt.Sprintf("%s is the API of %s, so no run of %[2]s with this list would start", target.Host(), api.Agent)
		}
	}
	return ""
}
