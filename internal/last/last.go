// Package last decides what the ID `last` stands for: the last plan, flow, batch
// or run of the project that holds the working directory.
//
// If that project has none, a command that only reads takes another project's, and
// one that changes something is refused. Start at [Plan], [Flow], [Batch] or [Run].
package last

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"sbx/internal/hint"
)

// An Intent is what a command does with what `last` stands for.
type Intent int

// The intents.
const (
	ToRead Intent = iota
	ToChange
)

func errOtherProject(kind, id, project, show string) error {
	return hint.With(fmt.Errorf("`last` would be %s %s, which is for %s and not for the project that you are in", kind, id, project),
		fmt.Sprintf("if you mean it, name it by its ID; `sbx %s %s` shows it", show, id))
}

// supersededFile marks the directory of a project's last flow or batch once a later
// start there has failed, or was for another project. The user may mean that one.
const supersededFile = "superseded"

func supersede(dir string) error {
	if err := os.WriteFile(filepath.Join(dir, supersededFile), nil, 0o600); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return hint.With(fmt.Errorf("cannot record that `last` has moved on: %w", err), "use IDs until that is mended")
	}
	return nil
}

func checkNotSuperseded(kind, id, dir string) error {
	if _, err := os.Lstat(filepath.Join(dir, supersededFile)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return hint.With(fmt.Errorf("%s %s is not `last`: a later start here failed, or was for another project", kind, id), "if you mean it, name it by its ID")
}
