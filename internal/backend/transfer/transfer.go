// Package transfer takes files to a far side, and their changes back.
//
// On the way there, [Send] and [Copy.Update] find out which files the far side lacks, and
// only those travel. On the way back, [Copy.Changes] lists what the command did. The host
// trusts none of that: [Receive] stores and bounds it, and [Delivery.Apply] makes only the
// changes that the sandbox's mounts would have let the command make on this machine.
package transfer

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/backend/wire"
	"sbx/internal/fstree"
)

// An entry is a file, link or directory of the host's tree.
type entry struct {
	Path, Target string
	Mode         fs.FileMode
	Stamp        stamp
	// Placeholder says that only its place travels, since it is hidden or has a mount of its own.
	Placeholder bool
}

// A stamp changes whenever its file does.
type stamp struct {
	Size, Modified, Changed int64
	Inode                   uint64
}

func stampOf(info fstree.Info) stamp {
	return stamp{info.Size, info.Modified, info.Changed, info.ID.Inode}
}

// An identity is the same for every name of a file.
type identity struct{ device, inode uint64 }

func identify(info fstree.Info) identity { return identity{info.Device, info.ID.Inode} }

// A selection has a bit for each entry.
type selection []byte

func newSelection(n int) selection { return make(selection, (n+7)/8) }

func (s selection) add(i int) { s[i/8] |= 1 << (i % 8) }

func (s selection) has(i int) bool { return i/8 < len(s) && s[i/8]&(1<<(i%8)) != 0 }

// A want is the guest's question. If it asks for nothing, the copy is up to date.
type want struct {
	Sums, Data selection `json:",omitempty"`
}

// vanished stands for the size of a file that can no longer be read.
const vanished = int64(-1)

// A Change is what a command has done at one path. The data of a file follows it.
type Change struct {
	Path     wire.Name   // in the sandbox; empty for the end of the list
	Was      wire.Name   `json:",omitempty"` // what the host had sent, as content describes it
	WasMode  fs.FileMode `json:",omitempty"`
	Gone     bool        `json:",omitempty"`
	Mode     fs.FileMode `json:",omitempty"`
	Target   wire.Name   `json:",omitempty"`
	Size     int64       `json:",omitempty"`
	Modified int64       `json:",omitempty"`
}

// plainMode has the bits of a mode that travel back.
const plainMode = fs.ModeType | fs.ModePerm

// incomparable is the content of a special or unreadable file, which is never replaced.
const incomparable wire.Name = "?"

// content describes an entry, so that two can be compared.
func content(mode fs.FileMode, sum, target string) wire.Name {
	switch mode.Type() {
	case 0:
		if sum != "" {
			return wire.Name("file " + sum)
		}
	case fs.ModeDir:
		return "directory"
	case fs.ModeSymlink:
		return wire.Name("link " + target)
	}
	return incomparable
}

func sumOf(f *os.File, err error) string {
	if err != nil {
		return ""
	}
	defer f.Close()
	sum, _ := fstree.Sum(context.Background(), f) // without one, it counts as different
	return sum
}

// scan lists the tree in dir, or only its file of the name only.
func scan(ctx context.Context, scanner *fstree.Scanner, dir, only string) ([]*fstree.Entry, error) {
	if only != "" {
		info, err := fstree.Lstat(filepath.Join(dir, only))
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		e := &fstree.Entry{Info: info, Name: only, Path: only}
		if slices.Contains(scanner.Hidden, only) {
			e.Skipped = fstree.Hidden
		}
		return []*fstree.Entry{e}, err
	}
	tree, err := scanner.Scan(ctx, dir)
	if err != nil {
		return nil, err
	}
	return slices.Collect(tree.All()), nil
}
