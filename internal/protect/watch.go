package protect

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"
)

// watch sweeps paths whenever one may have appeared, until ctx ends or a sweep
// fails. It returns what it set aside.
func watch(ctx context.Context, paths []Path) ([]Change, error) {
	var events <-chan fsnotify.Event
	var overflows <-chan error
	interval := 20 * time.Millisecond // when inotify is used up
	watcher, err := fsnotify.NewWatcher()
	if err == nil {
		defer func() { go closeWatcher(watcher) }()
		events, overflows, interval = watcher.Events, watcher.Errors, 250*time.Millisecond
	}
	tick := time.NewTicker(interval)
	defer tick.Stop()

	leadsToPath := map[string]bool{}
	for _, p := range paths {
		for name := p.Name; p.Policy != Report && name != "."; name = filepath.Dir(name) {
			leadsToPath[filepath.Join(p.Root, name)] = true
		}
	}
	var all []Change
	for due := true; ; {
		if due {
			if watcher != nil {
				watchDirs(watcher, leadsToPath)
			}
			changes, err := sweep(paths)
			if all = merge(all, changes); err != nil {
				return all, err
			}
		}
		select {
		case <-ctx.Done():
			return all, nil
		case event := <-events:
			due = leadsToPath[event.Name]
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
