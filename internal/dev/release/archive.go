package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"slices"
	"strings"
	"time"
)

// tarGzip packs the files and the directories above them. Order, owner and time are
// fixed, so that nothing of the building machine shows.
func tarGzip(files []file, at time.Time) ([]byte, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	add := func(kind byte, f file) error {
		err := w.WriteHeader(&tar.Header{
			Typeflag: kind, Name: f.name, Mode: int64(f.mode), Size: int64(len(f.data)),
			Uname: "root", Gname: "root", ModTime: at, Format: tar.FormatGNU, // dpkg reads no PAX headers
		})
		if err == nil {
			_, err = w.Write(f.data)
		}
		return err
	}
	previous := ""
	for _, f := range slices.SortedFunc(slices.Values(files), func(a, b file) int { return strings.Compare(a.name, b.name) }) {
		for i, c := range f.name {
			if dir := f.name[:i+1]; c == '/' && !strings.HasPrefix(previous, dir) {
				if err := add(tar.TypeDir, file{dir, program, nil}); err != nil {
					return nil, err
				}
			}
		}
		if err := add(tar.TypeReg, f); err != nil {
			return nil, err
		}
		previous = f.name
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return compress(archive.Bytes()), nil
}

// compress cannot fail: the level is valid, and it writes to memory.
func compress(data []byte) []byte {
	level := gzip.BestCompression // which Debian asks of manual pages
	if len(data) > 1<<20 {
		level = gzip.DefaultCompression // several times faster, for under 1% in size
	}
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, level)
	_, _ = w.Write(data)
	_ = w.Close()
	return packed.Bytes()
}

// ar packs the files, in their order, in the format that wraps a Debian package.
func ar(files []file, at time.Time) []byte {
	archive := []byte("!<arch>\n")
	for _, f := range files {
		archive = fmt.Appendf(archive, "%-16s%-12d%-6d%-6d%-8o%-10d`\n%s", f.name, at.Unix(), 0, 0, f.mode, len(f.data), f.data)
		if len(f.data)%2 == 1 {
			archive = append(archive, '\n')
		}
	}
	return archive
}
