package flow

import (
	"os"
	"path/filepath"

	"sbx/internal/statefile"
)

// A Viewer is who is shown a gate. A script is kept apart, since no person may
// have read what it printed, as under cron.
type Viewer string

// The viewers.
const (
	Person Viewer = "person"
	Script Viewer = "script"
)

// shownFile holds the digest of the gate that was last shown. It is not in the
// state, so that showing needs no lease.
func (r Record) shownFile(to Viewer) string { return filepath.Join(r.Dir, "shown-to-"+string(to)) }

// NoteShown records that the whole text of r's gate was printed.
func (r Record) NoteShown(to Viewer) error {
	return statefile.Write(r.shownFile(to), []byte(r.Gate.Digest), 0o600)
}

// WasShown reports whether the gate at which r waits was shown to v, or to a person.
func (r Record) WasShown(v Viewer) bool {
	for _, to := range []Viewer{v, Person} {
		if digest, err := os.ReadFile(r.shownFile(to)); err == nil && r.Gate != nil && string(digest) == r.Gate.Digest {
			return true
		}
	}
	return false
}
