package launcher

import (
	"cmp"
	"errors"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/attach"
)

// An initHandle is the host's side of an init, which waits for its config.
type initHandle struct {
	control *os.File
	files   *net.UnixConn
	pid     int
	kill    func()

	ended chan struct{} // closed once err is set
	err   error
}

// newInit makes the sockets, and has start take their other ends to init. start and
// wait run on a thread of their own, whose end is what sends the parent-death signal.
func newInit(start func(i *initHandle, control, files *os.File) (wait func() error, err error)) (*initHandle, error) {
	control, initsControl, controlErr := socketPair()
	files, initsFiles, filesErr := socketPair()
	i := &initHandle{control: control, ended: make(chan struct{})}
	err := cmp.Or(controlErr, filesErr)
	if err == nil {
		i.files, err = attach.Adopt(files)
	}
	if err == nil {
		started := make(chan error)
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			wait, err := start(i, initsControl, initsFiles)
			if started <- err; err == nil {
				i.err = wait()
				close(i.ended)
			}
		}()
		if err = <-started; err == nil {
			return i, nil
		}
		_ = i.files.Close()
	}
	attach.CloseAll([]*os.File{control, initsControl, files, initsFiles})
	return nil, err
}

// startProcess starts init as cmd, with any more files after its sockets.
func startProcess(cmd *exec.Cmd) (*initHandle, error) {
	return newInit(func(i *initHandle, control, files *os.File) (func() error, error) {
		cmd.ExtraFiles = slices.Insert(cmd.ExtraFiles, 0, control, files) // controlFD and filesFD
		err := cmd.Start()
		if errno, ok := errors.AsType[syscall.Errno](err); ok {
			return nil, os.NewSyscallError("clone", errno)
		} else if err != nil {
			return nil, err
		}
		attach.CloseAll([]*os.File{control, files})
		i.pid, i.kill = cmd.Process.Pid, func() { _ = cmd.Process.Kill() }
		return cmd.Wait, nil
	})
}

// startInThisProcess is for Enclosure.CallerIsInit.
func startInThisProcess() (*initHandle, error) {
	return newInit(func(i *initHandle, control, files *os.File) (func() error, error) {
		i.pid, i.kill = os.Getpid(), func() { _ = i.control.Close() }
		return func() error {
			runInit(control, files)
			return nil
		}, nil
	})
}

func (i *initHandle) wait() error {
	<-i.ended
	return i.err
}

func (i *initHandle) close() {
	i.kill()
	_, _ = i.control.Close(), i.files.Close()
	<-i.ended
}

// initCommand starts this program again in new namespaces. self is as in Spec.
func initCommand(self []string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe")
	if cmd.Args, cmd.Env, cmd.Dir = []string{initName}, []string{}, "/"; self != nil {
		cmd.Path, cmd.Args = self[0], append(slices.Clip(self), initName)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID |
			unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}},
		// Only ambient capabilities survive exec for a user who is not root.
		AmbientCaps: []uintptr{
			unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_SETPCAP, unix.CAP_DAC_OVERRIDE,
		},
		Pdeathsig: unix.SIGKILL,
	}
	return cmd
}

// startInit takes the spec's standby if that will do, or else starts an init.
func (h *host) startInit() (err error) {
	if h.spec.Enclosure != nil {
		return h.startEnclosed()
	}
	if h.cgroup == nil && h.spec.Self == nil {
		h.init = h.spec.Standby.take()
	}
	if h.init == nil {
		h.init, err = startProcess(h.initCommand())
	}
	return err
}

func (h *host) initCommand() *exec.Cmd {
	cmd := initCommand(h.spec.Self)
	// Init sees to this too, but a Ctrl-C while it starts up would end it.
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setpgid = h.spec.Terminal != nil, h.spec.Terminal == nil
	if h.cgroup != nil {
		cmd.ExtraFiles = []*os.File{h.cgroup.entry}         // cgroupFD
		cmd.SysProcAttr.Cloneflags &^= unix.CLONE_NEWCGROUP // from which init could not reach our cgroup
	}
	return cmd
}

type standby struct {
	started chan *initHandle // yields once; nil if it has failed
}

func (s *Standby) start() {
	s.started = make(chan *initHandle, 1)
	go func() {
		defer close(s.started)
		if initCalled.Load() {
			init, _ := startProcess(initCommand(nil)) // Run will meet the same error
			s.started <- init
		}
	}()
}

// take returns nil if there is no init, or not any more.
func (s *Standby) take() *initHandle {
	if s == nil {
		return nil
	}
	init := <-s.started
	if init == nil {
		return nil
	}
	select {
	case <-init.ended:
		init.close()
		return nil
	default:
		return init
	}
}

func (s *Standby) discard() {
	if init := s.take(); init != nil {
		init.close()
	}
}
