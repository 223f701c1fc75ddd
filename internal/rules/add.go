package rules

import (
	"slices"
	"time"

	"sbx/allowlists"
	"sbx/internal/rules/listfile"
	"sbx/internal/text/units"
)

// An Addition is what to put in a list.
type Addition struct {
	Rules   []allowlists.Rule
	Presets []string      // without "@"
	TTL     time.Duration // if not 0, Rules last for at least this long after the edit
	Why     string        // for the history
}

// Added is what [Editor.Add] did.
type Added struct {
	Result
	Time    time.Time // from which the TTL counts
	Rules   []listfile.Change
	Presets []AddedPreset
}

// An AddedPreset is a preset that a list includes after an Add.
type AddedPreset struct {
	Name string
	New  bool // false if it was included already
}

// Add puts rules and presets in a list. A rule that is there already is updated.
func (e Editor) Add(list string, a Addition) (added Added, err error) {
	added.Result, err = e.Edit(list, a.Why, func(file *listfile.Editor) (err error) {
		for _, name := range a.Presets {
			isNew, err := file.Include(name)
			if err != nil {
				return err
			}
			added.Presets = append(added.Presets, AddedPreset{name, isNew})
		}
		rules := slices.Clone(a.Rules)
		added.Time = time.Now() // only now, so that waiting for the lock does not count
		if a.TTL == 0 {
			added.Rules, err = file.Put(rules...)
			return err
		}
		expires := Expiry(a.TTL)
		for i := range rules {
			rules[i].Expires = expires
		}
		added.Rules, err = file.Extend(rules...)
		return err
	})
	return added, err
}

// Update changes the rules of a list that match, and returns what became of them.
func (e Editor) Update(list string, match func(allowlists.Rule) bool, change func(*allowlists.Rule)) (updated Added, err error) {
	updated.Result, err = e.Edit(list, "", func(file *listfile.Editor) (err error) {
		rules := slices.DeleteFunc(file.Rules(), func(r allowlists.Rule) bool { return !match(r) })
		for i := range rules {
			change(&rules[i])
		}
		updated.Time = time.Now()
		updated.Rules, err = file.Put(rules...)
		return err
	})
	return updated, err
}

// Expiry returns the time that is ttl from now, or the zero time if ttl is 0. It
// rounds up, so that the list is easy to read and no rule ends early.
func Expiry(ttl time.Duration) time.Time {
	if ttl == 0 {
		return time.Time{}
	}
	step := time.Second
	if ttl < time.Hour {
		step = 10 * time.Millisecond
	}
	return time.Now().Add(ttl).Add(step).Truncate(step)
}

// Lifetime says for how long r holds, as the end of a sentence. It is "" for a rule
// without an end, unless one was asked for.
func Lifetime(r allowlists.Rule, asked time.Duration) string {
	switch left := time.Until(r.Expires); {
	case r.Expires.IsZero() && asked > 0:
		return ", which is permanent already"
	case r.Expires.IsZero():
		return ""
	case asked == 0 || left > asked+2*time.Second:
		return " for another " + units.Duration(left)
	}
	return " for " + units.Duration(asked)
}
