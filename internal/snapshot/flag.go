package snapshot

import (
	"os"
	"path/filepath"
)

// A flag is the ID of a plan that the project's next runs should know of, without
// reading every record. Losing one costs only a notice.

func (s *Store) flags() string { return filepath.Join(s.dir, "flagged") }

// Flag adds a flag.
func (s *Store) Flag(id string) { _ = os.MkdirAll(filepath.Join(s.flags(), id), 0o700) }

// Unflag removes one.
func (s *Store) Unflag(id string) { _ = os.Remove(filepath.Join(s.flags(), id)) }

// Flagged returns them all.
func (s *Store) Flagged() (ids []string) {
	entries, _ := os.ReadDir(s.flags())
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	return ids
}
