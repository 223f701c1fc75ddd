package snapshot

import (
	"encoding/binary"
	"io/fs"

	"golang.org/x/crypto/cryptobyte"
)

// listingFormat starts each listing.
const listingFormat = 1

// appendListing appends the stored form of a directory's entries to b.
func appendListing(b []byte, entries []Entry) []byte {
	order := binary.BigEndian
	b = order.AppendUint32(append(b, listingFormat), uint32(len(entries)))
	for i := range entries {
		e := &entries[i]
		b = append(order.AppendUint16(b, uint16(len(e.Name))), e.Name...)
		b = append(order.AppendUint16(b, uint16(len(e.Target))), e.Target...)
		for _, n := range [...]uint64{uint64(e.Size), uint64(e.Modified), uint64(e.Changed), e.Inode} {
			b = order.AppendUint64(b, n)
		}
		var racy byte
		if e.racy {
			racy = 1
		}
		b = append(order.AppendUint32(append(b, e.Sum[:]...), uint32(e.Mode)), byte(e.Skipped), racy)
	}
	return b
}

// parseListing is the reverse of appendListing.
func parseListing(data cryptobyte.String) (entries []Entry, ok bool) {
	var format uint8
	var count uint32
	if !data.ReadUint8(&format) || format != listingFormat || !data.ReadUint32(&count) || int64(count) > int64(len(data)) {
		return nil, false
	}
	entries = make([]Entry, count)
	for i := range entries {
		var (
			e                       = &entries[i]
			name, target            cryptobyte.String
			size, modified, changed uint64
			mode                    uint32
			skipped, racy           uint8
		)
		if !data.ReadUint16LengthPrefixed(&name) || !data.ReadUint16LengthPrefixed(&target) ||
			!data.ReadUint64(&size) || !data.ReadUint64(&modified) || !data.ReadUint64(&changed) || !data.ReadUint64(&e.Inode) ||
			!data.CopyBytes(e.Sum[:]) || !data.ReadUint32(&mode) || !data.ReadUint8(&skipped) || !data.ReadUint8(&racy) {
			return nil, false
		}
		e.Name, e.Target, e.Size, e.Modified, e.Changed = string(name), string(target), int64(size), int64(modified), int64(changed)
		e.Mode, e.Skipped, e.racy = fs.FileMode(mode), Reason(skipped), racy != 0
	}
	return entries, data.Empty()
}
