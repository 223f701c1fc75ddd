package runs

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/statefile"
)

// Exclude takes the lock of --exclusive on the project in dir.
func Exclude(paths config.Paths, dir string) (*statefile.Handle, error) {
	project := config.RealPath(paths.Expand(dir))
	sum := sha256.Sum256([]byte(project))
	if err := os.MkdirAll(paths.State, 0o700); err != nil {
		return nil, err
	}
	lock, err := statefile.TryLock(filepath.Join(paths.State, fmt.Sprintf("cron-%x.lock", sum[:6])), statefile.Exclusive|statefile.Create)
	if errors.Is(err, statefile.ErrLocked) {
		err = hint.With(errors.New("an earlier run with --exclusive is still going in this project"), "`sbx runs` shows it, and `sbx stop` ends it")
	}
	return lock, err
}
