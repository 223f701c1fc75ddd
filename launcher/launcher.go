// Package launcher runs one command in a sandbox made of rootless Linux
// namespaces. The sandbox's init is the calling program started again, which
// [Init] takes over:
//
//	func main() {
//		launcher.Init()
//		exit, err := launcher.Run(context.Background(), launcher.Spec{
//			Args:   []string{"make", "test"},
//			Env:    []string{"PATH=/usr/bin:/bin"},
//			Dir:    "/src/app",
//			Mounts: []launcher.Mount{{Kind: launcher.Writable, Path: "/src/app"}},
//		})
//		...
//	}
//
// The command sees the system folders read-only, a private /tmp, a minimal
// /dev, and the mounts of its Spec. It has the caller's user ID and no
// privileges. Its network is a loopback interface with no route out. If any of
// that cannot be set up, the command does not run.
//
// It needs Linux 5.12 or later, on amd64 or arm64.
package launcher

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"syscall"
	"time"
)

// ProxyAddress is where the command finds the proxy.
const ProxyAddress = "127.0.0.1:3128"

// OwnFolder is a folder of the sandbox that no host path collides with. It is
// the place for Content that stands in for no host file.
const OwnFolder = "/.sbx"

// A Spec describes a sandbox and its command.
type Spec struct {
	// Args is the command. A name without a slash is looked up inside the
	// sandbox, on the PATH of Env.
	Args []string

	// Env is the command's whole environment.
	Env []string

	// Dir is the working directory. The default is "/".
	Dir string

	// Mounts add to the system folders. A deeper path lies over a shallower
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

	// Publish lets callers on the host reach servers inside.
	Publish []Publication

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

	// Stop, once it is closed, ends the command in the same way.
	Stop <-chan struct{}

	// StandIn makes the calling process stand in for the command: signals are
	// passed on, the terminal is shared, and it stops when the command does.
	// At most one Run at a time may set it.
	StandIn bool
}

// A Publication leads the callers of a listener, which Run closes, to a port on
// the sandbox's loopback.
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

// A Mount puts something at a path in the sandbox.
type Mount struct {
	Kind MountKind

	// Path is absolute and clean. Neither it nor a host path in Source may
	// lead through a symlink: none is followed, so that one swapped in after
	// the caller's checks makes Run fail.
	Path string

	// Source is the host path, if that is not Path, or the target of a Link.
	Source string

	// Data is the content of a Content mount, which may be Executable.
	Data       []byte
	Executable bool

	// Upper and Work are an Overlay's empty host folders, on one mount. Upper
	// receives the changes, in the kernel's format with user.overlay attributes.
	// Nothing is synced to disk, and neither folder can be mounted again.
	Upper, Work string

	// Blanks are what a Hidden mount shows in place of nothing.
	Blanks []Blank
}

// A Blank is an empty folder, a symlink, or a file of nothing but line ends. In
// a very large Hidden mount, the files have zero bytes instead.
type Blank struct {
	Name   string // a local path below the mount, or "." if that is a file
	Mode   fs.FileMode
	Size   int64
	Target string
}

// A MountKind says what a Mount puts at its path.
type MountKind uint8

// The kinds of mount. Protected and Hidden only take access away: they do
// nothing to a path that no other mount shows. Both are put back if the host
// replaces the file, and the folders above them cannot be renamed.
const (
	ReadOnly  MountKind = iota // a host file or folder
	Writable                   // a host file or folder
	Private                    // a writable host folder that is the sandbox's own: mount points are made in it
	Scratch                    // an empty writable folder in memory
	Content                    // a read-only file that holds Data
	Link                       // a symlink, unless a host folder already shows the path
	Protected                  // a part of a Writable mount made read-only; a symlink is fixed in place
	Hidden                     // an empty read-only file or folder
	Device                     // a host device in /dev, or a folder of them
	Overlay                    // a host folder that seems writable, and stays as it is

	system    // ReadOnly, without the rights that root has as the files' owner
	socket    // a Writable one, which is mounted even where it shows already
	pin       // a folder bound to itself, since a mount point cannot be renamed
	processes // /proc
	terminals // /dev/pts
)

// An Exit says how the command ended.
type Exit struct {
	Code     int            // as a shell reports it: 128+N after signal N
	Signal   syscall.Signal // the signal that ended it, if one did
	TimedOut bool
	Stopped  bool    // by Spec.Stop
	Reached  []Limit // LimitMemory means that it was killed for it
}

// The reasons why a finished sandbox could not start its command.
var (
	ErrNotFound      = errors.New("command not found")
	ErrNotExecutable = errors.New("cannot execute")
)

// ErrNoOverlay means that the folders of an Overlay are not fit for one.
var ErrNoOverlay = errors.New("no overlay is possible")

// A SetupError says which step of building the sandbox failed.
type SetupError struct {
	Step Step
	Err  error
}

func (e *SetupError) Error() string { return "cannot " + string(e.Step) + ": " + e.Err.Error() }

func (e *SetupError) Unwrap() error { return e.Err }

// A Step is one layer of the sandbox. Its text completes "cannot ...".
type Step string

// The steps, in order.
const (
	StepLimits     Step = "enforce the limits"
	StepNamespaces Step = "create the namespaces"
	StepPrivileges Step = "use the namespaces' privileges"
	StepNetwork    Step = "set up the network"
	StepProc       Step = "mount a fresh /proc"
	StepOverlay    Step = "mount the overlay"
	StepFiles      Step = "build the file system"
	StepProxy      Step = "attach to the proxy"
	StepDrop       Step = "drop privileges"
	StepLandlock   Step = "apply Landlock"
	StepSeccomp    Step = "apply the seccomp filter"
	StepGuard      Step = "keep a protected path covered"
)
