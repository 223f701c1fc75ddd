package statefile

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func mustLock(t *testing.T, path string, mode Mode) *Handle {
	t.Helper()
	h, err := TryLock(path, mode)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(h.Unlock)
	return h
}

func TestModes(t *testing.T) {
	for _, c := range []struct {
		first, second Mode
		want          error
	}{
		{Exclusive, Exclusive, ErrLocked},
		{Exclusive, Shared, ErrLocked},
		{Shared, Exclusive, ErrLocked},
		{Shared, Shared, nil},
	} {
		dir := t.TempDir()
		for path, create := range map[string]Mode{dir: 0, filepath.Join(dir, "lock"): Create} {
			first := mustLock(t, path, c.first|create)
			second, err := TryLock(path, c.second)
			if !errors.Is(err, c.want) {
				t.Errorf("%s: mode %d after %d: %v, want %v", path, c.second, c.first, err, c.want)
			}
			first.Unlock()
			second.Unlock()
			mustLock(t, path, Exclusive)
		}
	}
}

func TestOnlyCreateMakesAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	if _, err := TryLock(path, Exclusive); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
	if err := os.Symlink("target", path); err != nil {
		t.Fatal(err)
	}
	if _, err := TryLock(path, Exclusive|Create); !errors.Is(err, unix.ELOOP) {
		t.Errorf("a symlink: %v", err)
	}
}

func TestWaitEnds(t *testing.T) {
	dir := t.TempDir()
	first := mustLock(t, dir, Exclusive)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Lock(ctx, dir, Exclusive); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
	if _, err := LockWithin(time.Millisecond, dir, Exclusive); !errors.Is(err, ErrLocked) {
		t.Errorf("timed out: %v", err)
	}
	go first.Unlock()
	second, err := Lock(t.Context(), dir, Exclusive)
	if err != nil {
		t.Fatal(err)
	}
	second.Unlock()
}

func TestUnlockReleasesASharedDescriptor(t *testing.T) {
	dir := t.TempDir()
	h := mustLock(t, dir, Exclusive)
	inChild, err := unix.Dup(int(h.File().Fd()))
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(inChild)
	h.Unlock()
	mustLock(t, dir, Exclusive)
}

// removedOnce removes the file between its first opening and its locking.
type removedOnce struct {
	wholeFile
	path string
}

func (r *removedOnce) lock(fd uintptr, shared, wait bool) error {
	_ = os.Remove(r.path)
	r.path = ""
	return r.wholeFile.lock(fd, shared, wait)
}

func TestFileRemovedDuringTheWait(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	h, err := acquire(path, Exclusive|Create, &removedOnce{path: path}, true)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := TryLock(path, Exclusive|Create); !errors.Is(err, ErrLocked) {
		t.Errorf("the new file is not locked: %v", err)
	}
	h.Unlock()
	if _, err := acquire(path, Exclusive, &removedOnce{path: path}, true); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("without Create: %v", err)
	}
}

func wantHeld(t *testing.T, lease interface{ Held() (bool, error) }, want bool, wantErr error) {
	t.Helper()
	if held, err := lease.Held(); held != want || !errors.Is(err, wantErr) {
		t.Errorf("%v: Held() = %v, %v; want %v, %v", lease, held, err, want, wantErr)
	}
}

func TestLease(t *testing.T) {
	lease := Lease(t.TempDir())
	wantHeld(t, lease+"/gone", true, fs.ErrNotExist)
	reader := mustLock(t, string(lease), Shared)
	wantHeld(t, lease, false, nil)
	go reader.Unlock()
	h, err := lease.Acquire()
	if err != nil {
		t.Fatal(err)
	}
	wantHeld(t, lease, true, nil)
	if _, err := lease.Acquire(); !errors.Is(err, ErrLocked) {
		t.Errorf("a second holder: %v", err)
	}
	h.Unlock()
	wantHeld(t, lease, false, nil)
}

func TestByte(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	b := Byte{path, 1 << 62}
	wantHeld(t, b, true, fs.ErrNotExist)
	h, err := b.Lock(Shared | Create)
	if err != nil {
		t.Fatal(err)
	}
	wantHeld(t, b, true, nil)
	wantHeld(t, Byte{path, 1}, false, nil)
	if _, err := b.TryLock(Exclusive); !errors.Is(err, ErrLocked) {
		t.Errorf("a second holder: %v", err)
	}
	h.Unlock()
	wantHeld(t, b, false, nil)
}

func TestByteSetFollowsItsPath(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	var set ByteSet
	add := func(offset int64) {
		t.Helper()
		if err := set.Add(Byte{path, offset}, Create); err != nil {
			t.Fatal(err)
		}
	}
	add(1)
	add(2)
	add(3)
	set.Remove(2)
	wantHeld(t, Byte{path, 1}, true, nil)
	wantHeld(t, Byte{path, 2}, false, nil)

	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	add(4)
	for offset, held := range []bool{false, true, false, true, true} {
		wantHeld(t, Byte{path, int64(offset)}, held, nil)
		set.Remove(int64(offset))
		wantHeld(t, Byte{path, int64(offset)}, false, nil)
	}
	if set.file != nil {
		t.Error("an empty set keeps a descriptor")
	}
}
