package git

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
)

// MaxIndexSize is that of an index of about a million files.
const MaxIndexSize = 128 << 20

// An index is a file in the format of gitformat-index(5), versions 2 to 4.
type index struct {
	entries    []indexEntry
	extensions []indexExtension
}

// An indexEntry is what the index knows of a path in the work tree.
type indexEntry struct {
	offset int // in the file
	path   string
	mode   uint32
	size   uint32 // of the file when git last checked it
	object string
	flags  uint32 // the merge stage and the like, with the extended flags in the upper half
}

type indexExtension struct{ signature, body string }

// The types in an entry's mode.
const (
	modeType    = 0o170000
	modeFile    = 0o100000
	modeSymlink = 0o120000
)

// The bits of an entry's flags.
const (
	flagNameLength   = 0x0fff
	flagStage        = 0x3000
	flagExtended     = 0x4000
	flagIntentToAdd  = 0x2000 << 16
	flagSkipWorkTree = 0x4000 << 16
)

// IndexSum returns a hash of what an index says is staged, or "" if r holds no
// index. It leaves out stat data and caches, which `git status` rewrites.
// readShared reads a file in the index's directory. Without it, a split index has
// another hash after a refresh.
func IndexSum(r io.Reader, readShared func(name string) ([]byte, error)) string {
	data, err := io.ReadAll(io.LimitReader(r, MaxIndexSize+1))
	if err != nil || len(data) > MaxIndexSize {
		return ""
	}
	// The file does not say which hash its repository uses.
	for _, hashSize := range []int{sha1.Size, sha256.Size} {
		if ix, ok := parseIndex(data, hashSize); ok {
			if readShared != nil {
				ix, _ = ix.unsplit(hashSize, readShared) // else it is hashed as it is
			}
			return ix.sum()
		}
	}
	return ""
}

func (ix index) sum() string {
	h := sha256.New()
	for _, e := range ix.entries {
		fmt.Fprintf(h, "%o %x %x %s\x00", e.mode, e.object, e.flags, e.path)
	}
	for _, x := range ix.extensions {
		switch x.signature {
		case "TREE", "UNTR", "FSMN", "EOIE", "IEOT": // caches
		default:
			fmt.Fprintf(h, "%s %d %s", x.signature, len(x.body), x.body)
		}
	}
	return fmt.Sprintf("index %x", h.Sum(nil))
}

// parseIndex reads data as far as it is well formed, and reports whether all was.
func parseIndex(data []byte, hashSize int) (ix index, ok bool) {
	const headerSize = 12
	if len(data) < headerSize+hashSize || string(data[:4]) != "DIRC" {
		return ix, false
	}
	r := &indexReader{rest: data[4 : len(data)-hashSize], hashSize: hashSize}
	r.version = r.uint32()
	r.failed = r.version < 2 || r.version > 4
	var e indexEntry
	for range r.uint32() {
		offset := len(data) - hashSize - len(r.rest)
		if e = r.entry(e.path); r.failed {
			return ix, false
		}
		e.offset = offset
		ix.entries = append(ix.entries, e)
	}
	for len(r.rest) > 0 {
		signature, size := string(r.take(4)), r.uint32()
		if r.failed || int64(size) > int64(len(r.rest)) {
			return ix, false
		}
		ix.extensions = append(ix.extensions, indexExtension{signature, string(r.take(int(size)))})
	}
	return ix, !r.failed
}

type indexReader struct {
	rest     []byte
	version  uint32
	hashSize int
	failed   bool
}

// take returns the next n bytes, or fails and returns zeros.
func (r *indexReader) take(n int) (field []byte) {
	if n > len(r.rest) {
		r.failed = true
		return make([]byte, n)
	}
	field, r.rest = r.rest[:n], r.rest[n:]
	return field
}

func (r *indexReader) uint16() uint32 { return uint32(binary.BigEndian.Uint16(r.take(2))) }
func (r *indexReader) uint32() uint32 { return binary.BigEndian.Uint32(r.take(4)) }

// varint reads a length in git's own encoding, which is not that of encoding/binary.
func (r *indexReader) varint() int {
	for n := 0; ; n++ {
		b := r.take(1)[0]
		if n = n<<7 | int(b&0x7f); b&0x80 == 0 || n > flagNameLength {
			return n
		}
	}
}

// entry reads the entry after the one with the path previous.
func (r *indexReader) entry(previous string) (e indexEntry) {
	start := len(r.rest)
	r.take(24) // times, device and inode
	e.mode = r.uint32()
	r.take(8) // user and group
	e.size = r.uint32()
	e.object = string(r.take(r.hashSize))
	flags := r.uint16()
	if e.flags = flags &^ (flagNameLength | flagExtended); flags&flagExtended != 0 {
		e.flags |= r.uint16() << 16
	}
	kept := 0
	if r.version == 4 { // a path starts with a part of the one before
		kept = len(previous) - r.varint()
	}
	// This refuses a path too long for Linux, and so bounds what version 4 expands to.
	end := bytes.IndexByte(r.rest, 0)
	if kept < 0 || end < 0 || kept+end != int(flags&flagNameLength) {
		r.failed = true
		return e
	}
	e.path = previous[:kept] + string(r.take(end + 1)[:end])
	if r.version < 4 {
		r.take((len(r.rest) - start) & 7) // padding to a multiple of 8
	}
	return e
}
