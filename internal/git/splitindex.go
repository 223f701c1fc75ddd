package git

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// SharedIndexPrefix starts the name of the file that holds most of a split index.
const SharedIndexPrefix = "sharedindex."

// unsplit returns what a split index and its shared index say together. Any
// other index is returned as it is, and so is a split one with an error.
func (ix index) unsplit(hashSize int, readShared func(name string) ([]byte, error)) (index, error) {
	at := slices.IndexFunc(ix.extensions, func(x indexExtension) bool { return x.signature == "link" })
	if at < 0 {
		return ix, nil
	}
	whole := index{entries: ix.entries, extensions: slices.Concat(ix.extensions[:at], ix.extensions[at+1:])}
	link := &indexReader{rest: []byte(ix.extensions[at].body)}
	id := link.take(hashSize)
	if slices.Max(id) == 0 {
		return whole, nil
	}
	name := fmt.Sprintf("%s%x", SharedIndexPrefix, id)
	data, err := readShared(name)
	if err != nil {
		return ix, err
	}
	shared, ok := parseIndex(data, hashSize)
	deleted, replaced := link.bitmap(len(shared.entries)), link.bitmap(len(shared.entries))
	if !ok || link.failed {
		return ix, fmt.Errorf("%s is damaged, or not that of the index", name)
	}

	// The split index starts with the replacements, which have no paths.
	var kept []indexEntry
	own := ix.entries
	for i, e := range shared.entries {
		if path := e.path; replaced[i] && len(own) > 0 {
			e, own = own[0], own[1:]
			e.path = path
		}
		if !deleted[i] {
			kept = append(kept, e)
		}
	}
	whole.entries = slices.Concat(kept, own)
	slices.SortStableFunc(whole.entries, func(a, b indexEntry) int {
		return cmp.Or(strings.Compare(a.path, b.path), cmp.Compare(a.flags&flagStage, b.flags&flagStage))
	})
	return whole, nil
}

// bitmap reads the first size bits of a bitmap in git's run-length encoding, EWAH.
func (r *indexReader) bitmap(size int) []bool {
	var bits []bool
	if len(r.rest) > 0 {
		r.take(4) // the number of bits
		literals := uint64(0)
		for words := r.uint32(); words > 0 && !r.failed; words-- {
			word := uint64(r.uint32())<<32 | uint64(r.uint32())
			if literals > 0 {
				literals--
				for i := 0; i < 64 && len(bits) < size; i++ {
					bits = append(bits, word>>i&1 == 1)
				}
				continue
			}
			// A bit, how many words repeat it, and how many literal words follow.
			for run := 64 * uint64(uint32(word>>1)); run > 0 && len(bits) < size; run-- {
				bits = append(bits, word&1 == 1)
			}
			literals = word >> 33
		}
		r.take(4) // where the last run is
	}
	return append(bits, make([]bool, size-len(bits))...)
}
