package launcher

import (
	"encoding/gob"
	"io"
	"os"
	"syscall"
	"time"
)

// controlInit sends init its config, and then signals as they are due. It returns
// init's last event, which is the zero event if init died. A failed send needs
// no handling, since it means the same.
func (h *host) controlInit() event {
	encoder := gob.NewEncoder(h.control)
	_ = encoder.Encode(h.config)
	send := func(r signalRequest) { _ = encoder.Encode(r) }
	events := readEvents(h.control)

	var signals <-chan os.Signal
	if h.jobControl != nil {
		signals = h.jobControl.signals
	}
	var stop <-chan struct{} // nil until there is a command to stop
	var kill <-chan time.Time
	for {
		select {
		case <-stop:
			stop, kill = nil, time.After(killDelay)
			send(signalRequest{Signal: syscall.SIGTERM, To: toAll})
			send(signalRequest{Signal: syscall.SIGCONT, To: toAll})
		case <-kill:
			send(signalRequest{Signal: syscall.SIGKILL, To: toAll})
		case sig := <-signals:
			send(h.jobControl.forward(sig.(syscall.Signal)))
		case e := <-events:
			switch {
			case e.final():
				e.Exit.Stopped = kill != nil
				return e
			case e.Started:
				stop = h.spec.Stop
				if h.spec.Started != nil {
					h.spec.Started(e.Status)
				}
			case e.Stopped != 0 && h.jobControl != nil:
				h.jobControl.commandStopped(e.Stopped, send)
			}
		}
	}
}

// readEvents closes its channel after the final event, or when init dies.
func readEvents(control io.Reader) <-chan event {
	events := make(chan event)
	go func() {
		defer close(events)
		decoder := gob.NewDecoder(control)
		for {
			var e event
			if decoder.Decode(&e) != nil {
				return
			}
			events <- e
			if e.final() {
				return
			}
		}
	}()
	return events
}
