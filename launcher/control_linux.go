package launcher

import (
	"encoding/gob"
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"time"

	"sbx/internal/attach"
)

// controlInit sends init its config, and then signals as they are due. It returns
// init's last event, which is the zero event if init died.
func (h *host) controlInit() event {
	encoder := newEncoder(h.init.control)
	encoder.send(h.config)
	send := func(r request) { encoder.send(r) }
	events := readEvents(h.init.control)

	var (
		signals   <-chan os.Signal
		keyboard  <-chan time.Time
		stop      <-chan struct{} // these two are nil until there is a command
		execs     <-chan *net.UnixConn
		stopSteps = h.stopSteps()
		nextStep  <-chan time.Time
		stopped   bool
	)
	if h.jobControl != nil {
		signals, keyboard = h.jobControl.signals, h.jobControl.keyboardChecks
	}
	for {
		select {
		case <-stop:
			stop, stopped, nextStep = nil, true, time.After(0)
		case <-nextStep:
			step := stopSteps[0]
			send(step.request)
			send(request{Signal: syscall.SIGCONT, To: toAll})
			if stopSteps = stopSteps[1:]; len(stopSteps) > 0 {
				nextStep = time.After(step.grace)
			}
		case by := <-h.spec.Extend:
			if by != 0 { // or it would be taken for a signal
				send(request{Extend: by})
			}
		case conn := <-execs:
			_ = attach.Send(h.execs, nil, conn)
			_ = conn.Close()
		case sig := <-signals:
			if typed, ok := sig.(TerminalSignal); ok {
				send(request{Signal: syscall.Signal(typed), To: toForeground})
			} else {
				h.jobControl.forward(sig.(syscall.Signal), send)
			}
		case <-keyboard:
			h.jobControl.checkKeyboard(send)
		case e := <-events:
			switch {
			case e.final():
				if e.Exit.Stopped = stopped; h.spec.Terminal != nil && (stopped || e.Exit.TimedOut) {
					h.spec.Terminal.Hurry()
				}
				return e
			case e.Started:
				stop, execs = h.spec.Stop, h.spec.Execs
				if h.spec.Started != nil {
					h.spec.Started(e.Status)
				}
			case e.Stopped != 0 && h.jobControl != nil:
				h.jobControl.commandStopped(e.Stopped, send)
			}
		}
	}
}

// A stopStep is a signal, and the time that the command then has to end.
type stopStep struct {
	request request
	grace   time.Duration
}

func (h *host) stopSteps() (steps []stopStep) {
	if h.jobControl != nil && !slices.Contains(h.jobControl.ignored, syscall.SIGINT) {
		steps = append(steps, stopStep{request{Signal: syscall.SIGINT, To: toGroup}, interruptDelay})
	}
	return append(steps, stopStep{request{Signal: syscall.SIGTERM, To: toAll}, killDelay}, stopStep{request{Signal: syscall.SIGKILL, To: toAll}, 0})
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
