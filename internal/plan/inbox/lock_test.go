package inbox

import (
	"os"
	"path/filepath"
	"testing"
)

func TestALiveInboxStaysWithoutItsBinding(t *testing.T) {
	r := newFixture(t, "")
	r.put("draft.tmp", "half a plan")
	r.must(os.Remove(r.inbox.dir.binding()))
	_, _ = Collect(r.paths, r.store) // it may complain of the binding
	if _, err := os.Stat(r.inDrop("draft.tmp")); err != nil {
		t.Errorf("the inbox of a live run was cleared: %v", err)
	}

	r.inbox.lease.Unlock()
	r.collect()
	if _, err := os.Stat(string(r.inbox.dir)); err == nil {
		t.Error("the inbox of a dead run was kept")
	}
}

func TestNoDeletedFileAdmitsASecondWorker(t *testing.T) {
	r := newFixture(t, "")
	w := &Worker{Paths: r.paths}
	first, err := w.start()
	r.must(err)
	defer first.Unlock()
	files, err := filepath.Glob(w.file("*"))
	r.must(err)
	for _, file := range files {
		r.must(os.Remove(file))
	}
	if second, err := w.start(); err == nil {
		second.Unlock()
		t.Error("a second worker started")
	}
}
