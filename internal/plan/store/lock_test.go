package store

import (
	"os"
	"path/filepath"
	"testing"
)

func TestALiveApplyOutlastsItsLockFiles(t *testing.T) {
	h := newHome(t, "")
	d := h.desk(t)
	id, met := h.twoMoves(d), false
	check(d.Apply(t.Context(), id, func(int, int) {
		if h.hasA() || met {
			return
		}
		met = true
		check(os.RemoveAll(filepath.Join(d.dir, locksFolder)))
		other := h.desk(t)
		equal(t, "notices", len(other.Notices()), 0)
		equal(t, "state", must(other.Get(id)).State, Applying)
	}))
	equal(t, "met half-way", met, true)
	equal(t, "tree", h.tree(), newTree)
}
