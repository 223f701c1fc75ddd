package transfer

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/backend/wire"
	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/text/units"
)

// Bounds on one delivery, besides the free disk.
const (
	maxChanges   = 2_000_000
	maxNameBytes = 256 << 20
	maxName      = 8 << 10
)

// A Delivery is the changes that a far side has sent, with their data on this machine's disk.
type Delivery struct {
	changes []received // sorted by path
}

type received struct {
	Change
	path      string
	file, sum string // of its data
}

// content describes what is to be at its path, which is "" for nothing.
func (r received) content() wire.Name {
	if r.Gone {
		return ""
	} else if r.isFile() && isGitIndex(r.path) {
		return content(r.Mode, cmp.Or(stagedSumOf(os.Open(r.file)), r.sum), "")
	}
	return content(r.Mode, r.sum, string(r.Target))
}

// Len returns the number of changes.
func (d *Delivery) Len() int { return len(d.changes) }

// Receive reads all changes, and stores their data in the empty directory dir. It changes nothing else.
func Receive(ctx context.Context, stream io.Reader, dir string) (*Delivery, error) {
	free, err := fstree.FreeSpace(dir)
	if err != nil {
		return nil, err
	}
	const block = 4 << 10
	d, in := new(Delivery), bufio.NewReaderSize(stream, 64<<10)
	for room, nameRoom := free/2, maxNameBytes; ; { // it is about to be copied
		change, err := wire.ReadReport[Change](in)
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return nil, err
		} else if change.Path == "" {
			return d, d.sort()
		} else if !change.isSound() {
			return nil, fmt.Errorf("%w: a change to %s", wire.ErrProtocol, wire.Clean(string(change.Path)))
		}
		if nameRoom -= len(change.Path) + len(change.Was) + len(change.Target); nameRoom < 0 || len(d.changes) == maxChanges {
			return nil, fmt.Errorf("there are more than %d changes, or their names take more than %s", maxChanges, units.Bytes(maxNameBytes))
		} else if change.Size > room-block {
			return nil, hint.With(fmt.Errorf("the changes take more than half of the %s that are free in %s", units.Bytes(free), dir), "make room")
		}
		room -= change.Size + block
		r := received{Change: change, path: string(change.Path)}
		if r.isFile() {
			r.file = filepath.Join(dir, strconv.Itoa(len(d.changes)))
			if r.sum, err = store(ctx, r.file, in, change.Size); err != nil {
				return nil, err
			}
		}
		d.changes = append(d.changes, r)
	}
}

func (c Change) isFile() bool { return !c.Gone && c.Mode.IsRegular() }

func (c Change) isSound() bool {
	name := string(c.Path)
	return path.IsAbs(name) && path.Clean(name) == name && name != "/" && !strings.Contains(name, "\x00") &&
		max(len(c.Path), len(c.Was), len(c.Target)) <= maxName &&
		slices.Contains([]fs.FileMode{0, fs.ModeDir, fs.ModeSymlink, fs.ModeIrregular}, c.Mode&^fs.ModePerm) &&
		(c.Size == 0 || c.Size > 0 && c.isFile())
}

func store(ctx context.Context, file string, from io.Reader, size int64) (sum string, err error) {
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	data := &io.LimitedReader{R: from, N: size}
	if sum, err = fstree.Sum(ctx, io.TeeReader(data, f)); err == nil && data.N > 0 {
		err = io.ErrUnexpectedEOF
	}
	return sum, errors.Join(err, f.Close())
}

func (d *Delivery) sort() error {
	slices.SortFunc(d.changes, func(a, b received) int { return cmp.Compare(a.path, b.path) })
	for i := 1; i < len(d.changes); i++ {
		if name := d.changes[i].path; name == d.changes[i-1].path {
			return fmt.Errorf("%w: two changes to %s", wire.ErrProtocol, wire.Clean(name))
		}
	}
	return nil
}
