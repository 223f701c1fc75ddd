// Package launcher runs one command in a sandbox made of rootless Linux
// namespaces. A program calls [Init] at the start of main, and then [Run].
//
// The command sees the system directories read-only, a private /tmp, a minimal
// /dev, and the mounts of its [Spec]. It has the caller's user ID and no
// privileges. Its network is a loopback interface with no route out. If any of
// that cannot be set up, the command does not run.
//
// It needs Linux 5.12 or later, on amd64 or arm64.
//
// # How it works
//
// Run starts the calling program again in new namespaces, where it is process 1,
// called init. Init takes that process over, builds the sandbox and starts the
// command. Each side is a list of steps: the host's is in run_linux.go, and
// init's in init_linux.go. What they say to each other is in protocol_linux.go.
package launcher

import (
	"context"
	"net"
	"os"
	"syscall"
	"time"
)

// Init returns at once, unless [Run] started this process as a sandbox's init.
// Then it never returns. Call it first in main, or in TestMain: whatever comes
// before it also runs in init. Run fails if Init was not called.
func Init() { becomeInit() }

// Run builds the sandbox, runs the command, and returns once no process is
// left. If ctx ends, or the calling process dies, they are all killed.
func Run(ctx context.Context, spec Spec) (Exit, error) { return run(ctx, spec) }

// A Standby is the init of a sandbox that has no Spec yet. It starts up while that is prepared.
type Standby struct{ standby }

// NewStandby returns at once. The Standby must be closed.
func NewStandby() *Standby {
	s := new(Standby)
	s.start()
	return s
}

// Close ends the init, unless a Run has taken it. s may be nil.
func (s *Standby) Close() { s.discard() }

// ProxyAddress is where the command finds the proxy.
const ProxyAddress = "127.0.0.1:3128"

// ReservedDir is a directory of the sandbox that no host path collides with. It
// is the place for Content that replaces no host file.
const ReservedDir = "/.sbx"

// A Spec describes a sandbox and its command.
type Spec struct {
	// Args is the command. A name without a slash is looked up inside the
	// sandbox, on the PATH of Env.
	Args []string

	// Env is the command's whole environment.
	Env []string

	// Dir is the working directory. The default is "/".
	Dir string

	// Mounts add to the system directories. A deeper path lies over a shallower
	// one, whatever their order.
	Mounts []Mount

	// The command gets these files themselves, not pipes to them. Nil is
	// /dev/null.
	Stdin, Stdout, Stderr *os.File

	// Proxy, if set, is the proxy's Unix socket. The sandbox's listeners are
	// handed over on it, and the command starts once the proxy has taken them.
	Proxy *net.UnixConn

	// Network offers the proxy a listener at ProxyAddress, the name server's
	// sockets, and every connection to an address outside.
	Network bool

	// HostPorts are loopback ports whose listeners the proxy gets too.
	HostPorts []uint16

	// Publish lets clients on the host reach servers inside.
	Publish []Publication
	// Dials, in place of Publish, is a socket on which the caller asks for
	// connections to servers inside.
	Dials *net.UnixConn

	// Nested lets the command make mount namespaces, as bubblewrap does. That
	// costs Landlock's file rights, and from such a namespace the command can
	// rename Protected and Hidden paths.
	Nested bool

	Limits Limits

	// Started, if set, is called once the command runs.
	Started func(Status)

	// Timeout, if set, is when every process gets SIGTERM. SIGKILL follows
	// five seconds later.
	Timeout time.Duration

	// Extend puts the Timeout off by each duration that it yields.
	Extend <-chan time.Duration

	// Stop, once it is closed, ends the command as a Timeout does. With
	// ForwardSignals, it first gets SIGINT and three seconds.
	Stop <-chan struct{}

	// Execs yields connections at whose other ends [Exec] is called. Run closes them.
	Execs <-chan *net.UnixConn

	// ForwardSignals passes the calling process's signals on to the command,
	// shares its terminal, and suspends it while the command is suspended.
	// At most one Run at a time may set it.
	ForwardSignals bool

	// Signals, with ForwardSignals, yields them in place of the calling process's.
	Signals chan os.Signal

	// Terminal, with ForwardSignals, is the command's in place of the calling process's.
	Terminal Terminal

	// Standby, if set, saves the time that init takes to start, unless Limits need a cgroup.
	Standby *Standby

	// Enclosure, if set, says that a container is the sandbox. Mounts is then unused.
	Enclosure *Enclosure
	// Self is the command line that starts this program again, if /proc/self/exe does not.
	Self []string
}

// A TerminalSignal goes to whatever has the foreground of the command's terminal.
type TerminalSignal syscall.Signal

// Signal implements os.Signal.
func (TerminalSignal) Signal() {}

func (s TerminalSignal) String() string { return syscall.Signal(s).String() }

// A Terminal is a pseudo-terminal that the caller relays to and from its own.
type Terminal interface {
	// File returns the command's side, which must be one of the Spec's streams.
	File() *os.File

	// Keys are relayed from Take to Release, while the command has the foreground.
	Take()
	Release()

	// Hurry is called after a stop or a time-out, so that a stalled terminal holds up no Release.
	Hurry()

	// Typed returns how many bytes wait at the caller's terminal.
	Typed() int

	// Interrupted reports whether the last key that was relayed made a SIGINT.
	Interrupted() bool

	// Resize is called when the caller's terminal may have another size.
	Resize()
}

// A Publication forwards the connections of a listener, which Run closes, to a
// port on the sandbox's loopback.
type Publication struct {
	Listener *net.TCPListener
	Port     uint16
}

// A Status says what is in force, of the things that depend on the host.
type Status struct {
	Landlock    int     // its version; 0 if there is none
	HostSockets bool    // Landlock closes the host's Unix sockets, not only mounts over known ones
	NoCapture   string  // why only programs that use ProxyAddress have a network, if that is so
	Approximate []Limit // the limits that no cgroup enforces
}

// An Exit says how the command ended.
type Exit struct {
	Code        int            // as a shell reports it: 128+N after signal N
	Signal      syscall.Signal // the signal that ended it, if one did
	TimedOut    bool
	Stopped     bool    // by Spec.Stop
	Interrupted bool    // soon after Ctrl-C, or after a SIGTERM or SIGHUP that was forwarded
	Reached     []Limit // LimitMemory means that it was killed for it
}
