package git

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
)

// An indexEntry is what the index knows of a path in the work tree.
type indexEntry struct {
	path   string
	mode   uint32
	size   uint32 // of the file when git last looked
	object string
	skip   bool // git does not look at the work tree
}

// The types in an entry's mode.
const (
	modeType    = 0o170000
	modeFile    = 0o100000
	modeSymlink = 0o120000
)

// parseIndex reads versions 2 to 4 of gitformat-index(5), as far as data is
// sound. For a split index it also returns the name of the shared one.
func parseIndex(data []byte, hashSize int) (entries []indexEntry, shared string) {
	const headerSize, modeAt, sizeAt, objectAt = 12, 24, 36, 40
	const extended, skipWorkTree = 0x4000, 0x4000
	order := binary.BigEndian
	if len(data) < headerSize || string(data[:4]) != "DIRC" {
		return nil, ""
	}
	version, count, rest := order.Uint32(data[4:]), order.Uint32(data[8:]), data[headerSize:]
	previous := ""
	for range count {
		at := objectAt + hashSize + 2
		if len(rest) < at+2 {
			return entries, ""
		}
		e := indexEntry{mode: order.Uint32(rest[modeAt:]), size: order.Uint32(rest[sizeAt:]), object: string(rest[objectAt : at-2])}
		if order.Uint16(rest[at-2:])&extended != 0 {
			e.skip = order.Uint16(rest[at:])&skipWorkTree != 0
			at += 2
		}
		if version == 4 { // a path starts with a part of the one before
			drop, n := offsetVarint(rest[at:])
			if drop < 0 || drop > len(previous) {
				return entries, ""
			}
			e.path, at = previous[:len(previous)-drop], at+n
		}
		length := bytes.IndexByte(rest[at:], 0)
		if length < 0 {
			return entries, ""
		}
		e.path += string(rest[at : at+length])
		if at += length + 1; version != 4 {
			at = (at + 7) &^ 7
		}
		entries, previous, rest = append(entries, e), e.path, rest[min(at, len(rest)):]
	}
	for len(rest) >= 8+hashSize {
		if string(rest[:4]) == "link" {
			return entries, "sharedindex." + hex.EncodeToString(rest[8:8+hashSize])
		}
		rest = rest[min(8+int64(order.Uint32(rest[4:])), int64(len(rest))):]
	}
	return entries, ""
}

// offsetVarint decodes the number that data starts with, which takes n bytes. It
// is negative if there is none.
func offsetVarint(data []byte) (value, n int) {
	for i, b := range data[:min(len(data), 4)] {
		if value = value<<7 | int(b&0x7f); b&0x80 == 0 {
			return value, i + 1
		}
		value++
	}
	return -1, 0
}
