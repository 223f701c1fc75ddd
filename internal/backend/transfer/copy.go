package transfer

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/internal/backend/wire"
	"sbx/internal/fstree"
	"sbx/internal/statefile"
)

// A Copy is the far side's version of a Source. Nothing may be writing it during a call.
type Copy struct {
	Dir   string
	Only  string // the name of its one file in Dir, if the Source is a file
	State string // a file that says what the host has sent
	// Others are further copies of the same Source, from which a file can be taken. If
	// no command can write any of them, they are Fixed, and share their files.
	Others []Copy
	Fixed  bool
}

// A known entry is one as it was once it had been sent.
type known struct {
	Entry  entry
	Own    stamp
	Sum    string
	Staged string // as stagedSumOf returns it, for the index of git
}

type state map[string]known

// load returns an empty state if there is none.
func (c Copy) load() (state, error) {
	s := state{}
	data, err := os.ReadFile(c.State)
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(data)).Decode(&s)
	}
	return s, err
}

func (c Copy) save(s state) error {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(s); err != nil {
		return err
	}
	return statefile.Write(c.State, data.Bytes(), 0o600)
}

// ownStamp leaves out of a Fixed file's stamp what a new link to it changes.
func (c Copy) ownStamp(info fstree.Info) stamp {
	if c.Fixed {
		info.Changed = 0
	}
	return stampOf(info)
}

// Update is the other end of Send.
func (c Copy) Update(ctx context.Context, stream io.ReadWriter) error {
	in := bufio.NewReaderSize(stream, 64<<10)
	entries, err := wire.ReadOrder[[]entry](in)
	if err != nil {
		return err
	}
	u := &updater{Copy: c, in: in, out: stream, entries: entries, now: state{}}
	if c.Only != "" && len(entries) == 1 {
		entries[0].Path = c.Only
	}
	if u.before, err = c.load(); err != nil {
		u.before = state{}
	}
	if err := os.MkdirAll(c.Dir, 0o755); err != nil {
		return err
	}
	_ = os.Chmod(c.Dir, 0o755) // after a command that changed it; a volume is root's
	if u.root, err = os.OpenRoot(c.Dir); err != nil {
		return err
	}
	defer u.root.Close()
	for _, step := range []func(context.Context) error{u.prune, u.makeEntries, u.matchSums, u.receiveData, u.finish} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return wire.Report(stream, want{})
}

type updater struct {
	Copy
	in   io.Reader
	out  io.Writer
	root *os.Root

	entries     []entry
	before, now state
	present     map[string]*fstree.Entry
	unsure      []int // the files that may not be the host's
}

// prune removes what the host does not have, or has as something else.
func (u *updater) prune(ctx context.Context) error {
	wanted, scanner := map[string]entry{}, &fstree.Scanner{Owned: true}
	for _, e := range u.entries {
		wanted[e.Path] = e
	}
	found, err := scan(ctx, scanner, u.Dir, u.Only)
	u.present = map[string]*fstree.Entry{}
	for _, have := range found {
		e, ok := wanted[have.Path]
		switch _, parentStays := u.present[path.Dir(have.Path)]; {
		case !parentStays && strings.Contains(have.Path, "/"):
		case !ok || e.Mode.Type() != have.Mode.Type() || e.Target != have.Target || e.Placeholder && !e.Mode.IsDir():
			err = cmp.Or(err, fstree.Remove(filepath.Join(u.Dir, have.Path)))
		default:
			if u.present[have.Path] = have; have.Mode.IsDir() && have.Mode&0o700 != 0o700 {
				err = cmp.Or(err, u.root.Chmod(have.Path, 0o700))
			}
		}
	}
	return err
}

