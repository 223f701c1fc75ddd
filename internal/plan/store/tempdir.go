package store

import (
	"os"
	"path/filepath"

	"sbx/internal/fstree"
	"sbx/internal/statefile"
)

// A claim is the directory of a draft or a stage. Its maker holds its lease, so
// one whose lease is free was left by an sbx that was killed.
type claim struct {
	dir   string
	lease *statefile.Handle
}

func (c *claim) release() { c.lease.Unlock() }

// discard removes the directory. If it cannot, a later Open tries again.
func (c *claim) discard() {
	_ = fstree.Remove(c.dir)
	c.release()
}

func (d *Store) newClaim(parent string) (*claim, error) {
	c := &claim{}
	err := d.exclusively(func() (err error) { // or it could look abandoned before it is locked
		if c.dir, err = os.MkdirTemp(filepath.Join(d.dir, parent), statefile.NewID(idLength)); err == nil {
			c.lease, err = statefile.Lease(c.dir).Acquire()
		}
		return err
	})
	return c, err
}

// abandoned takes over the directories in parent whose makers are gone.
func (d *Store) abandoned(parent string) (claims []*claim, err error) {
	err = d.exclusively(func() error {
		entries, err := os.ReadDir(filepath.Join(d.dir, parent))
		for _, e := range entries {
			dir := filepath.Join(d.dir, parent, e.Name())
			if lease, err := statefile.Lease(dir).Acquire(); err == nil {
				claims = append(claims, &claim{dir, lease})
			}
		}
		return err
	})
	return claims, err
}
