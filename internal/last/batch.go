package last

import (
	"cmp"
	"slices"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/fork"
)

// Batch returns the batch of forks that id names. A later batch from a URL has no
// project, and may be read as the last in any.
func Batch(r fork.Records, id audit.BatchID, to Intent) (audit.Batch, error) {
	if id != audit.Last {
		return r.Batch(id)
	}
	batches, err := r.Batches()
	if err != nil || len(batches) == 0 {
		return audit.Batch{}, cmp.Or(err, audit.ErrNoBatch)
	}
	own := ownBatches(r.Paths, batches)
	last := batches[len(batches)-1]
	for _, b := range slices.Backward(batches) {
		if len(own) > 0 && b.ID == own[len(own)-1].ID {
			if to == ToChange {
				err = checkNotSuperseded("batch", string(b.ID), b.Dir)
			}
			return b, err
		} else if len(own) > 0 && b.URL != "" {
			last = b
			break
		}
	}
	if to == ToChange {
		return last, errOtherProject("batch", string(last.ID), cmp.Or(last.URL, last.Repo), "fork show")
	}
	return last, nil
}

// NoteBatchStart must follow each try to start forks, which made the batch id or none.
func NoteBatchStart(r fork.Records, id audit.BatchID) error {
	batches, _ := r.Batches() // Batch fails on the same error
	own := ownBatches(r.Paths, batches)
	if len(own) == 0 || slices.ContainsFunc(own, func(b audit.Batch) bool { return b.ID == id }) {
		return nil
	}
	return supersede(own[len(own)-1].Dir)
}

func ownBatches(paths config.Paths, batches []audit.Batch) []audit.Batch {
	return config.InProject(paths, ".", batches, func(b audit.Batch) string { return b.Repo })
}
