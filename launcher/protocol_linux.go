package launcher

import (
	"bufio"
	"cmp"
	"encoding/gob"
	"io"
	"syscall"
	"time"
)

// The host and init talk in gob, which unlike JSON carries any bytes in a
// string. The host sends one initConfig and then requests; init sends
// events. When the socket closes, init exits and the kernel kills the rest.

const initName = "sbx-init"

// The descriptors that init starts with.
const (
	controlFD = 3 + iota
	filesFD
	cgroupFD
)

// An initConfig is all that init knows about the sandbox.
type initConfig struct {
	Args, Env  []string
	Dir        string
	Mounts     []placement
	Timeout    time.Duration
	Ignored    []syscall.Signal
	Foreground bool // the command starts with the terminal

	// MayClaimTerminal says that outside, the command would be in the foreground.
	MayClaimTerminal bool

	Streams  [3]fdIndex
	Terminal fdIndex // the one of them that is to be the controlling terminal

	Network        bool
	HostPorts      []uint16
	Proxy, Publish fdIndex
	Execs          fdIndex

	Enclosed      bool
	SharesNetwork bool // with its enclosure

	Root, Nested bool
	Landlock     int // the version to use; 0 is none

	Cgroup      bool
	Approximate Limits // what is left for init to enforce
}

func newInitConfig(spec Spec, landlock int) initConfig {
	return initConfig{
		Args: spec.Args, Env: spec.Env, Dir: cmp.Or(spec.Dir, "/"), Timeout: spec.Timeout,
		Network: spec.Network, HostPorts: spec.HostPorts,
		Enclosed: spec.Enclosure != nil, Root: isRoot(), Nested: spec.Nested, Landlock: landlock,
	}
}

func (c *initConfig) closesHostSockets() bool {
	return c.Landlock >= landlockSockets && !c.Nested && !c.Enclosed
}

// An encoder makes one write of a message, where gob makes one for each of its types.
type encoder struct {
	buffer *bufio.Writer
	gob    *gob.Encoder
}

func newEncoder(w io.Writer) encoder {
	buffer := bufio.NewWriterSize(w, 32<<10)
	return encoder{buffer, gob.NewEncoder(buffer)}
}

// send fails only if the other side has ended, which the next read tells.
func (e encoder) send(message any) { _, _ = e.gob.Encode(message), e.buffer.Flush() }
