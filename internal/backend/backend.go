// Package backend is the seam between a job and the place where its sandbox runs.
//
// A back end gets a Spec, which is plain data, and Streams, which lead back to
// this process. It is given no rule, log or secret: those stay with the gateway,
// and the workspace checks whatever comes back. So a back end on another machine
// needs only to send the Spec and carry the Streams over one connection.
package backend

import (
	"context"
	"net"
	"os"
	"time"

	"sbx/internal/sandbox"
	"sbx/launcher"
)

// A Backend runs sandboxes. It is safe for concurrent use.
type Backend interface {
	// Run returns once no process of the sandbox is left. If ctx ends, they are
	// all killed. It starts nothing unless it can enforce all of the spec.
	Run(ctx context.Context, spec sandbox.Spec, streams Streams) (launcher.Exit, error)
}

// Streams are all that passes between a sandbox and the user's side while it runs.
type Streams struct {
	Stdin, Stdout, Stderr *os.File // nil is /dev/null

	// Gateway takes the listeners on which the sandbox's connections and look-ups
	// arrive, as package attach offers them. It is nil if nothing may leave.
	Gateway *net.UnixConn

	// ForwardSignals passes this process's signals and terminal on to the command.
	ForwardSignals bool

	// Stop, once it is closed, asks the command to end, and kills it if it does not.
	Stop <-chan struct{}

	// These are as in launcher.Spec.
	Signals  chan os.Signal
	Terminal launcher.Terminal
	Extend   <-chan time.Duration
	Execs    <-chan *net.UnixConn
	Dials    *net.UnixConn
	Standby  *launcher.Standby

	// Services answer on Unix sockets at their paths in the sandbox, which then also
	// has sbx at inside.Program.
	Services map[string]func(*net.UnixConn)

	// Started, if set, is called once the command runs.
	Started func(launcher.Status)
}
