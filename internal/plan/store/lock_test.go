package store

import (
	"os"
	"path/filepath"
	"testing"
)

func TestALiveApplyOutlastsItsLockFiles(t *testing.T) {
	h := newHome(t, "")
	s := h.store(t)
	id, met := h.twoMoves(s), false
	check(s.Apply(t.Context(), id, func(int, int) {
		if h.hasA() || met {
			return
		}
		met = true
		check(os.RemoveAll(filepath.Join(s.dir, locksDir)))
		other := h.store(t)
		equal(t, "notices", len(other.Notices()), 0)
		equal(t, "state", must(other.Get(id)).State, Applying)
	}))
	equal(t, "met half-way", met, true)
	equal(t, "tree", h.tree(), newTree)
}
