package apply

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"sbx/internal/hint"
	"sbx/internal/plan"
	"sbx/internal/text/units"
)

// Rough sizes of what is not file data.
const (
	journalBase         = 32 << 10
	journalPerOperation = 512
)

// CheckSpace returns an error if the disks plainly lack the space for a plan's new
// files, journal and backups. The directory dir need not exist yet.
func CheckSpace(root, dir string, t plan.Totals) error {
	top, err := openDir(root)
	if err != nil {
		return err
	}
	defer top.Close()
	state, err := openDir(dir)
	for errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		state, err = openDir(dir)
	}
	if err != nil {
		return err
	}
	defer state.Close()

	need := journalBase + journalPerOperation*int64(t.Operations)
	if crossDevice(top, state) {
		need += t.Backup // otherwise a backup is a rename
	}
	if sameDevice(top, state) {
		return fits(top, need+t.Bytes, "the new files and the backups")
	}
	return errors.Join(fits(top, t.Bytes, "the new files"), fits(state, need, "the backups"))
}

func fits(dir *os.File, need int64, what string) error {
	var st unix.Statfs_t
	if err := unix.Fstatfs(int(dir.Fd()), &st); err != nil {
		return fmt.Errorf("cannot tell the free room in %q: %w", dir.Name(), err)
	}
	// Some mounted buckets report no size at all.
	if free := st.Bavail * uint64(st.Bsize); st.Blocks > 0 && free < uint64(need) {
		return hint.With(fmt.Errorf("no room for %s: they need %s, and %q has %s free",
			what, units.Bytes(need), dir.Name(), units.Bytes(int64(free))),
			"free some room there or split the plan; `sbx clean` frees some in sbx's state")
	}
	return nil
}
