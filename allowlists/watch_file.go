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
	// A half-written file can be valid TOML and lack its deny rules, so an
	// outside edit counts only once the file has stayed the same for this long.
	settleTime = 300 * time.Millisecond
	// After this long, a program that keeps a list open is worth a message.
	writerTimeout = 3 * time.Second
)

var errUnsettled = errors.New("is still being written")

func unsettled(path string) error {
	return hint.With(fmt.Errorf("%s %w", filepath.Base(path), errUnsettled), "close the program that is writing "+path)
}

// A watchedFile keeps track of one list file, which need not exist.
type watchedFile struct {
	origin Origin

	// The file as last seen.
	stamp      stamp
	racy       bool // it may have changed since, under the same stamp
	since      time.Time
	digest     digest
	latest     *List // nil if err is not
	err        error
	pending    bool // it has not settled
	unreadable bool // a read failed with a temporary error, and no content has settled since

	earlyDenies *Set // the deny rules of all content seen since good, which count at once

	// The file as it last settled.
	good    *List // the last content that was valid, if any
	failure error // why good is not the content
}

// watchFile starts to track a file. During the first load its content is accepted
// at once, unless a writer has it open: waiting would slow the start of a run.
func watchFile(origin Origin, now time.Time, first bool) *watchedFile {
	f := &watchedFile{origin: origin, failure: unsettled(origin.File)}
	f.reread(now)
	if f.pending && (first || !f.stamp.within(settleTime, now)) && !hasWriter(origin.File) {
		f.accept()
	}
	return f
}

// update checks the file, and reports whether its rules may have changed.
func (f *watchedFile) update(now time.Time) (changed bool) {
	if f.racy || stampOf(f.origin.File) != f.stamp {
		changed = f.reread(now)
	}
	if f.pending && now.Sub(f.since) >= settleTime && (isTemporary(f.err) || !hasWriter(f.origin.File)) && stampOf(f.origin.File) == f.stamp {
		f.accept()
		return true
	}
	return changed
}

// reread reads the file, and parses it if its content is new.
func (f *watchedFile) reread(now time.Time) (changed bool) {
	s := readContent(f.origin.File)
	seen := time.Now() // before parsing, so that a long list settles meanwhile
	if changed = f.since.IsZero() || s.digest != f.digest || s.err != nil && s.stamp != f.stamp; changed {
		f.digest, f.latest, f.err, f.pending = s.digest, nil, s.err, true
		if s.err == nil {
			f.latest, f.err = decodeList(s.raw, f.origin)
		}
		if f.err == nil && !s.signed {
			f.earlyDenies = f.earlyDenies.withDenies(f.latest.Rules)
		}
	}
	if changed || s.stamp != f.stamp {
		f.since = seen
	}
	// A failed read may have had a temporary cause, such as too many open files.
	f.stamp, f.racy = s.stamp, s.stamp.within(clockTick, now) || isTemporary(s.err)
	f.unreadable = f.unreadable || isTemporary(s.err)
	if f.pending && s.signed {
		f.accept()
		return true
	}
	return changed
}

func isTemporary(err error) bool {
	temporary, ok := errors.AsType[interface {
		error
		Temporary() bool
	}](err)
	return ok && temporary.Temporary()
}

// accept puts the content that was last seen in force.
func (f *watchedFile) accept() {
	f.pending, f.failure, f.unreadable = false, f.err, isTemporary(f.err)
	if f.err == nil {
		f.good, f.earlyDenies = f.latest, nil
	}
}

// open is an opener for the content that is in force.
func (f *watchedFile) open() (l *List, deleted bool, err error) {
	if f.good == nil {
		return nil, false, f.failure
	}
	return f.good, errors.Is(f.failure, fs.ErrNotExist), nil
}

// problem returns what the user should hear about the file, if anything.
func (f *watchedFile) problem(now time.Time) error {
	switch {
	case f.pending && now.Sub(f.since) > writerTimeout:
		return unsettled(f.origin.File)
	case isTemporary(f.failure):
		return hint.With(fmt.Errorf("no allow rule counts until %s can be read: %w", filepath.Base(f.origin.File), f.failure),
			"close some connections, or start sbx with a higher `ulimit -n`")
	case f.good == nil: // if the file is needed, the load reports its failure
		return nil
	case errors.Is(f.failure, fs.ErrNotExist):
		return hint.With(fmt.Errorf("%s was deleted: its allow rules are gone, and its deny rules stay", filepath.Base(f.origin.File)),
			"to drop those too, leave an empty file in its place")
	}
	return f.failure
}
