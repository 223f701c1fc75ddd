package launcher

import (
	"cmp"
	"encoding/gob"
	"errors"
	"math"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A sandbox's init turns off here, before the packages that only the host
// needs are initialised.
func init() { Init() }

// Init returns at once, unless Run started this process as a sandbox's init.
// Then it never returns.
func Init() {
	if len(os.Args) != 1 || os.Args[0] != initName {
		return
	}
	// Keeping the main thread here means that another one starts the command.
	runtime.LockOSThread()
	control := os.NewFile(controlFD, "control")
	s := sandbox{commands: gob.NewDecoder(control), events: gob.NewEncoder(control)}
	if os.Getpid() == 1 && s.commands.Decode(&s.orders) == nil {
		_ = s.events.Encode(s.run())
	}
	syscall.Exit(0)
}

// A sandbox is the state of init, process 1 of the new namespaces.
type sandbox struct {
	orders
	commands *gob.Decoder
	events   *gob.Encoder

	received []int // the parcel's descriptors, by slot

	network network
	files   fileSystem
	meter   *meter
	tty     *os.File
	pid     int // of the command
}

func (s *sandbox) run() event {
	err := runSteps([]step{
		{StepNamespaces, s.openParcel},
		{StepPrivileges, s.isolate},
	})
	if err == nil {
		err = s.buildAndStart()
	}
	if err != nil {
		return event{Failure: newFailure(err)}
	}
	status := Status{Landlock: s.Landlock, HostSockets: s.closesHostSockets(), Approximate: s.Approximate.set()}
	if s.network.noCapture != nil {
		status.NoCapture = s.network.noCapture.Error()
	}
	_ = s.events.Encode(event{Started: true, Status: status})
	return s.supervise()
}

// buildAndStart makes the network and the files side by side, and then starts
// the command.
func (s *sandbox) buildAndStart() error {
	connected, started := make(chan error, 1), make(chan error)
	go func() {
		// Never unlocked: the thread is confined, and ends with this goroutine.
		runtime.LockOSThread()
		err := runSteps([]step{
			{StepFiles, func() error { return s.files.build(s.Mounts, s.Dir) }},
			{StepLimits, func() (err error) { s.meter, err = newMeter(s.Approximate, s.Mounts); return err }},
		})
		if err = cmp.Or(<-connected, err); err == nil {
			err = s.start()
		}
		started <- err
	}()
	connected <- runSteps([]step{
		{StepNetwork, func() error { return s.network.open(s.orders) }},
		{StepProxy, func() error { return s.network.handOver(s.received[s.Proxy]) }},
	})
	return <-started
}

type step struct {
	name Step
	do   func() error
}

func runSteps(steps []step) error {
	for _, s := range steps {
		if err := s.do(); err != nil {
			return failed(s.name, err)
		}
	}
	return nil
}

func (s *sandbox) openParcel() error {
	conn, err := adopt[*net.UnixConn](parcelFD)
	if err != nil {
		return err
	}
	if s.received, err = receiveFiles(conn); err != nil {
		return err
	}
	s.files.contents = conn
	for i, p := range s.Mounts {
		s.Mounts[i].tree = s.received[p.Prepared]
	}
	return nil
}

// isolate cuts init off from the host, and from the command to come.
func (s *sandbox) isolate() error {
	for _, sig := range s.Ignored {
		signal.Ignore(sig)
	}
	ignore(fatalInGo)
	// No mount may pass between the host and us, in either direction.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	// The command inherits neither our descriptors nor those that leaked to us,
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return os.NewSyscallError("close_range", err)
	}
	// and cannot reach them through /proc/1 or ptrace.
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

// The signals by which the command could end init. Go exits on the first lot, and
// gives a child their defaults. It leaves the second to the C library, so a child
// would go on ignoring them.
var (
	fatalInGo = []unix.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGILL, unix.SIGTRAP, unix.SIGABRT,
		unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGTERM, unix.SIGSTKFLT, unix.SIGSYS,
	}
	fatalInC = []unix.Signal{32, 34}
)

// ignore works behind Go's back. The default action would not do: the kernel
// spares process 1 only the signals that it does not block at that moment.
func ignore(signals []unix.Signal) {
	const sigIgn = 1
	for _, sig := range signals {
		swapAction(sig, action{sigIgn})
	}
}

// start confines the calling thread and starts the command from it. The other
// threads keep the privileges that putting a mount back takes.
func (s *sandbox) start() error {
	s.tty, _ = os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if n := int(s.Approximate.CPUs); n > 0 {
		if err := pinProcessors(n); err != nil {
			return failed(StepLimits, err)
		}
	}
	err := runSteps([]step{
		{StepDrop, dropPrivileges},
		{StepLandlock, func() error { return applyLandlock(s.orders) }},
		{StepSeccomp, func() error { return applySeccomp(s.orders) }},
	})
	if err != nil {
		return err
	}
	path, err := lookPath(s.Args[0], s.Env)
	if err != nil {
		return err
	}
	attr := &syscall.ProcAttr{Env: s.Env, Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setpgid: true}}
	if s.Foreground && s.tty != nil {
		attr.Sys.Foreground, attr.Sys.Ctty = true, int(s.tty.Fd())
	}
	if s.MayClaimTerminal {
		restoreTerminalStops()
	}
	attr.Sys.Ptrace = s.Cgroup || s.Approximate.Processes > 0
	s.pid, err = syscall.ForkExec(path, s.Args, attr)
	if errors.Is(err, unix.ENOEXEC) { // a script without "#!", which shells run too
		s.pid, err = syscall.ForkExec("/bin/sh", append([]string{"sh", path}, s.Args[1:]...), attr)
	}
	ignore(fatalInC)
	switch {
	case attr.Sys.Ptrace && errors.Is(err, unix.EPERM):
		return failed(StepLimits, os.NewSyscallError("ptrace", err))
	case attr.Sys.Ptrace && err == nil:
		if err = s.bind(s.pid); err != nil {
			_ = unix.Kill(s.pid, unix.SIGKILL) // or the end of this thread would let it go
		}
		return failed(StepLimits, err)
	}
	return err
}

func lookPath(name string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	var folders []string
	for _, variable := range env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			folders = filepath.SplitList(path)
		}
	}
	failure := unix.ENOENT
	for _, dir := range folders {
		path := cmp.Or(dir, ".") + "/" + name
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			if unix.Access(path, unix.X_OK) == nil {
				return path, nil
			}
			failure = unix.EACCES
		}
	}
	return "", failure
}
