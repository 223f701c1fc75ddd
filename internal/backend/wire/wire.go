// Package wire is what the user's sbx and a guest say to each other over their one stream.
//
// The guest prints [Greeting], and the rest is a yamux session. The host opens a stream for
// each [Op], and the guest one for each connection of the sandbox. The host's messages are
// gob. The guest's are bounded JSON, since the far side may be hostile and gob is not made for that.
package wire

import (
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/attach"
	"sbx/internal/ptyrelay"
	"sbx/internal/sandbox"
	"sbx/launcher"
)

// Command is the argument that makes sbx a guest.
const Command = "guest"

// The modes of a guest, which follow Command. Without one, it serves its stdin and stdout.
const (
	Near    = "near"    // serve a connection to NearSocket, which is quicker than an engine's stdin
	Hold    = "hold"    // serve those who Join, over a Resumable
	Join    = "join"    // after the Greeting, lead stdin and stdout to the guest that holds
	Isolate = "isolate" // remove the network
)

// TokenSize is the length of what the host sends after the Greeting of Join. The last session's token resumes it.
const TokenSize = 26

// NearSocket is where the host listens, once, for a guest on its own kernel.
const NearSocket = launcher.ReservedDir + "/stream.sock"

// NodeVariable has the address of a pod's node, for a Probe.
const NodeVariable = "SBX_NODE"

// KitDir is where a sandbox with a system of its own has sbx, and the libraries that it needs.
const KitDir = launcher.ReservedDir + "/lib"

// Loader is the name there of the dynamic linker, if sbx needs one.
const Loader = "ld.so"

// ThroughLoader returns the command line for an sbx in dir that needs the Loader.
func ThroughLoader(dir string) []string {
	return []string{dir + "/" + Loader, "--library-path", dir, dir + "/sbx"}
}

// Greeting is the guest's first line. Its number rises with every change to this protocol.
const Greeting = GreetingStart + "1"

// GreetingStart is that of every release's Greeting.
const GreetingStart = "sbx-guest protocol "

// An Op is the first byte of a stream that the host opens. Each line says what follows it,
// and after the arrow what the guest answers.
type Op byte

// The operations, in the order of a run.
const (
	OpOpen     Op = iota + 1 // Open -> Opened
	OpProbe                  // Probe -> []string, the addresses that can be reached
	OpUpload                 // Tree, and the exchange of package transfer
	OpStdio                  // the bytes of a standard stream, or Keys -> Screen, for a Process to name
	OpStart                  // Start, and then each Control -> each Event
	OpExec                   // Process, and then likewise
	OpDial                   // netip.AddrPort -> nothing, and then the bytes of the connection
	OpMirror                 // nothing -> each transfer.Chunk
	OpDownload               // nothing -> each transfer.Change with its data
	OpRelease                // nothing -> nothing, once the guest has let go of the run
)

// Open begins a session.
type Open struct {
	Name    string // of the run, on the far side
	Fetch   bool   // the run has ended, and its work is wanted
	Sent    bool   // files travel on the stream
	Program string // to look for

	Enclosure *launcher.Enclosure // nil if the guest is to make the sandbox itself
	// Isolating says that the network is about to be removed. Filtered says that it stays, behind
	// a policy. With neither, an enclosure must have none.
	Isolating, Filtered bool

	Needs  []string // programs that must exist
	Forget []string // the keys of homes that can go
}

// Opened answers Open.
type Opened struct {
	HasProgram bool
	Processor  string // the far side's processor, as GOARCH names it
	Kept       bool   // for Fetch: there is such a run
}

// A Probe asks which of the addresses that a pod knows can be reached.
type Probe struct {
	// Closed has the guest wait until none can. Until it has succeeded, a Filtered guest starts nothing.
	Closed bool
	Within time.Duration
}

// A Tree is a mount of the host's files, of which the far side gets a copy.
type Tree struct {
	Path     string // in the sandbox
	Key      string // under which the copy is kept for later runs
	File     bool   // it is one file, and no directory
	Writable bool
	Wanted   bool // its changes are to come back
}

// A Home is the private one, which stays on the far side.
type Home struct {
	Path, Key string
	Seeds     map[string][]byte
}

// Start has the guest make the sandbox, and run its command.
type Start struct {
	Spec     sandbox.Spec
	Home     Home
	Stdio    Stdio
	Services []string
	Signals  bool // the command is in the user's foreground
}

// A Process is a further command.
type Process struct {
	Args, Env []string
	Stdio     Stdio
}

// Stdio has the IDs of the streams that are a command's. Zero is /dev/null.
type Stdio struct {
	Streams  [3]uint32
	Terminal uint32 // those of Streams that are equal to it are a pseudo-terminal
	Size     unix.Winsize
}

// A Control is for a running command.
type Control struct {
	Signal string // by name, since the numbers differ between systems
	Stop   bool
	Extend time.Duration
}

// An Event says that a command has started or ended.
type Event struct {
	Started *launcher.Status
	Exit    *launcher.Exit
	Evicted bool // the guest has stopped it, since the place is about to go
}

// Keys go to a terminal.
type Keys struct {
	Data []byte
	Size *unix.Winsize
}

// A Screen comes from a terminal.
type Screen struct {
	Data      []byte
	Modes     ptyrelay.Modes
	WantsKeys bool
}

// An Arrival begins each stream that the guest opens: a connection to one of the sandbox's
// listeners, or to the socket of a service.
type Arrival struct {
	Kind    attach.Kind
	To      netip.AddrPort
	Service string
}
