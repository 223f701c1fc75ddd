package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"syscall"

	"sbx/internal/attach"
)

// A host is the state of one sandbox in the process that called Run.
type host struct {
	spec   Spec
	config initConfig
	files  initFiles

	cgroup      *cgroup // nil if none is used
	init        *initHandle
	jobControl  *jobControl // nil without Spec.ForwardSignals
	stopPublish func()
	stopReaping func()        // nil outside an enclosure
	execs       *net.UnixConn // to init; nil without Spec.Execs
}

func run(ctx context.Context, spec Spec) (Exit, error) {
	return runWithLandlock(ctx, spec, landlockVersion())
}

func runWithLandlock(ctx context.Context, spec Spec, landlock int) (Exit, error) {
	h := &host{spec: spec, config: newInitConfig(spec, landlock)}
	defer h.close()
	if err := spec.check(); err != nil {
		return Exit{}, err
	}
	err := runSteps([]step{
		{StepLimits, h.createCgroup},
		{StepNamespaces, h.startInit}, // which starts up during the next steps
		{StepNamespaces, h.forwardSignals},
		{StepFiles, h.listMounts},
		{StepNamespaces, h.addStreams},
		{StepNamespaces, h.addSockets},
	})
	if err := cmp.Or(err, context.Cause(ctx)); err != nil {
		return Exit{}, err
	}
	return h.wait(ctx)
}

// check refuses a spec before anything is made for it.
func (spec Spec) check() error {
	switch {
	case !initCalled.Load():
		return errors.New("launcher.Init must be called at the start of main")
	case len(spec.Args) == 0:
		return errors.New("there is no command to run")
	case spec.Enclosure != nil && os.Getpid() != 1: // or it would kill others' processes
		return errors.New("sbx is not process 1 of the container")
	}
	return cmp.Or(spec.checkPorts(), checkOverlays(spec.Mounts), spec.checkStreams())
}

func (spec Spec) checkStreams() error {
	for _, f := range []*os.File{spec.Stdin, spec.Stdout, spec.Stderr} {
		if info, err := f.Stat(); err == nil && info.IsDir() {
			return errors.New("a standard stream is a folder, which would lead out of the sandbox")
		}
	}
	return nil
}

// createCgroup leaves the limits that no cgroup can enforce to init.
func (h *host) createCgroup() (err error) {
	if h.spec.Enclosure != nil {
		h.config.Approximate = h.spec.Limits.without(engineLimits(h.spec.Limits))
		return checkApproximate(h.config.Approximate, h.config.Root)
	}
	if h.cgroup, err = newCgroup(h.spec.Limits); err != nil {
		return err
	}
	h.config.Approximate = h.spec.Limits
	if h.cgroup != nil {
		h.config.Cgroup, h.config.Approximate = true, h.spec.Limits.without(h.cgroup.enforced)
	}
	return checkApproximate(h.config.Approximate, h.config.Root)
}

func (h *host) forwardSignals() error {
	if h.spec.ForwardSignals {
		j := newJobControl(h.spec)
		h.jobControl = j
		h.config.Foreground, h.config.Ignored = j.holdsTerminal, j.ignored
		h.config.MayClaimTerminal = j.hasTerminal() && j.inForeground()
	}
	return nil
}

// listMounts works out every mount that init will make, in order.
func (h *host) listMounts() (err error) {
	if h.spec.Enclosure != nil {
		return h.listEnclosedMounts()
	}
	mounts := append(baseMounts(h.spec), h.spec.Mounts...)
	markSockets(mounts)
	if !h.config.closesHostSockets() {
		hidden, err := hostSockets(mounts)
		if err != nil {
			return err
		}
		mounts = append(mounts, hidden...)
	}
	idmapped := map[string]fdIndex{}
	if h.config.Root {
		kernel, err := kernelFiles()
		if err != nil {
			return err
		}
		trees, hidden := idmapSystemMounts(mounts)
		for path, tree := range trees {
			idmapped[path] = h.files.add(tree)
		}
		mounts = slices.Concat(mounts, kernel, hidden)
	}
	if h.config.Mounts, err = placeMounts(mounts); err != nil {
		return err
	}
	for i := range h.config.Mounts {
		switch p := &h.config.Mounts[i]; p.Kind {
		case system:
			p.HostTree = idmapped[p.Path]
		case Content:
			h.files.contents = append(h.files.contents, p.Data)
			p.Data, p.Size = nil, int64(len(p.Data))
		}
	}
	return nil
}

