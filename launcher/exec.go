package launcher

import (
	"errors"
	"net"
	"os"
	"syscall"
)

// A Command is a further one for a sandbox that is running. It gets the variables,
// the directory and the limits of the first, and ends with it.
type Command struct {
	Args []string
	Env  []string // these replace variables of the same name

	// Every process in the sandbox can reach these files, so they had better be
	// pipes. A nil one is the new terminal.
	Stdin, Stdout, Stderr *os.File

	// Terminal, if set, asks for a pseudo-terminal of the sandbox's own. It is given
	// the master side before the command starts.
	Terminal func(master *os.File) error

	// Signals are sent to the command's process group.
	Signals <-chan syscall.Signal
}

// ErrEnded means that the sandbox ended before a Command did.
var ErrEnded = errors.New("the sandbox has ended")

// Exec runs c in the sandbox whose [Spec.Execs] got the other end of conn, and waits
// for it. It may be called from another process. If conn is closed first, the
// command gets SIGHUP.
func Exec(conn *net.UnixConn, c Command) (Exit, error) { return execIn(conn, c) }
