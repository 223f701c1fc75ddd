package snapshot

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

const beatInterval = time.Second

const aliveFile = "alive"

// A heartbeat keeps in a file's modification time when this process was last alive.
// Only that tells the changes of a killed run from the work that followed it.
type heartbeat struct {
	file        *os.File
	exitWatcher *exec.Cmd
	stopped     chan struct{}
}

// startHeartbeat also has the disk write what the run's undo needs, if sync is set
// and the run lasts.
func startHeartbeat(dir string, sync bool) (*heartbeat, error) {
	file, err := os.OpenFile(filepath.Join(dir, aliveFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	h := &heartbeat{file: file, stopped: make(chan struct{})}

	// The shell's input ends when sbx dies, and its output marks that moment. If it
	// dies too, as in a power cut, the heartbeat remains.
	h.exitWatcher = exec.Command("/bin/sh", "-c", "read -r _; echo")
	h.exitWatcher.Dir, h.exitWatcher.Env, h.exitWatcher.Stdout = "/", []string{}, file
	h.exitWatcher.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if _, err := h.exitWatcher.StdinPipe(); err != nil || h.exitWatcher.Start() != nil {
		h.exitWatcher = nil
	}
	go h.beat(sync)
	return h, nil
}

func (h *heartbeat) beat(sync bool) {
	tick := time.NewTicker(beatInterval)
	defer tick.Stop()
	for {
		select {
		case <-h.stopped:
			return
		case now := <-tick.C:
			h.set(now)
			if sync {
				go syncFileSystem(h.file.Name())
				sync = false
			}
		}
	}
}

func (h *heartbeat) set(now time.Time) {
	_ = os.Chtimes(h.file.Name(), now, now) // a missed beat only leaves more to the user's judgement
}

func (h *heartbeat) stop() {
	if h == nil {
		return
	}
	close(h.stopped)
	if h.exitWatcher != nil {
		_, _ = h.exitWatcher.Process.Kill(), h.exitWatcher.Wait()
	}
	_ = h.file.Close()
}

// lastAlive returns the time of the heartbeat in dir, and how much later the run's
// processes may have died.
func lastAlive(dir string, began time.Time) (last time.Time, margin time.Duration) {
	info, err := os.Stat(filepath.Join(dir, aliveFile))
	switch {
	case err != nil:
		return began, time.Since(began)
	case info.Size() > 0: // the exitWatcher has written it
		return info.ModTime(), beatInterval / 4
	}
	return info.ModTime(), 2 * beatInterval
}