// addStreams gives init the command's standard streams.
func (h *host) addStreams() (err error) {
	for i, stream := range []*os.File{h.spec.Stdin, h.spec.Stdout, h.spec.Stderr} {
		var file *os.File
		if stream == nil {
			file, err = os.OpenFile(os.DevNull, os.O_RDWR, 0)
		} else {
			_ = stream.Fd() // which makes a pipe of Go's blocking, as programs expect
			file, err = attach.Duplicate(stream)
		}
		if err != nil {
			return err
		}
		if h.config.Streams[i] = h.files.add(file); h.spec.Terminal != nil && stream == h.spec.Terminal.File() {
			h.config.Terminal = h.config.Streams[i]
		}
	}
	return nil
}

// addSockets gives init its sockets to the proxy, to the published ports and for Exec.
func (h *host) addSockets() error {
	if h.spec.Proxy != nil {
		proxy, err := attach.Duplicate(h.spec.Proxy)
		if err != nil {
			return err
		}
		h.config.Proxy = h.files.add(proxy)
	}
	if h.spec.Dials != nil {
		dials, err := attach.Duplicate(h.spec.Dials)
		if err != nil {
			return err
		}
		h.config.Publish = h.files.add(dials)
	} else if len(h.spec.Publish) > 0 {
		ours, theirs, err := socketPair()
		if err != nil {
			return err
		}
		h.config.Publish = h.files.add(theirs)
		dialer, err := attach.NewDialer(ours)
		if err != nil {
			return err
		}
		h.stopPublish = publish(dialer, h.spec.Publish)
	}
	if h.spec.Execs == nil {
		return nil
	}
	ours, theirs, err := socketPair()
	if err == nil {
		h.config.Execs = h.files.add(theirs)
		h.execs, err = attach.Adopt(ours)
	}
	return err
}

// wait has init build the sandbox and run the command. When init is gone, the
// kernel has killed every other process inside.
func (h *host) wait(ctx context.Context) (Exit, error) {
	defer context.AfterFunc(ctx, h.init.kill)()
	sent := make(chan error)
	go func() { sent <- h.files.send(h.init.files) }()
	last := h.controlInit()
	_ = h.init.control.Close()
	initErr, sendErr := h.init.wait(), <-sent

	if h.jobControl != nil {
		h.jobControl.reclaimTerminal(!last.Ended || last.Exit.Signal != 0)
		last.Exit.Interrupted = h.jobControl.interrupted()
	}
	if h.cgroup != nil {
		last.Exit.Reached = append(last.Exit.Reached, h.cgroup.reached()...)
	} else if h.spec.Enclosure != nil {
		last.Exit.Reached = append(last.Exit.Reached, engineReached(h.spec.Limits)...)
	}
	switch {
	case last.Ended:
		return last.Exit, nil
	case sendErr != nil && !errors.Is(sendErr, syscall.EPIPE) && !errors.Is(sendErr, syscall.ECONNRESET): // those only mean that init ended
		return Exit{}, failed(StepNamespaces, sendErr)
	case last.Failure != nil:
		return Exit{}, last.Failure.restore(h.spec.Args[0])
	case ctx.Err() != nil:
		return Exit{}, context.Cause(ctx)
	}
	return Exit{}, fmt.Errorf("the sandbox's init ended before its command: %w", cmp.Or(initErr, errors.New("no cause given")))
}

// close undoes as much as the steps got done.
func (h *host) close() {
	if h.init != nil {
		h.init.close()
	}
	if h.stopReaping != nil {
		h.stopReaping()
	}
	if h.execs != nil {
		_ = h.execs.Close()
	}
	h.files.close()
	if h.stopPublish != nil {
		h.stopPublish()
	}
	for _, p := range h.spec.Publish {
		_ = p.Listener.Close()
	}
	if h.jobControl != nil {
		h.jobControl.close()
	}
	if h.cgroup != nil {
		h.cgroup.close()
	}
}
