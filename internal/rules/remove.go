package rules

import (
	"fmt"
	"slices"
	"time"

	"sbx/allowlists"
	"sbx/internal/hint"
	"sbx/internal/rules/advice"
	"sbx/internal/rules/listfile"
	"sbx/internal/text/printable"
)

// A Removal is what to take out of a list.
type Removal struct {
	// Each rule names the entry that has its pattern, methods and paths. One
	// without methods and paths names all the pattern's entries, unless one of
	// those has none either.
	Rules   []allowlists.Rule
	Presets []string // without "@"
}

// Removed holds the entries that an edit took out.
type Removed struct {
	Result
	Rules []allowlists.Rule
}

// Remove takes out all that r names, or fails and takes out nothing.
func (e Editor) Remove(list string, r Removal) (removed Removed, err error) {
	removed.Result, err = e.Edit(list, "", func(file *listfile.Editor) error {
		for _, preset := range r.Presets {
			if found, err := file.Exclude(preset); err != nil {
				return err
			} else if !found {
				return hint.With(fmt.Errorf("%s.toml does not include @%s", list, preset),
					"`sbx allow list` shows the presets in force; a category brings in several")
			}
		}
		named, err := e.findEntries(list, file.Rules(), r.Rules)
		if err != nil {
			return err
		}
		removed.Rules, err = file.Remove(func(rule allowlists.Rule) bool { return slices.Contains(named[hostKeyOf(rule)], rule.Requests) })
		return err
	})
	return removed, err
}

// RemoveFunc takes out the rules for which match is true, if there are any.
func (e Editor) RemoveFunc(list string, match func(allowlists.Rule) bool) (removed Removed, err error) {
	removed.Result, err = e.Edit(list, "", func(file *listfile.Editor) (err error) {
		removed.Rules, err = file.Remove(match)
		return err
	})
	return removed, err
}

// Prune takes out the rules that have expired.
func (e Editor) Prune(list string) (Removed, error) {
	if _, err := LoadList(e.Paths, list); err != nil && !e.exists(list) {
		return Removed{}, err
	}
	return e.RemoveFunc(list, func(r allowlists.Rule) bool { return r.Expired(time.Now()) })
}

// A hostKey groups the entries that differ only in their methods and paths.
type hostKey struct {
	pattern allowlists.Pattern
	deny    bool
}

func hostKeyOf(r allowlists.Rule) hostKey { return hostKey{r.Pattern, r.Deny} }

// findEntries returns those of a list's entries that wanted names.
func (e Editor) findEntries(list string, entries, wanted []allowlists.Rule) (map[hostKey][]allowlists.Requests, error) {
	all := map[hostKey][]allowlists.Requests{}
	for _, r := range entries {
		all[hostKeyOf(r)] = append(all[hostKeyOf(r)], r.Requests)
	}
	found := map[hostKey][]allowlists.Requests{}
	for _, r := range wanted {
		key := hostKeyOf(r)
		switch has := all[key]; {
		case slices.Contains(has, r.Requests):
			found[key] = []allowlists.Requests{r.Requests}
		case len(has) > 0 && r.Requests.IsZero():
			found[key] = has
		default:
			fix := "give the methods and paths of one entry, as `sbx allow list` shows them"
			if len(has) == 0 {
				fix = e.whereElse(r, list)
			}
			return nil, hint.With(fmt.Errorf("%s.toml has no %s rule %q", list, Action(r), r.Scope()), fix)
		}
	}
	return found, nil
}

// whereElse points to the rule that the user probably meant to remove.
func (e Editor) whereElse(missing allowlists.Rule, list string) string {
	set, _, _ := LoadWith(e.Paths, list) // without the rules, the general hint will do
	d := set.Coverage(missing.Pattern, time.Now())
	switch r := d.Rule; {
	case r != nil && r.Pattern == missing.Pattern && r.Deny == missing.Deny && r.Origin.File == listFile(e.Paths, r.Origin.List):
		return fmt.Sprintf("it is in %s; add --list %s", r.Origin, printable.Word(r.Origin.List))
	case d.Reason == allowlists.ReasonDenied:
		return advice.Overruling(r)
	case d.Allowed() && !missing.Deny:
		return fmt.Sprintf("it is allowed by %q (%s); %s", r.Scope(), r.Origin, suggestDeny(missing, ListForAnyFolder(e.Paths, list)))
	}
	return "`sbx allow list` shows every rule and where it is"
}
