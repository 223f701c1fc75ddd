package allowlists

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Watcher keeps the rules of a Source up to date.
//
// An edit made through [Edit] is in force as soon as Edit returns. Of any other
// edit, new deny rules are in force at once, and the rest when the file has
// settled. A broken file keeps its last good rules, and a deleted one its deny
// rules.
type Watcher struct {
	src   Source
	state atomic.Pointer[watchState]

	wake chan struct{} // tells the loop that Current saw a change
	stop func()
	done chan struct{}

	mu      sync.Mutex // guards what follows, and stores to state
	files   map[string]*watchedFile
	loaded  *Set // from the last load that succeeded
	loadErr error
}

// A watchState is the rules in force, and the state of the files that they came from.
type watchState struct {
	set    *Set
	stamps []pathStamp
	racy   bool
}

type pathStamp struct {
	path  string
	stamp stamp
}

// Watch loads src and follows its files. It fails if that first load does.
// Later problems go to report, each once, from the Watcher's own goroutine.
func Watch(src Source, report func(error)) (*Watcher, error) {
	w := &Watcher{src: src, files: map[string]*watchedFile{}, wake: make(chan struct{}, 1), done: make(chan struct{})}
	start := time.Now()
	for w.refresh(); errors.Is(w.loadErr, errUnsettled) && time.Since(start) < writerTimeout; w.refresh() {
		time.Sleep(recheckInterval)
	}
	if w.loadErr != nil {
		return nil, w.loadErr
	}
	quit := make(chan struct{})
	w.stop = sync.OnceFunc(func() { close(quit) })
	go w.loop(quit, report)
	return w, nil
}

// Current returns the rules in force. It checks the files on every call, at the
// cost of one stat each, and returns the same Set until one of them changes.
func (w *Watcher) Current() *Set {
	if v := w.state.Load(); v.upToDate() {
		return v.set
	}
	w.refresh()
	select {
	case w.wake <- struct{}{}:
	default:
	}
	return w.state.Load().set
}

// Err returns why the rules in force are not simply what the files say: one is
// broken, deleted or being written. Loading them afresh could then allow more.
func (w *Watcher) Err() error {
	w.Current()
	problems, pending := w.status()
	if len(problems) == 0 && pending {
		return fmt.Errorf("a list %w", errUnsettled)
	}
	return errors.Join(problems...)
}

// Close stops the Watcher. Once it has returned, report is not called again.
func (w *Watcher) Close() error {
	w.stop()
	<-w.done
	return nil
}

func (v *watchState) upToDate() bool {
	for _, file := range v.stamps {
		if stampOf(file.path) != file.stamp {
			return false
		}
	}
	return !v.racy
}

// refresh checks every file, and publishes a new watchState.
func (w *Watcher) refresh() {
	w.mu.Lock()
	defer w.mu.Unlock()
	now, old := time.Now(), w.state.Load()
	changed, accepted := old == nil, old == nil
	for _, f := range w.files {
		if f.update(now) {
			changed, accepted = true, accepted || !f.pending
		}
	}
	if accepted {
		w.reload(now)
	}
	v := new(watchState)
	if changed {
		v.set = w.withNewDenies()
	} else {
		v.set = old.set
	}
	for path, f := range w.files {
		v.stamps, v.racy = append(v.stamps, pathStamp{path, f.stamp}), v.racy || f.racy
	}
	w.state.Store(v)
}

func (w *Watcher) reload(now time.Time) {
	used := map[string]*watchedFile{}
	set, err := load(w.src, func(origin Origin) (*List, bool, error) {
		f := w.files[origin.File]
		if f == nil {
			f = watchFile(origin, now, w.loaded == nil)
			w.files[origin.File] = f
		}
		used[origin.File] = f
		return f.open()
	})
	if w.loadErr = err; err == nil {
		w.loaded, w.files = set, used
	}
}

// withNewDenies returns the loaded rules plus the deny rules of edits that have
// not settled or loaded yet. Those can only narrow access, so they need not wait.
//
// A change that cannot be read may have withdrawn any host, and a sandbox can
// use up descriptors on purpose. So no allow rule counts meanwhile.
func (w *Watcher) withNewDenies() *Set {
	var more []Rule
	unreadable := false
	for _, path := range slices.Sorted(maps.Keys(w.files)) {
		f := w.files[path]
		if more = append(more, f.earlyDenies.Rules()...); w.loadErr != nil && f.good != nil {
			more = append(more, f.good.denies()...)
		}
		unreadable = unreadable || f.unreadable
	}
	if unreadable {
		return w.loaded.onlyDenies().withDenies(more)
	}
	return w.loaded.withDenies(more)
}

// status returns the current problems, and whether a file has yet to settle.
func (w *Watcher) status() (problems []error, pending bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.loadErr != nil && !errors.Is(w.loadErr, errUnsettled) {
		problems = append(problems, w.loadErr)
	}
	for _, f := range w.files {
		if err := f.problem(time.Now()); err != nil {
			problems = append(problems, err)
		}
		pending = pending || f.pending
	}
	return problems, pending
}
