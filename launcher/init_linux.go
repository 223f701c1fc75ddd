package launcher

import (
	"cmp"
	"encoding/gob"
	"math"
	"os"
	"os/signal"
	"runtime"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// initCalled keeps Run from starting a program that would not become init.
var initCalled atomic.Bool

func becomeInit() {
	if len(os.Args) == 0 || len(os.Args) > 2 || os.Args[len(os.Args)-1] != initName {
		initCalled.Store(true)
		return
	}
	// Keeping the main thread here means that another one starts the command.
	runtime.LockOSThread()
	if os.Getpid() == 1 || os.Getppid() == 1 {
		unix.CloseOnExec(controlFD)
		runInit(os.NewFile(controlFD, "control"), os.NewFile(filesFD, "files"))
	}
	syscall.Exit(0)
}

// runInit is init's whole life.
func runInit(control, files *os.File) {
	defer control.Close()
	p := initProcess{requests: gob.NewDecoder(control), events: newEncoder(control), files: files}
	if p.requests.Decode(&p.initConfig) == nil {
		last := p.run()
		p.closeFiles()
		p.events.send(last)
	}
}

// An initProcess is the state of init, process 1 of the new namespaces.
type initProcess struct {
	initConfig
	requests *gob.Decoder
	events   encoder
	files    *os.File   // the socket that they arrive on
	received []*os.File // by fdIndex

	network  network
	fs       fileSystem
	meter    *meter
	tty      *os.File // nil without a controlling terminal
	pid      int      // of the command
	confined confinedThread
	execs    execTable
}

// run returns the last event.
func (p *initProcess) run() event {
	if err := p.start(); err != nil {
		return event{Failure: newFailure(err)}
	}
	p.events.send(event{Started: true, Status: p.status()})
	return p.supervise()
}

// start builds the sandbox and starts the command.
func (p *initProcess) start() error {
	err := runSteps([]step{
		{StepNamespaces, p.receiveFiles},
		{StepPrivileges, p.isolate},
		{StepTerminal, p.leaveHostGroup},
	})
	if err != nil {
		return err
	}

	// The network and the file system are made side by side.
	networkErr := make(chan error, 1)
	go func() {
		networkErr <- runSteps([]step{
			{StepNetwork, func() error { return p.network.open(p.initConfig) }},
			{StepProxy, func() error { return p.network.handOver(p.received[p.Proxy]) }},
		})
	}()
	// Only one thread is confined, and the command inherits that from it. The
	// others stay privileged, to mount a protected file again when the host replaces it.
	p.confined = newConfinedThread()
	return p.confined.do(func() error {
		filesErr := runSteps([]step{
			{StepFiles, p.makeFiles},
			{StepLimits, p.startMeter},
		})
		if err := cmp.Or(<-networkErr, filesErr); err != nil {
			return err
		}
		p.tty = p.controllingTerminal()
		err := runSteps([]step{
			{StepLimits, func() error { return pinProcessors(int(p.Approximate.CPUs)) }},
			{StepDrop, func() error { return dropPrivileges(p.Enclosed) }},
			{StepLandlock, func() error { return applyLandlock(p.initConfig, p.streams()) }},
			{StepSeccomp, func() error { return applySeccomp(p.initConfig) }},
		})
		if err != nil {
			return err
		}
		return p.startCommand()
	})
}

// A confinedThread starts every command. They share its Landlock domain, and so can
// signal each other.
type confinedThread chan func()

func newConfinedThread() confinedThread {
	t := make(confinedThread)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread runs nothing else
		for f := range t {
			f()
		}
	}()
	return t
}

func (t confinedThread) do(f func() error) error {
	result := make(chan error)
	t <- func() { result <- f() }
	return <-result
}

// isolate cuts init off from the host, and from the command to come.
func (p *initProcess) isolate() error {
	for _, sig := range p.Ignored {
		signal.Ignore(sig)
	}
	ignore(fatalInGo)
	// No mount may pass between the host and us, in either direction.
	if !p.SharesNetwork {
		if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
			return os.NewSyscallError("mount", err)
		}
	}
	// The command inherits neither our descriptors nor those that leaked to us,
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil && !p.Enclosed { // gVisor lacks the call, and leaks none
		return os.NewSyscallError("close_range", err)
	}
	// and cannot reach them through /proc/1 or ptrace.
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

// leaveHostGroup is needed since a process group reaches across PID namespaces.
func (p *initProcess) leaveHostGroup() error {
	if p.Terminal != 0 {
		_, _ = unix.Setsid() // unless it leads one already; the next call needs that
		return os.NewSyscallError("ioctl", unix.IoctlSetInt(int(p.received[p.Terminal].Fd()), unix.TIOCSCTTY, 0))
	} else if unix.Getpgrp() != os.Getpid() {
		return os.NewSyscallError("setpgid", unix.Setpgid(0, 0))
	}
	return nil
}

func (p *initProcess) makeFiles() error {
	if p.Enclosed {
		return p.fs.adopt(p.Mounts, p.Dir)
	}
	if err := p.fs.build(p.Mounts, p.Dir); err != nil || !p.Nested {
		return err
	}
	// So that a mount that is put back reaches the command's own namespaces too.
	return os.NewSyscallError("mount", unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""))
}

func (p *initProcess) startMeter() (err error) {
	p.meter, err = newMeter(p.Approximate, p.Mounts)
	return err
}

func (p *initProcess) status() Status {
	status := Status{Landlock: p.Landlock, HostSockets: p.closesHostSockets(), Approximate: p.Approximate.set()}
	if p.network.noCapture != nil {
		status.NoCapture = p.network.noCapture.Error()
	}
	return status
}
