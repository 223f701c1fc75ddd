package tighten

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"sbx/internal/audit"
	"sbx/internal/rules/listfile"
)

// versionBudget bounds the bytes of old versions that RecentEntries parses, after
// the first. Later ones only reveal an entry that was removed and added again.
const versionBudget = 4 << 20

// RecentEntries returns the entries of l, by their text, that came after cutoff.
func RecentEntries(db *audit.DB, l List, h *History, cutoff time.Time) (map[string]bool, error) {
	changes, err := db.ListChanges()
	if err != nil {
		return nil, err
	}
	changes = slices.DeleteFunc(changes, func(c audit.ListChange) bool { return c.List != l.Name })
	old := 0
	for old < len(changes) && !changes[old].Time.After(cutoff) {
		old++
	}
	entries := l.entryTexts()
	recent := map[string]bool{}

	// Whatever was missing before a recent change came with it, or later.
	spent := 0
	for i, change := range changes[old:] {
		if i > 0 && change.Undoes != 0 { // what an undo puts back is not new
			continue
		}
		if change, err = db.ListChange(change.ID); err != nil {
			return nil, err
		}
		had := l.entriesIn(change.Before)
		for _, entry := range entries {
			if !had[entry] {
				recent[entry] = true
			}
		}
		if spent += max(len(change.Before), len(entries)); spent > versionBudget {
			break
		}
	}

	// The rest may have been written by hand since the cutoff.
	info, err := os.Stat(filepath.Join(l.dir, l.Name+".toml"))
	if errors.Is(err, fs.ErrNotExist) {
		return recent, nil
	} else if err != nil {
		return nil, err
	}
	// If sbx has recorded only recent changes, they account for the file's time, so
	// that time says nothing about edits by hand.
	explained := old == 0 && len(changes) > 0
	if explained || !info.ModTime().After(cutoff) {
		return recent, nil
	}
	var had map[string]bool
	if old > 0 {
		change, err := db.ListChange(changes[old-1].ID)
		if err != nil {
			return nil, err
		}
		had = l.entriesIn(change.After)
	}
	for _, entry := range entries {
		if seen, ok := h.firstUsed[entry]; !had[entry] && (!ok || seen.After(cutoff)) {
			recent[entry] = true
		}
	}
	return recent, nil
}

// entryTexts returns the scopes of l's allow rules, and the names of its includes.
func (l List) entryTexts() (texts []string) {
	for _, r := range l.Own {
		if !r.Deny {
			texts = append(texts, r.Scope())
		}
	}
	for _, inc := range l.Includes {
		texts = append(texts, inc.Name)
	}
	return texts
}

// entriesIn returns the entries of an old version of l. One that cannot be read
// has none.
func (l List) entriesIn(raw []byte) map[string]bool {
	e, err := listfile.Parse(l.dir, l.Name, raw)
	if err != nil {
		return nil
	}
	had := map[string]bool{}
	for _, text := range append(List{Own: e.Rules()}.entryTexts(), e.Includes()...) {
		had[text] = true
	}
	return had
}
