package launcher

import (
	"errors"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// killDelay is how long the sandbox has to finish after a time-out.
const killDelay = 5 * time.Second

// supervise waits for the command, and returns the last event. When init then
// exits, the kernel kills the processes that are left.
func (p *initProcess) supervise() event {
	statuses, requests, remountErr := make(chan unix.WaitStatus), make(chan signalRequest), make(chan error)
	go p.reap(statuses)
	go p.readRequests(requests)
	go func() { remountErr <- p.fs.restoreLostMounts() }()
	if p.Publish != 0 {
		go servePublished(p.received[p.Publish])
	}

	var deadline, samples <-chan time.Time
	if p.Approximate.Memory > 0 || p.Approximate.Processes > 0 {
		samples = time.Tick(sampleInterval)
	}
	if p.Timeout > 0 {
		deadline = time.After(p.Timeout)
	}
	var exit Exit
	for {
		select {
		case status := <-statuses:
			if status.Stopped() {
				_ = p.events.Encode(event{Stopped: status.StopSignal()})
				continue
			}
			if exit.Code = status.ExitStatus(); status.Signaled() {
				exit.Code, exit.Signal = 128+int(status.Signal()), status.Signal()
			}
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
				p.signal(signalRequest{Signal: unix.SIGKILL, To: toAll})
			}
		case r := <-requests:
			p.signal(r)
		case err := <-remountErr:
			p.signal(signalRequest{Signal: unix.SIGKILL, To: toAll})
			return event{Failure: newFailure(failed(StepRemount, err))}
		case <-deadline:
			if exit.TimedOut {
				p.signal(signalRequest{Signal: unix.SIGKILL, To: toAll})
				continue
			}
			exit.TimedOut, deadline = true, time.After(killDelay)
			p.signal(signalRequest{Signal: unix.SIGTERM, To: toAll})
			p.signal(signalRequest{Signal: unix.SIGCONT, To: toAll})
		}
	}
}

func (e *Exit) reach(limit Limit) {
	if !slices.Contains(e.Reached, limit) {
		e.Reached = append(e.Reached, limit)
	}
}

// reap collects every orphan, and passes on what happens to the command.
func (p *initProcess) reap(statuses chan<- unix.WaitStatus) {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WUNTRACED|unix.WALL, nil)
		if pid == p.pid {
			statuses <- status
		} else if errors.Is(err, unix.ECHILD) {
			return
		}
	}
}

func (p *initProcess) readRequests(requests chan<- signalRequest) {
	for {
		var r signalRequest
		if p.requests.Decode(&r) != nil {
			syscall.Exit(1)
		}
		requests <- r
	}
}

func (p *initProcess) signal(r signalRequest) {
	group, err := unix.Getpgid(p.pid)
	if err != nil || group <= 1 {
		group = p.pid
	}
	if r.Foreground && p.tty != nil {
		setForeground(p.tty, group)
	}
	_ = unix.Kill(map[recipient]int{toCommand: p.pid, toGroup: -group, toAll: -1}[r.To], r.Signal)
}
