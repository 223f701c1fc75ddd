package executor

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"

	"sbx/internal/sandbox"
	"sbx/internal/statefile"
	"sbx/internal/workspace"
)

const (
	// DiffFile is the part of a snapshot that is for people and validators to read.
	DiffFile = "changes.diff"

	// manifestFile says what a snapshot holds. It is written last, so that half a
	// snapshot cannot be delivered.
	manifestFile = "snapshot.json"
)

// ErrOutdated means that a snapshot must be taken again before it can be delivered.
var ErrOutdated = errors.New("the snapshot is outdated")

// A target is what a flow works on: a repository or a data room.
type target interface {
	// origin describes it to a job whose private home is home.
	origin(home string) *sandbox.Origin

	// dirs returns the user's directories that hold any part of it.
	dirs() []string

	// workspace shows the work so far.
	workspace(writable bool) workspace.Workspace

	snapshot(ctx context.Context, dir string) error
	deliver(ctx context.Context, dir string) (Delivery, error)
}

// A Delivery is what the user has got. It is empty if nothing had changed. Its
// tags are a stored format.
type Delivery struct {
	Branch    string   `json:"branch"`
	Patch     string   `json:"patch"`
	Plan      string   `json:"plan"`      // the ID by which Files can be rolled back
	Files     []string `json:"files"`     // full paths
	Protected []string `json:"protected"` // changed paths that run code on the host once checked out
	Kept      string   `json:"kept"`      // where the work is that could not be delivered
	WhyKept   string   `json:"why_kept"`  // which work that is
}

// writeDiff writes the DiffFile of the snapshot in dir.
func writeDiff(dir string, fill func(io.Writer) error) error {
	f, err := os.OpenFile(filepath.Join(dir, DiffFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(fill(f), f.Sync(), f.Close())
}

// writeJSON must keep its exact encoding, since an approval covers a manifest's bytes.
func writeJSON[T any](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return statefile.Write(path, data, 0o600)
}

func readJSON[T any](path string) (T, error) {
	const unversioned = 0
	return statefile.ReadJSON[T](path, unversioned)
}
