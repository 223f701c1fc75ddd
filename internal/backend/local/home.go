package local

import (
	"context"
	"os"
	"strings"

	"sbx/internal/statefile"
	"sbx/launcher"
)

// usePrivate marks the source of a Private mount as in use. Its result removes the
// empty files that were mount points there, which a later run without those mounts
// would take for real ones. That has to wait for the last user, whose mounts it would undo.
func usePrivate(ctx context.Context, private launcher.Mount, mounts []launcher.Mount) (release func()) {
	lockFile := private.Source + ".lock"
	inUse, err := statefile.Lock(ctx, lockFile, statefile.Shared|statefile.Create)
	if err != nil {
		return func() {} // where there are no locks, nobody removes any
	}
	return func() {
		inUse.Unlock()
		alone, err := statefile.TryLock(lockFile, statefile.Exclusive)
		if err != nil {
			return
		}
		defer alone.Unlock()
		root, err := os.OpenRoot(private.Source)
		if err != nil {
			return
		}
		defer root.Close()
		for _, m := range mounts {
			name, below := strings.CutPrefix(m.Path, private.Path+"/")
			if !below || m.Kind == launcher.Hidden || m.Kind == launcher.Protected {
				continue
			}
			if info, err := root.Lstat(name); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
				_ = root.Remove(name) // or it stays empty
			}
		}
	}
}
