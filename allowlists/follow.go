package allowlists

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"sbx/internal/hint"
)

const (
	// A file that was cut short can be valid TOML and lack its deny rules, so an
	// outside edit counts only once the file has stayed the same for this long.
	settleTime = 300 * time.Millisecond
	// After this long, a program that keeps a list open is worth a message.
	writerPatience = 3 * time.Second
)

var errUnsettled = errors.New("is still being written")

func unsettled(path string) error {
	return hint.With(fmt.Errorf("%s %w", filepath.Base(path), errUnsettled), "close the program that is writing "+path)
}

// A follower keeps track of one list file, which need not exist.
type follower struct {
	origin Origin

	// The file as last seen.
	stamp   stamp
	racy    bool // it may have changed since, under the same stamp
	since   time.Time
	digest  digest
	latest  *list // nil if err is not
	err     error
	pending bool // it has not settled
	blind   bool // a passing fault hid a change, and nothing has been read and settled since

	early *Set // the deny rules of all content seen since good

	// The file as it last settled.
	good    *list // the last content that was valid, if any
	failure error // why good is not the content
}

// follow starts on a file. If it is one of the first, it is taken as it is,
// unless a writer has it open: waiting would slow the start of a run.
func follow(origin Origin, now time.Time, first bool) *follower {
	f := &follower{origin: origin, failure: unsettled(origin.File)}
	f.look(now)
	if f.pending && (first || !f.stamp.within(settleTime, now)) && !hasWriter(origin.File) {
		f.accept()
	}
	return f
}

// update reports whether the file's part in the rules may have changed.
func (f *follower) update(now time.Time) (changed bool) {
	if f.racy || stampOf(f.origin.File) != f.stamp {
		changed = f.look(now)
	}
	if f.pending && now.Sub(f.since) >= settleTime && (isPassing(f.err) || !hasWriter(f.origin.File)) && stampOf(f.origin.File) == f.stamp {
		f.accept()
		return true
	}
	return changed
}

func (f *follower) look(now time.Time) (changed bool) {
	s := takeSnapshot(f.origin.File)
	seen := time.Now() // before parsing, so that a long list settles meanwhile
	if changed = f.since.IsZero() || s.digest != f.digest || s.err != nil && s.stamp != f.stamp; changed {
		f.digest, f.latest, f.err, f.pending = s.digest, nil, s.err, true
		if s.err == nil {
			f.latest, f.err = decodeList(s.raw, f.origin)
		}
		if f.err == nil && !s.signed {
			f.early = f.early.withDenies(f.latest.rules)
		}
	}
	if changed || s.stamp != f.stamp {
		f.since = seen
	}
	// A failed read may have had a passing cause, such as too many open files.
	f.stamp, f.racy = s.stamp, s.stamp.within(clockTick, now) || isPassing(s.err)
	f.blind = f.blind || isPassing(s.err)
	if f.pending && s.signed {
		f.accept()
		return true
	}
	return changed
}

func isPassing(err error) bool {
	temporary, ok := errors.AsType[interface {
		error
		Temporary() bool
	}](err)
	return ok && temporary.Temporary()
}

func (f *follower) accept() {
	f.pending, f.failure, f.blind = false, f.err, isPassing(f.err)
	if f.err == nil {
		f.good, f.early = f.latest, nil
	}
}

// open returns what counts of the file, as an opener does.
func (f *follower) open() (l *list, deleted bool, err error) {
	if f.good == nil {
		return nil, false, f.failure
	}
	return f.good, errors.Is(f.failure, fs.ErrNotExist), nil
}

// problem returns what the user should hear about the file, if anything.
func (f *follower) problem(now time.Time) error {
	switch {
	case f.pending && now.Sub(f.since) > writerPatience:
		return unsettled(f.origin.File)
	case isPassing(f.failure):
		return hint.With(fmt.Errorf("no allow rule counts until %s can be read: %w", filepath.Base(f.origin.File), f.failure),
			"close some connections, or start sbx with a higher `ulimit -n`")
	case f.good == nil: // the load fails with it, if it matters
		return nil
	case errors.Is(f.failure, fs.ErrNotExist):
		return hint.With(fmt.Errorf("%s was deleted: its allow rules are gone, and its deny rules stay", filepath.Base(f.origin.File)),
			"to drop those too, leave an empty file in its place")
	}
	return f.failure
}
