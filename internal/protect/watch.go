package protect

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
)

// A watcher sweeps paths whenever one may have appeared.
type watcher struct {
	paths       []Path
	leadsToPath map[string]bool
	notify      *fsnotify.Watcher // nil if inotify is used up

	locked []string // the config files for which git made a lock file
}

// newWatcher misses no event from when it returns.
func newWatcher(paths []Path) *watcher {
	w := &watcher{paths: paths, leadsToPath: map[string]bool{}}
	for _, p := range paths {
		for name := p.Name; p.Policy != Report && name != "."; name = filepath.Dir(name) {
			w.leadsToPath[filepath.Join(p.Root, name)] = true
		}
	}
	if w.notify, _ = fsnotify.NewWatcher(); w.notify != nil {
		watchDirs(w.notify, w.leadsToPath)
	}
	return w
}

// watch goes on until ctx ends or a sweep fails. It returns what it set aside.
func (w *watcher) watch(ctx context.Context) ([]Change, error) {
	var events <-chan fsnotify.Event
	var overflows <-chan error
	interval := 20 * time.Millisecond
	if w.notify != nil {
		defer func() { go closeWatcher(w.notify) }()
		events, overflows, interval = w.notify.Events, w.notify.Errors, 250*time.Millisecond
	}
	tick := time.NewTicker(interval)
	defer tick.Stop()

	var all []Change
	for due := true; ; {
		if due {
			if w.notify != nil {
				watchDirs(w.notify, w.leadsToPath)
			}
			changes, err := Sweep(w.paths)
			if all = merge(all, changes); err != nil {
				return all, err
			}
		}
		select {
		case <-ctx.Done():
			return all, nil
		case event := <-events:
			due = w.leadsToPath[event.Name]
			if dir, ok := strings.CutSuffix(event.Name, "/config.lock"); ok && !slices.Contains(w.locked, dir+"/config") {
				w.locked = append(w.locked, dir+"/config")
			}
		case _, due = <-overflows: // whatever was lost, a sweep finds
		case <-tick.C:
			due = true
		}
	}
}

// closeWatcher closes watcher. Linux frees a lone watch in microseconds, but makes
// whoever drops several at once wait some 15 ms, even at exit.
func closeWatcher(watcher *fsnotify.Watcher) {
	for _, dir := range watcher.WatchList() {
		_ = watcher.Remove(dir)
		time.Sleep(300 * time.Microsecond)
	}
	_ = watcher.Close()
}

// watchDirs watches the directories of paths, some of which may be new. The tick
// makes up for one that cannot be watched.
func watchDirs(watcher *fsnotify.Watcher, paths map[string]bool) {
	done := map[string]bool{}
	for _, dir := range watcher.WatchList() {
		done[dir] = true
	}
	for path := range paths {
		if dir := filepath.Dir(path); !done[dir] {
			done[dir] = true
			if info, err := os.Lstat(dir); err == nil && info.IsDir() {
				_ = watcher.Add(dir)
			}
		}
	}
}

// merge adds to changes those of more whose path is new.
func merge(changes, more []Change) []Change {
	for _, c := range more {
		if !slices.ContainsFunc(changes, func(old Change) bool { return old.Path == c.Path || old.MovedTo == c.Path }) {
			changes = append(changes, c)
		}
	}
	return changes
}