// makeEntries makes all but the files, and finds out which of those to ask about.
func (u *updater) makeEntries(context.Context) (err error) {
	for i, e := range u.entries {
		have, old := u.present[e.Path], u.before[e.Path]
		u.now[e.Path] = known{Entry: e}
		switch {
		case e.Mode.IsRegular() && !e.Placeholder:
			if have != nil && have.Mode == e.Mode.Perm() && old.Entry == e && old.Own == u.ownStamp(have.Info) {
				u.now[e.Path] = old
			} else {
				u.unsure = append(u.unsure, i)
			}
		case have != nil:
		case e.Mode.IsDir():
			err = u.root.Mkdir(e.Path, 0o700)
		case e.Mode.Type() == fs.ModeSymlink:
			err = u.root.Symlink(e.Target, e.Path)
		default:
			err = u.root.WriteFile(e.Path, nil, 0o400)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (u *updater) selectUnsure() selection {
	wanted := newSelection(len(u.entries))
	for _, i := range u.unsure {
		wanted.add(i)
	}
	return wanted
}

// matchSums settles the files that are on this side already, under another stamp or in another copy.
func (u *updater) matchSums(context.Context) error {
	if len(u.unsure) == 0 || len(u.present)+len(u.Others) == 0 {
		return nil
	}
	if err := wire.Report(u.out, want{Sums: u.selectUnsure()}); err != nil {
		return err
	}
	others := make([]state, len(u.Others))
	for i, other := range u.Others {
		others[i], _ = other.load() // then it has nothing to offer
	}
	sums, err := wire.ReadOrder[map[int]string](u.in)
	u.unsure = slices.DeleteFunc(u.unsure, func(i int) bool {
		e, sum := u.entries[i], sums[i]
		if sum == "" {
			return false
		} else if have := u.present[e.Path]; have != nil && !u.Fixed && have.Links == 1 && have.Size == e.Stamp.Size && sumOf(u.root.Open(e.Path)) == sum {
			return u.settle(e, sum) == nil
		} else if old := u.before[e.Path]; have != nil && old.Sum == sum && old.Own == u.ownStamp(have.Info) && old.Entry.Mode == e.Mode {
			u.now[e.Path] = known{e, old.Own, sum, old.Staged}
			return true
		}
		for n, other := range others {
			if theirs := other[e.Path]; theirs.Sum == sum && u.take(e, theirs, filepath.Join(u.Others[n].Dir, e.Path)) {
				return true
			}
		}
		return false
	})
	return err
}

// take gets a file from another copy, in which a command may be at work.
func (u *updater) take(e entry, theirs known, from string) bool {
	if to := filepath.Join(u.Dir, e.Path); u.Fixed && theirs.Entry.Mode == e.Mode {
		if _ = os.Remove(to); os.Link(from, to) == nil {
			info, err := fstree.Lstat(to)
			u.now[e.Path] = known{e, theirs.Own, theirs.Sum, theirs.Staged}
			return err == nil && u.ownStamp(info) == theirs.Own
		}
	}
	f, err := os.OpenFile(from, fstree.ReadFlags, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	return u.write(e, io.LimitReader(f, e.Stamp.Size)) == nil && u.now[e.Path].Sum == theirs.Sum
}

func (u *updater) receiveData(context.Context) error {
	if len(u.unsure) == 0 {
		return nil
	}
	err := wire.Report(u.out, want{Data: u.selectUnsure()})
	for i := 0; i < len(u.unsure) && err == nil; i++ {
		err = u.receiveFile(u.entries[u.unsure[i]])
	}
	return err
}

func (u *updater) receiveFile(e entry) error {
	var size int64
	if err := binary.Read(u.in, binary.BigEndian, &size); err != nil {
		return err
	} else if size == vanished {
		delete(u.now, e.Path)
		return u.root.RemoveAll(e.Path)
	}
	data := &io.LimitedReader{R: u.in, N: size}
	if err := u.write(e, data); err != nil || data.N == 0 {
		return err
	}
	return io.ErrUnexpectedEOF
}

// write makes a new file, since the old one may be another copy's too.
func (u *updater) write(e entry, data io.Reader) error {
	_ = u.root.Remove(e.Path) // or the next call fails
	f, err := u.root.OpenFile(e.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	sum, err := fstree.Sum(context.Background(), io.TeeReader(data, f))
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	return u.settle(e, sum)
}

// settle gives a file with the right content the host's mode and time, and notes it.
func (u *updater) settle(e entry, sum string) error {
	file, staged := filepath.Join(u.Dir, e.Path), ""
	if isGitIndex(e.Path) {
		staged = stagedSumOf(u.root.Open(e.Path))
	}
	err := errors.Join(os.Chmod(file, e.Mode.Perm()), os.Chtimes(file, time.Time{}, time.Unix(0, e.Stamp.Modified)))
	info, statErr := fstree.Lstat(file)
	u.now[e.Path] = known{e, u.ownStamp(info), sum, staged}
	return cmp.Or(err, statErr)
}

// finish gives the directories their modes, from the inside out, and saves the state.
func (u *updater) finish(context.Context) error {
	for _, e := range slices.Backward(u.entries) {
		if have := u.present[e.Path]; e.Mode.IsDir() && !e.Placeholder && (have == nil || have.Mode != e.Mode || e.Mode&0o700 != 0o700) {
			if err := u.root.Chmod(e.Path, e.Mode.Perm()); err != nil {
				return err
			}
		}
	}
	if _, err := os.Stat(u.State); err == nil && maps.Equal(u.before, u.now) {
		return nil
	}
	return u.save(u.now)
}
