package store

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"sbx/internal/hint"
	"sbx/internal/text/units"
)

// What the open plans from the API may take up together. Whoever submits them
// needs no other right to this machine's disk.
const (
	maxAPIPlans = 100
	maxAPIBytes = 64 << 20
)

// ErrFull is the error of Submit for a plan from the API when too many wait.
var ErrFull = errors.New("too many plans from the API are waiting")

// checkQuota fails unless the limits allow draft beside the open plans from the API.
func (s *Store) checkQuota(draft planDir, records []Record) error {
	count, size := 1, draft.size()
	for _, r := range records {
		if r.Origin.Kind == API && r.State.Open() {
			count++
			size += s.planDir(r.ID).size()
		}
	}
	if count > maxAPIPlans || size > maxAPIBytes {
		return hint.With(fmt.Errorf("%w: the limit is %d plans and %s", ErrFull, maxAPIPlans, units.Bytes(maxAPIBytes)),
			"submit it again once some have been applied or rejected")
	}
	return nil
}

// size counts the files that a submission makes.
func (pd planDir) size() (n int64) {
	for _, file := range []string{pd.plan(), pd.base(), pd.record()} {
		if info, err := os.Stat(file); err == nil {
			n += info.Size()
		}
	}
	return n
}

// IsFirstPendingFromAPI reports whether no plan from the API that came before r is
// still pending.
func (s *Store) IsFirstPendingFromAPI(r Record) (bool, error) {
	records, err := s.List()
	earlier := func(other Record) bool {
		return other.Origin.Kind == API && other.State == Pending && other.Number < r.Number
	}
	return err == nil && !slices.ContainsFunc(records, earlier), err
}
