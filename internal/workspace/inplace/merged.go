package inplace

import (
	"bytes"
	"context"

	"sbx/internal/snapshot"
)

// Bounds on the search for a merge, for each file and in all.
const (
	maxVersions = 12
	maxMerges   = 500
)

// isMerge reports whether c's After is what git makes, with no conflict, of the
// file before the run and two other versions that were committed by then.
func (j *judge) isMerge(ctx context.Context, c snapshot.Change) bool {
	if !c.Before.IsFile() || !c.After.IsFile() || c.Before.Mode&0o100 != c.After.Mode&0o100 {
		return false
	}
	at, ok := j.repoPathOf(ctx, c.Path)
	ours, oursErr := j.after.Read(c.Before)
	merged, mergedErr := j.after.Read(c.After)
	if !ok || oursErr != nil || mergedErr != nil {
		return false
	}
	var others [][]byte
	for _, v := range at.versions[at.name] {
		if len(others) < maxVersions && v.Object != at.BlobName(ours) && v.Mode != "120000" {
			if text, err := at.Blob(ctx, v.Object); err == nil && !j.wasRefused(text) {
				others = append(others, text)
			}
		}
	}
	for _, theirs := range others {
		if !hasOnlyLinesOf(merged, ours, theirs) {
			continue
		}
		for _, base := range others {
			if j.merges++; j.merges > maxMerges {
				return false
			} else if text, err := at.Merge(ctx, ours, base, theirs); err == nil && bytes.Equal(text, merged) {
				return true
			}
		}
	}
	return false
}

// hasOnlyLinesOf spares an ordinary edit the search.
func hasOnlyLinesOf(text []byte, sources ...[]byte) bool {
	known := map[string]bool{}
	for _, source := range sources {
		for line := range bytes.Lines(source) {
			known[string(line)] = true
		}
	}
	for line := range bytes.Lines(text) {
		if !known[string(line)] {
			return false
		}
	}
	return true
}
