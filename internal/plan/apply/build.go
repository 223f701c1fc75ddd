package apply

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fstree"
	"sbx/internal/plan"
)

// A buildTask is a new entry to build in staging.
type buildTask struct {
	plan.Step
	slot     location
	source   *node // of a copy
	old      *node // the entry on disk that it rewrites
	uid, gid int   // -1 leaves it to the system
	lists    acls
}

// kind returns the type of entry that the task makes.
func (task *buildTask) kind() fs.FileMode {
	switch task.Action {
	case plan.MakeDir:
		return fs.ModeDir
	case plan.MakeLink:
		return fs.ModeSymlink
	}
	return 0
}

// make simulates a new entry at path.
func (sim *simulation) make(task *buildTask, path string) error {
	parent, name, err := sim.freeName(path)
	if err != nil {
		return err
	}
	old := sim.replaced[inTree(path)]
	if old != nil && old.Mode.Type() != task.kind() {
		old = nil
	}
	if err := sim.inherit(task, parent, old); err != nil {
		return err
	}
	n := sim.addTask(task, newPrefix, parent)
	if old != nil && old.task == nil {
		task.old, task.uid, task.gid = old, old.uid, old.gid // a rewritten file keeps its owner
	}
	sim.move(n, parent, name)
	return nil
}

// addTask simulates a new entry in staging, with the group that parent would give it.
func (sim *simulation) addTask(task *buildTask, kind string, parent *node) *node {
	task.slot, task.uid, task.gid = slot(kind, len(sim.tasks)), -1, -1
	inherited := parent.Mode & fs.ModeSetgid
	if inherited != 0 {
		task.gid = parent.gid
	}
	n := &node{origin: task.slot, task: task, want: task.Mode &^ fs.ModeType}
	n.Mode, n.gid = n.want, task.gid
	switch task.Action {
	case plan.MakeDir:
		n.want |= fs.ModeDir | inherited
		n.Mode = n.want | 0o700
	case plan.MakeLink:
		n.Mode = fs.ModeSymlink
	}
	task.Mode = n.Mode
	sim.tops[staging].set(task.slot.name(), n)
	sim.tasks = append(sim.tasks, task)
	return n
}

// build fills staging with the new entries, and notes their fingerprints.
func (t *transaction) build(ctx context.Context, tasks []*buildTask, blobs string) error {
	if t.journal.Made == nil {
		t.journal.Made = map[location]fingerprint{}
	}
	for _, task := range tasks {
		e := t.sys.in(t.staging, task.slot.name())
		sum, err := t.buildOne(ctx, e, task, blobs)
		if err != nil {
			return failedAt(task.Operation, fmt.Errorf("%q: %w", task.Path, err))
		}
		i, err := e.stat()
		if err != nil {
			return err
		}
		made := fingerprint{Mode: i.Mode, Size: i.Size, Modified: i.Modified, Sum: sum}
		if plan.IsIndex(task.Path) {
			made.Index = e.indexSum()
		}
		t.journal.Made[task.slot] = made
		t.advance()
	}
	return nil
}

func (t *transaction) buildOne(ctx context.Context, e entry, task *buildTask, blobs string) (sum string, err error) {
	modified := task.ModTime
	switch {
	case task.Action == plan.MakeDir:
		err = e.mkdir()
	case task.Action == plan.MakeLink:
		sum, err = task.To, e.symlink(task.To)
	case task.source != nil:
		sum, modified, err = t.copyFile(ctx, e, task.source)
	case task.Blob != "":
		sum, err = writeBlob(ctx, e, blobs, task.Blob)
	default:
		sum, err = writeFile(ctx, e, strings.NewReader(task.Content))
	}
	if err != nil {
		return "", err
	}
	if task.old != nil {
		// Tags and the like. Others, such as a program's capabilities, were for the old content.
		_ = t.at(task.old.origin, func(old entry) error {
			copyAttributes(old, e, "user.")
			return nil
		})
	}
	e.setOwner(task.uid, task.gid)
	if err := e.setLists(task.kind(), task.lists); err != nil {
		return "", err
	}
	if err := e.setMetadata(e.forGroup(task.gid, task.Mode), modified); err != nil {
		return "", err
	}
	return sum, ctx.Err()
}

func (t *transaction) copyFile(ctx context.Context, to entry, source *node) (sum string, modified time.Time, err error) {
	err = t.at(source.origin, func(from entry) error {
		f, err := from.open(unix.O_RDONLY)
		if err != nil {
			return err
		}
		defer f.Close()
		if sum, err = writeFile(ctx, to, f); err != nil {
			return err
		}
		i, err := f.Stat()
		if err != nil {
			return err
		}
		modified = i.ModTime()
		if source.task == nil && plan.StampOf(i).Changed != source.Changed {
			return ErrChanged
		}
		return nil
	})
	return sum, modified, err
}

func writeBlob(ctx context.Context, to entry, blobs string, blob plan.Blob) (string, error) {
	if raw, err := hex.DecodeString(string(blob)); err != nil || len(raw) != sha256.Size || blobs == "" {
		return "", fmt.Errorf("there is no blob %q", blob)
	}
	f, err := entry{dir: unix.AT_FDCWD, name: filepath.Join(blobs, string(blob))}.open(unix.O_RDONLY)
	if err != nil {
		return "", fmt.Errorf("blob %s: %w", blob, err)
	}
	defer f.Close()
	sum, err := writeFile(ctx, to, f)
	if err == nil && sum != string(blob) {
		err = fmt.Errorf("the data of blob %s does not match its name", blob)
	}
	return sum, err
}

// writeFile makes a file, and returns the SHA-256 of what it wrote.
func writeFile(ctx context.Context, to entry, r io.Reader) (string, error) {
	f, err := to.create()
	if err != nil {
		return "", err
	}
	to.sys.beforeWrite()
	sum, err := fstree.Sum(ctx, io.TeeReader(r, f))
	return sum, errors.Join(err, f.Close())
}

// setOwner goes as far as the user may: only root can give a file away.
func (e entry) setOwner(uid, gid int) {
	if uid < 0 && gid < 0 {
		return
	}
	if unix.Fchownat(e.dir, e.name, uid, gid, unix.AT_SYMLINK_NOFOLLOW) != nil {
		_ = unix.Fchownat(e.dir, e.name, -1, gid, unix.AT_SYMLINK_NOFOLLOW)
	}
}

// setMetadata gives a new entry its mode and, unless that is zero, its time. A file
// system that refuses these to an entry's maker does not keep them.
func (e entry) setMetadata(mode fs.FileMode, modified time.Time) error {
	if mode.Type() != fs.ModeSymlink {
		if err := e.chmod(mode); err != nil && !errors.Is(err, unix.EPERM) {
			return err
		}
	}
	if modified.IsZero() {
		return nil
	}
	err := e.setTime(modified.UnixNano())
	if errors.Is(err, unix.EPERM) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
