package snapshot

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// Heartbeat is how far a killed run's Ended may lie before its real end.
const Heartbeat = time.Second

const aliveFile = "alive"

// A deathClock keeps in a file's modification time when this process was last alive.
// Only that tells the changes of a killed run from the work that followed it.
type deathClock struct {
	file    *os.File
	witness *exec.Cmd
	stopped chan struct{}
}

// startDeathClock also has the disk write what the run's undo needs, if sync is set
// and the run lasts.
func startDeathClock(dir string, sync bool) (*deathClock, error) {
	file, err := os.OpenFile(filepath.Join(dir, aliveFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	c := &deathClock{file: file, stopped: make(chan struct{})}

	// The shell's input ends when sbx dies, and its output marks that moment. If it
	// dies too, as in a power cut, the heartbeat remains.
	c.witness = exec.Command("/bin/sh", "-c", "read -r _; echo")
	c.witness.Dir, c.witness.Env, c.witness.Stdout = "/", []string{}, file
	c.witness.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if _, err := c.witness.StdinPipe(); err != nil || c.witness.Start() != nil {
		c.witness = nil
	}
	go c.beat(sync)
	return c, nil
}

func (c *deathClock) beat(sync bool) {
	tick := time.NewTicker(Heartbeat)
	defer tick.Stop()
	for {
		select {
		case <-c.stopped:
			return
		case now := <-tick.C:
			c.set(now)
			if sync {
				go syncFileSystem(c.file.Name())
				sync = false
			}
		}
	}
}

func (c *deathClock) set(now time.Time) {
	_ = os.Chtimes(c.file.Name(), now, now) // a missed beat only leaves more to the user's judgement
}

func (c *deathClock) stop() {
	if c == nil {
		return
	}
	close(c.stopped)
	if c.witness != nil {
		_, _ = c.witness.Process.Kill(), c.witness.Wait()
	}
	_ = c.file.Close()
}

// lastAlive returns the time of the deathClock in dir.
func lastAlive(dir string, began time.Time) time.Time {
	info, err := os.Stat(filepath.Join(dir, aliveFile))
	if err != nil {
		return began
	}
	return info.ModTime()
}
