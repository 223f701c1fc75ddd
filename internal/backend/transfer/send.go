package transfer

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"sbx/internal/backend/wire"
	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/text/printable"
)

// A Source is a file or directory of the host, with no symlink in its path.
type Source struct {
	Path string
	File bool
	Skip []string // below it, and relative; of these only the place is sent
}

// Send brings the Copy at the other end of stream up to date. It returns how many bytes of files that took.
func Send(ctx context.Context, stream io.ReadWriter, source Source) (sent int64, err error) {
	dir, only := source.Path, ""
	if source.File {
		dir, only = filepath.Dir(dir), filepath.Base(dir)
	}
	root, err := fstree.OpenReal(dir)
	if err != nil {
		return 0, err
	}
	defer root.Close()
	found, err := scan(ctx, &fstree.Scanner{Hidden: source.Skip}, dir, only)
	if err != nil {
		return 0, err
	}
	s := &sender{root: root, stream: stream, entries: offer(found, source)}
	if err := wire.Order(stream, s.entries); err != nil {
		return 0, err
	}
	const mostQuestions = 3
	for range mostQuestions {
		switch w, err := wire.ReadReport[want](stream); {
		case err != nil:
			return 0, err
		case w.Sums != nil:
			if err := s.sendSums(ctx, w.Sums); err != nil {
				return 0, err
			}
		case w.Data != nil:
			if err := s.sendData(ctx, w.Data); err != nil {
				return 0, err
			}
		default:
			return s.sent, nil
		}
	}
	return 0, wire.ErrProtocol
}

// offer returns what the far side may know of a tree.
func offer(found []*fstree.Entry, source Source) (entries []entry) {
	// A file system may know a name by several spellings, and the scan has compared only one.
	skipped := map[identity]bool{}
	for _, name := range source.Skip {
		if info, err := fstree.Lstat(filepath.Join(source.Path, name)); err == nil && (info.Mode.IsDir() || info.Links == 1) {
			skipped[identify(info)] = true
		}
	}
	closed := "" // the last placeholder, which its own entries follow
	for _, e := range found {
		switch {
		case e.Skipped == fstree.Special, e.Skipped == fstree.TooDeep, closed != "" && fstree.Within(e.Path, closed):
		case e.Skipped != 0, skipped[identify(e.Info)], source.File && !e.Mode.IsRegular():
			entries, closed = append(entries, entry{Path: e.Path, Mode: e.Mode & fs.ModeDir, Placeholder: true}), e.Path
		default:
			entries = append(entries, entry{Path: e.Path, Target: e.Target, Mode: e.Mode, Stamp: stampOf(e.Info)})
		}
	}
	return entries
}

type sender struct {
	root    fstree.Dir
	stream  io.Writer
	entries []entry
	sent    int64
}

// open follows no link, since another sandbox may be changing the tree.
func (s *sender) open(e entry) (*os.File, error) {
	if e.Placeholder || !e.Mode.IsRegular() {
		return nil, fs.ErrNotExist
	}
	dir, err := s.root.Descend(path.Dir(e.Path))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.OpenFile(path.Base(e.Path))
}

func (s *sender) sendSums(ctx context.Context, wanted selection) error {
	sums := map[int]string{}
	for i, e := range s.entries {
		if wanted.has(i) && ctx.Err() == nil {
			sums[i] = sumOf(s.open(e))
		}
	}
	return cmp.Or(ctx.Err(), wire.Order(s.stream, sums))
}

// sendData sends each file as its size in 64 bits, and its bytes.
func (s *sender) sendData(ctx context.Context, wanted selection) error {
	out := bufio.NewWriterSize(s.stream, 64<<10)
	for i, e := range s.entries {
		if wanted.has(i) {
			if err := cmp.Or(ctx.Err(), s.sendFile(out, e)); err != nil {
				return err
			}
		}
	}
	return out.Flush()
}

func (s *sender) sendFile(out io.Writer, e entry) error {
	f, err := s.open(e)
	if err != nil {
		return binary.Write(out, binary.BigEndian, vanished)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return binary.Write(out, binary.BigEndian, vanished)
	}
	if err := binary.Write(out, binary.BigEndian, info.Size()); err != nil {
		return err
	}
	n, err := io.CopyN(out, f, info.Size())
	if s.sent += n; errors.Is(err, io.EOF) {
		return hint.With(fmt.Errorf("%s shrank while it was being sent", printable.Word(e.Path)), "try again, or --hide it")
	}
	return err
}
