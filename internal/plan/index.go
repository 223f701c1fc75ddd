package plan

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // only for the length of git's object names
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"path"
)

// maxIndex is the size of an index of about a million files.
const maxIndex = 128 << 20

// IsIndex reports whether name is where a repository, submodule or work tree keeps its index.
func IsIndex(name string) bool { return path.Base(name) == "index" && InGit(name) }

// IndexSum returns a hash of what a git index says is staged, or "" if r holds no
// index. It leaves out stat data and caches, which `git status` rewrites.
// The format is that of gitformat-index(5).
func IndexSum(r io.Reader) string {
	data, err := io.ReadAll(io.LimitReader(r, maxIndex+1))
	if err != nil || len(data) > maxIndex {
		return ""
	}
	// The file does not say which hash its repository uses.
	for _, idSize := range []int{sha1.Size, sha256.Size} {
		if h := sha256.New(); writeIndex(h, data, idSize) {
			return fmt.Sprintf("index %x", h.Sum(nil))
		}
	}
	return ""
}

// writeIndex writes the parts of an index that count, and reports whether it is well formed.
func writeIndex(w io.Writer, data []byte, idSize int) bool {
	if len(data) < 12+idSize || string(data[:4]) != "DIRC" {
		return false
	}
	version, count := binary.BigEndian.Uint32(data[4:]), binary.BigEndian.Uint32(data[8:])
	in := &indexReader{rest: data[12 : len(data)-idSize], version: version, idSize: idSize, ok: 2 <= version && version <= 4}
	for ; count > 0 && in.ok; count-- {
		in.entry(w)
	}
	for len(in.rest) > 0 && in.ok {
		header := in.take(8)
		size := int(binary.BigEndian.Uint32(header[4:]))
		if size < 0 || size > len(in.rest) {
			return false
		}
		switch body := in.take(size); string(header[:4]) {
		case "TREE", "UNTR", "FSMN", "EOIE", "IEOT": // caches
		default:
			fmt.Fprintf(w, "%s%s", header, body)
		}
	}
	return in.ok
}

type indexReader struct {
	rest    []byte
	version uint32
	idSize  int
	name    []byte // of the last entry, on which version 4 builds
	ok      bool
}

// take returns the next n bytes, or zeros past the end.
func (in *indexReader) take(n int) (field []byte) {
	if n > len(in.rest) {
		in.ok = false
		return make([]byte, n)
	}
	field, in.rest = in.rest[:n], in.rest[n:]
	return field
}

func (in *indexReader) entry(w io.Writer) {
	const extended, nameLength = 0x4000, 0x0fff
	start := len(in.rest)
	mode := in.take(40)[24:28] // the other 36 bytes are stat data
	id := in.take(in.idSize)
	flags, more := binary.BigEndian.Uint16(in.take(2)), uint16(0)
	if flags&extended != 0 {
		more = binary.BigEndian.Uint16(in.take(2))
	}
	kept := 0
	if in.version == 4 {
		kept = len(in.name) - in.varint()
	}
	end := bytes.IndexByte(in.rest, 0)
	if kept < 0 || end < 0 || kept+end != int(flags&nameLength) {
		in.ok = false
		return
	}
	in.name = append(in.name[:kept], in.take(end + 1)[:end]...)
	if in.version < 4 {
		in.take((len(in.rest) - start) & 7) // padding to a multiple of 8
	}
	fmt.Fprintf(w, "%s%s%04x%04x%s\x00", mode, id, flags&^extended, more, in.name)
}

// varint reads a length in git's own encoding, which is not that of encoding/binary.
func (in *indexReader) varint() int {
	for n := 0; ; n++ {
		b := in.take(1)[0]
		if n = n<<7 | int(b&0x7f); b&0x80 == 0 || n > maxPath {
			return n
		}
	}
}
