package allowlists

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"

	"sbx/internal/hint"
)

const (
	recheckInterval = 20 * time.Millisecond  // while a file settles
	pollInterval    = 200 * time.Millisecond // while there are no events to rely on
	slowPoll        = time.Second            // network mounts send no events, and do not say so
)

var errInotifyLimit = hint.With(errors.New("the inotify limit is reached, so the lists are polled; edits still count"),
	"raise fs.inotify.max_user_instances and fs.inotify.max_user_watches, as `sbx doctor` shows")

// loop notices edits while no request does, lets them settle, and reports
// problems.
func (w *Watcher) loop(quit <-chan struct{}, report func(error)) {
	defer close(w.done)
	var n dirWatcher
	defer n.close()
	var reported []string
	timer := time.NewTimer(pollInterval)
	defer timer.Stop()
	// The kernel takes many milliseconds to close an inotify descriptor, at exit
	// too, so a run that ends at once never opens one.
	for start := time.Now(); ; {
		select {
		case <-quit:
			return
		case <-timer.C:
		case <-w.wake:
		case <-n.events:
		case <-n.errors: // whichever it is, events were lost, so look at the files
		}
		interval := pollInterval
		if time.Since(start) >= pollInterval && n.watch(w.state.Load().dirs()) {
			interval = slowPoll
		}
		w.refresh()
		problems, pending := w.status()
		if n.exhausted {
			problems = append(problems, errInotifyLimit)
		}
		reported = reportNew(problems, reported, report)
		if pending {
			interval = recheckInterval
		}
		timer.Reset(interval)
	}
}

// reportNew reports the problems that are not in before, and returns the text of
// all of them.
func reportNew(problems []error, before []string, report func(error)) (current []string) {
	for _, err := range problems {
		if report != nil && !slices.Contains(before, err.Error()) {
			report(err)
		}
		current = append(current, err.Error())
	}
	return current
}

// dirs returns the directories to watch. A watch on a file itself would end at the
// first rename over it, and the target of a link may be in another directory.
func (v *watchState) dirs() (dirs []string) {
	for _, file := range v.stamps {
		dirs = append(dirs, filepath.Dir(file.path))
		if target, err := filepath.EvalSymlinks(file.path); err == nil {
			dirs = append(dirs, filepath.Dir(target))
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// A dirWatcher delivers events from directories. The zero value delivers none.
type dirWatcher struct {
	watcher *fsnotify.Watcher
	events  <-chan fsnotify.Event
	errors  <-chan error

	exhausted bool // the last try met a limit of inotify
}

// watch reports whether all of dirs are watched. One may not exist yet, and
// the user may have run out of inotify instances.
func (n *dirWatcher) watch(dirs []string) bool {
	if n.watcher == nil {
		w, err := fsnotify.NewWatcher()
		if err != nil {
			// A lack of descriptors gives the same error.
			n.exhausted = errors.Is(err, syscall.EMFILE) && (n.exhausted || hasFreeDescriptor())
			return false
		}
		*n = dirWatcher{watcher: w, events: w.Events, errors: w.Errors}
	}
	var err error
	watched := n.watcher.WatchList()
	for _, dir := range dirs {
		if !slices.Contains(watched, dir) {
			err = errors.Join(err, n.watcher.Add(dir))
		}
	}
	n.exhausted = errors.Is(err, syscall.ENOSPC)
	return err == nil
}

func hasFreeDescriptor() bool {
	f, err := os.Open(os.DevNull)
	return err == nil && f.Close() == nil
}

func (n *dirWatcher) close() {
	if n.watcher != nil {
		go n.watcher.Close() // slow, and nobody needs to wait for it
	}
}
