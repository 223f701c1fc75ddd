package launcher

import (
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// How long the sandbox has to finish after the SIGINT of a stop, and after SIGTERM.
const (
	interruptDelay = 3 * time.Second
	killDelay      = 5 * time.Second
)

// supervise waits for the command, and returns the last event. When init then
// exits, the kernel kills the processes that are left.
func (p *initProcess) supervise() event {
	statuses, requests, remountErr := make(chan unix.WaitStatus), make(chan request), make(chan error)
	go p.reap(statuses)
	go p.readRequests(requests)
	go func() { remountErr <- p.fs.restoreLostMounts() }()
	if p.Publish != 0 {
		go servePublished(p.received[p.Publish])
	}

	if p.Execs != 0 {
		go p.serveExecs(p.received[p.Execs])
	}

	var deadline, samples <-chan time.Time
	if p.Approximate.Memory > 0 || p.Approximate.Processes > 0 {
		samples = time.Tick(sampleInterval)
	}
	due := time.Now().Add(p.Timeout)
	if p.Timeout > 0 {
		deadline = time.After(p.Timeout)
	}
	var exit Exit
	for {
		select {
		case status := <-statuses:
			if status.Stopped() {
				p.events.send(event{Stopped: status.StopSignal()})
				continue
			}
			exit.setStatus(status)
			if _, full, _ := p.meter.sample(); full {
				exit.reach(LimitProcesses)
			}
			return event{Ended: true, Exit: exit}
		case <-samples:
			over, full, err := p.meter.sample()
			if err != nil {
				return event{Failure: newFailure(failed(StepLimits, err))}
			}
			if full {
				exit.reach(LimitProcesses)
			}
			if over {
				exit.reach(LimitMemory)
				p.signal(request{Signal: unix.SIGKILL, To: toAll})
			}
		case r, open := <-requests:
			switch {
			case !open: // the host has gone
				return event{}
			case r.Extend == 0:
				p.signal(r)
			case deadline != nil && !exit.TimedOut:
				due = due.Add(r.Extend)
				deadline = time.After(time.Until(due))
			}
		case err := <-remountErr:
			p.signal(request{Signal: unix.SIGKILL, To: toAll})
			return event{Failure: newFailure(failed(StepRemount, err))}
		case <-deadline:
			if exit.TimedOut {
				p.signal(request{Signal: unix.SIGKILL, To: toAll})
				continue
			}
			exit.TimedOut, deadline = true, time.After(killDelay)
			p.signal(request{Signal: unix.SIGTERM, To: toAll})
			p.signal(request{Signal: unix.SIGCONT, To: toAll})
		}
	}
}

func (e *Exit) setStatus(status unix.WaitStatus) {
	if e.Code = status.ExitStatus(); status.Signaled() {
		e.Code, e.Signal = 128+int(status.Signal()), status.Signal()
	}
}

func (e *Exit) reach(limit Limit) {
	if !slices.Contains(e.Reached, limit) {
		e.Reached = append(e.Reached, limit)
	}
}

// reap collects every orphan, and passes on what happens to the command and to those of Exec.
func (p *initProcess) reap(statuses chan<- unix.WaitStatus) {
	for {
		// The first wait only looks, since a command that is starting is waited for there.
		if err := unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WSTOPPED|unix.WNOWAIT|unix.WALL, nil); errors.Is(err, unix.ECHILD) {
			return
		}
		var status unix.WaitStatus
		p.execs.mu.Lock()
		pid, _ := unix.Wait4(-1, &status, unix.WUNTRACED|unix.WNOHANG|unix.WALL, nil)
		if ended := p.execs.ended[pid]; ended != nil && !status.Stopped() {
			ended <- status
			delete(p.execs.ended, pid)
		}
		p.execs.mu.Unlock()
		if pid == p.pid {
			statuses <- status
		}
	}
}

func (p *initProcess) readRequests(requests chan<- request) {
	defer close(requests)
	for {
		var r request
		if p.requests.Decode(&r) != nil {
			return
		}
		requests <- r
	}
}

func (p *initProcess) signal(r request) {
	group, err := unix.Getpgid(p.pid)
	if err != nil || group <= 1 {
		group = p.pid
	}
	if r.Foreground && p.tty != nil {
		setForeground(p.tty, group)
	} else if r.Background && p.tty != nil {
		setForeground(p.tty, unix.Getpgrp())
	}
	if r.To == toForeground && p.tty != nil {
		if foreground, _ := unix.IoctlGetUint32(int(p.tty.Fd()), unix.TIOCGPGRP); foreground > 1 && int(foreground) != unix.Getpgrp() {
			group = int(foreground)
		}
	}
	if r.To == toAll && p.Enclosed {
		for _, other := range commandProcesses(os.Getpid()) {
			_ = unix.Kill(other.pid, r.Signal)
		}
		return
	}
	_ = unix.Kill(map[recipient]int{toCommand: p.pid, toGroup: -group, toForeground: -group, toAll: -1}[r.To], r.Signal)
}
