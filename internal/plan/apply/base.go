package apply

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"sbx/internal/plan"
)

// ErrChanged is the cause when the tree is not as the plan found it.
var ErrChanged = errors.New("changed since the plan was made")

func changed(p location) error { return fmt.Errorf("%s %w", p, ErrChanged) }

// checkBase returns the paths of base that exist, if every stamp holds.
func checkBase(a areas, base plan.Base) (existing []string, err error) {
	for _, path := range slices.Sorted(maps.Keys(base)) {
		now, err := a.stat(inTree(path))
		if err != nil {
			return nil, err
		}
		if now.stamp() != base[path] {
			return nil, failedAt(0, changed(inTree(path)))
		}
		if now.Exists {
			existing = append(existing, path)
		}
	}
	return existing, nil
}

// Refresh returns base as it stands after an Apply that was undone. Moving a
// file away and back sets its change time, which must not pass for an edit when
// the plan is tried again.
func Refresh(dir string, base plan.Base) plan.Base {
	var times map[string]int64
	if load(dir, changeTimesFile, &times) != nil {
		return base
	}
	fresh := maps.Clone(base)
	for path, changed := range times {
		if stamp, ok := fresh[path]; ok {
			stamp.Changed = max(stamp.Changed, changed) // a dry run may have found it touched since
			fresh[path] = stamp
		}
	}
	return fresh
}

// saveChangeTimes notes the change times for Refresh. If it cannot, a second try is
// refused, which is safe.
func (t *transaction) saveChangeTimes() {
	times := map[string]int64{}
	for _, path := range t.journal.Watched {
		if now, err := t.stat(inTree(path)); err == nil && now.Exists {
			times[path] = now.stamp().Changed
		}
	}
	_ = t.save(changeTimesFile, times)
}
