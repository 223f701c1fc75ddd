package importer

import (
	"fmt"
	"slices"
	"time"

	"sbx/allowlists"
	"sbx/internal/rules/advice"
	"sbx/internal/rules/listfile"
)

// An Outcome is what merging an Import did to a list.
type Outcome struct {
	Rules   []allowlists.Rule // that were added, and denies whose expiry was extended
	Presets []string          // that were added
	Present int               // the rules and presets that the list had already
	Notes   []string
}

// Merge adds to a list what it lacks. An allow entry that is there stays as it
// is, even if it has expired, and a deny entry is never made to expire sooner. Nothing is
// added that would override the limits of an entry with methods or paths, in the list or beside it.
func (im Import) Merge(e *listfile.Editor, now time.Time, beside ...allowlists.Rule) (Outcome, error) {
	var out Outcome
	limits := limitsOf(e, beside)
	leaveOut := func(what string, limit *allowlists.Rule) {
		out.Notes = append(out.Notes, fmt.Sprintf("left out %s: it could allow more requests where %s allows only %s; `sbx allow add` changes that",
			what, limit.Origin, limit.Requests))
	}
	for _, preset := range im.Presets {
		if limit := limits.overriddenBy(presetRules("@" + preset)...); limit != nil && !slices.Contains(e.Includes(), "@"+preset) {
			leaveOut("@"+preset, limit)
			continue
		}
		switch added, err := e.Include(preset); {
		case err != nil:
			return Outcome{}, err
		case added:
			out.Presets = append(out.Presets, preset)
		default:
			out.Present++
		}
	}
	had := map[ruleKey]allowlists.Rule{}
	for _, r := range e.Rules() {
		if old, repeated := had[keyOf(r)]; !repeated || !old.Outlives(&r) {
			had[keyOf(r)] = r
		}
	}
	denied := indexDenies(forEveryRequest(live(e.Rules(), now)))
	for _, r := range im.Rules {
		if d, whole := denied.overlapping(r); whole {
			out.Notes = append(out.Notes, fmt.Sprintf("%s stays denied: %s", r.Pattern, advice.Overruling(d)))
		}
		old, present := had[keyOf(r)]
		switch limit := limits.overriddenBy(r); {
		case !present && limit != nil:
			leaveOut(r.Scope(), limit)
		case !present, r.Deny && !old.Outlives(&r):
			out.Rules = append(out.Rules, r)
		case !old.Outlives(&r):
			out.Notes = append(out.Notes, fmt.Sprintf("%s (%s) keeps its deadline of %s, though the file allows it for longer; `sbx allow add` changes that",
				r.Pattern, old.Origin, old.Expires.Format(time.RFC3339)))
			fallthrough
		default:
			out.Present++
		}
	}
	_, err := e.Put(out.Rules...)
	return out, err
}
