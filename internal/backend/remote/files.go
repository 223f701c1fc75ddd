package remote

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"sbx/internal/backend/transfer"
	"sbx/internal/backend/wire"
	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/internal/plan/store"
	"sbx/internal/sandbox"
	"sbx/internal/text/printable"
	"sbx/launcher"
)

// sendFiles gives the guest a copy of each mount of the host's files, and completes start.
func (r *run) sendFiles(ctx context.Context, start *wire.Start, opened wire.Opened, homes homes) error {
	for _, point := range r.spec.MountPoints {
		if err := point.Make(); err != nil {
			return err
		}
	}
	mounts := slices.Clone(r.spec.Mounts)
	if opened.HasProgram || opened.Processor != runtime.GOARCH {
		mounts = slices.DeleteFunc(mounts, func(m launcher.Mount) bool { return fstree.Within(m.Path, sandbox.BroughtDir) })
	}
	placed, err := launcher.Place(mounts)
	if err != nil {
		return err
	}
	r.record.setMounts(placed)
	r.mirror = &mirror{session: r.session, notice: r.Notice, Mirror: transfer.Mirror{Dirs: map[string]string{}, Patterns: r.spec.Elsewhere.Mirrored}}

	uploads, ctx := errgroup.WithContext(ctx)
	if uploads.SetLimit(8); r.session.Enclosure != nil {
		uploads.SetLimit(1) // there, one may lie in another
	}
	start.Spec.Mounts, start.Spec.MountPoints = nil, nil
	for _, p := range placed {
		switch {
		case p.Kind == launcher.Writable && p.Anchor != "": // a pin, which the guest's launcher finds by itself
			continue
		case p.Kind == launcher.Private:
			start.Home, err = homes.describe(p.Mount, r.spec.Elsewhere.Seeds, r.session.Enclosure == nil)
		case p.Kind == launcher.ReadOnly || p.Kind == launcher.Writable:
			uploads.Go(func() error { return r.upload(ctx, p.Mount, placed) })
		}
		if err != nil {
			return errors.Join(err, uploads.Wait())
		}
		r.mirror.Dirs[p.Path], start.Spec.Mounts = p.Source, append(start.Spec.Mounts, p.Mount)
	}
	start.Spec.Mounts = append(start.Spec.Mounts, r.session.Program)
	return uploads.Wait()
}

func (r *run) upload(ctx context.Context, m launcher.Mount, all []launcher.Placed) error {
	info, err := fstree.Lstat(m.Source)
	if err != nil {
		return &fs.PathError{Op: "send", Path: m.Source, Err: err}
	}
	source := transfer.Source{Path: m.Source, File: !info.Mode.IsDir()}
	for _, other := range all {
		if below, ok := strings.CutPrefix(other.Path, m.Path+"/"); ok && (other.Anchor == "" || other.Kind == launcher.Hidden) {
			source.Skip = append(source.Skip, below)
		}
	}
	tree := wire.Tree{Path: m.Path, File: source.File, Writable: m.Kind == launcher.Writable, Key: digest(m.Path, m.Source)}
	if tree.Writable { // a checkout or a stage is new each time, and much like the last
		tree.Key, tree.Wanted = digest(m.Path, r.Job.Project, "writable"), !slices.Contains(r.spec.Elsewhere.Unwanted, m.Path)
	}
	stream, err := r.session.open(wire.OpUpload, tree)
	if err != nil {
		return err
	}
	defer wire.Finish(stream)
	defer context.AfterFunc(ctx, func() { _ = stream.Reset() })()
	if _, err = transfer.Send(ctx, timedStream{stream}, source); err != nil && !wire.IsFailure(err) && !r.session.mux.IsClosed() {
		// A guest that has failed says why, and stops reading.
		_ = stream.SetReadDeadline(time.Now().Add(time.Second))
		if _, said := wire.ReadReport[struct{}](stream); wire.IsFailure(said) {
			err = said
		}
	}
	if err != nil {
		return fmt.Errorf("cannot send %s: %w", m.Path, err)
	}
	return nil
}

func digest(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:12])
}

