package apply

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// crossDevice reports whether no rename leads from the root to the backups. The
// staging directory then lies in the root.
func (t *transaction) crossDevice() bool { return t.header.Apart }

// stagingEntry is the staging directory of a cross-device transaction.
func (t *transaction) stagingEntry() entry { return t.sys.in(t.root, ".sbx-hold-"+t.header.ID) }

func (t *transaction) makeStaging() (err error) {
	if !t.crossDevice() {
		return nil
	}
	t.staging = nil
	if err := t.inWritableRoot(t.stagingEntry().mkdir); err != nil {
		return about(tree, err)
	}
	t.staging, err = t.stagingEntry().open(unix.O_DIRECTORY)
	return err
}

// inWritableRoot calls do while the root is writable.
func (t *transaction) inWritableRoot(do func() error) error {
	root := t.sys.in(t.root, ".")
	i, err := root.stat()
	if err != nil {
		return err
	}
	if i.Mode = t.header.RootMode; !i.readOnly() {
		return do()
	}
	if err := root.makeWritable(i); err != nil {
		return err
	}
	return errors.Join(do(), root.chmod(t.header.RootMode))
}

// crossDevice reports whether no rename leads from one directory to the other.
func crossDevice(a, b *os.File) bool {
	// No rename crosses between two mounts of one device either. Linux says so before it
	// looks for the name.
	name := ".sbx-" + rand.Text()
	return !sameDevice(a, b) || errors.Is(unix.Renameat(int(b.Fd()), name, int(a.Fd()), name), unix.EXDEV)
}

func sameDevice(a, b *os.File) bool {
	var x, y unix.Stat_t
	return unix.Fstat(int(a.Fd()), &x) == nil && unix.Fstat(int(b.Fd()), &y) == nil && x.Dev == y.Dev
}

// copyBackups copies what the plan removed between staging and the backups.
func (t *transaction) copyBackups(ctx context.Context, from, to *os.File) error {
	return t.sys.in(from, ".").each(func(e entry) error {
		if !strings.HasPrefix(e.name, oldPrefix) {
			return nil
		}
		if err := clone(ctx, e, t.sys.in(to, e.name)); err != nil {
			return fmt.Errorf("%q: %w", t.journal.Names[staging.join(e.name)], err)
		}
		return nil
	})
}