// bringBack applies the command's changes. A second signal, or a minute past the end of ctx, leaves them there.
func (r *run) bringBack(ctx context.Context) error {
	r.mirror.update()
	work, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Minute, cancel) })()
	go func() {
		for told := false; ; {
			select {
			case <-work.Done():
				return
			case sig := <-r.signals:
				if told && endsRun(sig) {
					cancel()
				} else if told = told || endsRun(sig); told {
					r.Notice("bringing the work back; another Ctrl-C leaves it there")
				}
			}
		}
	}()
	if _, err := r.session.deliver(work, r.record, r.record.placed(), r.Paths, r.Notice); work.Err() != nil {
		return errors.New("interrupted while the work was coming back")
	} else if err != nil {
		return r.session.explain(err)
	}
	return nil
}

// deliver brings back the work that the guest has, and lets the guest drop it. It returns the number of changes.
func (s *session) deliver(ctx context.Context, record *Record, mounts []launcher.Placed, paths config.Paths, notice func(string)) (int, error) {
	defer context.AfterFunc(ctx, s.close)()
	incoming := filepath.Join(record.dir, "incoming")
	if err := errors.Join(fstree.Remove(incoming), os.Mkdir(incoming, 0o700)); err != nil {
		return 0, err
	}
	defer fstree.Remove(incoming) //nolint:errcheck // it goes with the record
	stream, err := s.open(wire.OpDownload, nil)
	if err != nil {
		return 0, err
	}
	defer wire.Finish(stream)
	delivery, err := transfer.Receive(ctx, timedStream{stream}, incoming)
	if err != nil {
		return 0, err
	}
	keepDir := filepath.Join(store.LeftOutDir(paths), record.Name)
	leftOut, err := delivery.Apply(ctx, mounts, keepDir)
	if reportLeftOut(leftOut, string(record.Project), keepDir, notice); err != nil {
		return 0, err
	}
	record.Undelivered = false
	_, _ = call[bool](s, wire.OpRelease, nil) // at worst, a copy stays there
	// What a mount would have refused would be missing after a local run too.
	if i := slices.IndexFunc(leftOut, func(l transfer.LeftOut) bool { return !errors.Is(l.Why, transfer.ErrClosed) }); i >= 0 {
		err = fmt.Errorf("%w: %s: %s", errPartial, printable.Word(leftOut[i].Path), wire.Clean(leftOut[i].Why.Error()))
		if _, missing := os.Lstat(keepDir); missing == nil {
			err = fmt.Errorf("%w; the files that were left out are in %s", err, keepDir)
		}
	}
	return delivery.Len(), err
}

// errPartial makes a failure of the run, since nobody may read its notices.
var errPartial = errors.New("only some of the work has come back")

func reportLeftOut(leftOut []transfer.LeftOut, project, keepDir string, notice func(string)) {
	const most = 10
	for _, l := range leftOut[:min(len(leftOut), most)] {
		notice(fmt.Sprintf("the change to %s was not made: %s", printable.Word(strings.TrimPrefix(l.Path, project+"/")), wire.Clean(l.Why.Error())))
	}
	if len(leftOut) > most {
		notice(fmt.Sprintf("nor were %d more", len(leftOut)-most))
	}
	if _, err := os.Lstat(keepDir); err == nil && len(leftOut) > 0 {
		notice("the files that were left out are kept in " + printable.Word(keepDir))
	}
}

// A mirror keeps the host's copies of the agent's transcripts current. A nil one does nothing.
type mirror struct {
	transfer.Mirror
	session *session
	notice  func(string)

	mu     sync.Mutex
	failed bool
}

func (m *mirror) follow(until <-chan struct{}) {
	if m == nil || len(m.Patterns) == 0 {
		return
	}
	for tick := time.Tick(500 * time.Millisecond); ; {
		select {
		case <-until:
			return
		case <-tick:
			m.update()
		}
	}
}

func (m *mirror) update() {
	if m == nil || len(m.Patterns) == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.failed {
		return
	}
	stream, err := m.session.open(wire.OpMirror, nil)
	if err != nil {
		return
	}
	defer wire.Finish(stream)
	_ = stream.SetReadDeadline(time.Now().Add(time.Minute))
	for chunk, err := wire.ReadReport[transfer.Chunk](stream); err == nil; chunk, err = wire.ReadReport[transfer.Chunk](stream) {
		if err := m.Write(chunk); err != nil {
			m.failed = true
			m.notice("cannot follow what the agent does any longer: " + wire.Clean(err.Error()))
			return
		}
	}
}
