package launcher

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

// A runner gives a prepared init its command.
type runner struct {
	*host
	spec        Spec
	job         *job // nil unless standing in
	parcel      parcel
	stopPublish func()
}

func (h *host) run(ctx context.Context, spec Spec) (Exit, error) {
	return h.runWith(ctx, spec, landlockVersion())
}

func (h *host) runWith(ctx context.Context, spec Spec, landlock int) (Exit, error) {
	for _, p := range spec.Publish {
		defer p.Listener.Close()
	}
	if len(spec.Args) == 0 {
		return Exit{}, errors.New("there is no command to run")
	}
	if err := spec.checkPorts(); err != nil {
		return Exit{}, err
	}
	if err := checkOverlays(spec.Mounts); err != nil {
		return Exit{}, err
	}
	o := &h.orders
	o.Args, o.Env, o.Dir, o.Timeout = spec.Args, spec.Env, cmp.Or(spec.Dir, "/"), spec.Timeout
	o.Network, o.HostPorts, o.Nested, o.Landlock = spec.Network, spec.HostPorts, spec.Nested, landlock

	r := runner{host: h, spec: spec}
	defer r.finish()
	if spec.StandIn {
		r.job = newJob(spec)
		o.Foreground, o.Ignored = r.job.holdsTerminal, r.job.ignored
		o.MayClaimTerminal = r.job.tty != nil && r.job.inForeground()
	}
	err := runSteps([]step{
		{StepFiles, r.planMounts},
		{StepNamespaces, r.packSockets},
	})
	<-h.started
	if err := cmp.Or(h.startErr, err, context.Cause(ctx)); err != nil {
		return Exit{}, err
	}
	return r.wait(ctx)
}

func (r *runner) finish() {
	r.parcel.close()
	if r.stopPublish != nil {
		r.stopPublish()
	}
	if r.job != nil {
		r.job.close()
	}
}

func (r *runner) planMounts() (err error) {
	mounts := append(baseMounts(r.spec), r.spec.Mounts...)
	for i, m := range mounts {
		if m.Kind == Writable {
			if info, err := os.Lstat(m.source()); err == nil && info.Mode().Type() == os.ModeSocket {
				mounts[i].Kind = socket
			}
		}
	}
	if !r.orders.closesHostSockets() {
		sockets, err := hostSockets(mounts)
		if err != nil {
			return err
		}
		mounts = append(mounts, sockets...)
	}
	descriptors := map[string]slot{}
	if r.orders.Root {
		kernel, err := kernelFiles()
		if err != nil {
			return err
		}
		trees, hidden := disown(mounts)
		for path, tree := range trees {
			descriptors[path] = r.parcel.add(tree)
		}
		mounts = append(append(mounts, kernel...), hidden...)
	}
	r.orders.Mounts, err = plan(mounts)
	for i, p := range r.orders.Mounts {
		switch placed := &r.orders.Mounts[i]; p.Kind {
		case system:
			placed.Prepared = descriptors[p.Path]
		case Content:
			r.parcel.contents = append(r.parcel.contents, p.Data)
			placed.Data, placed.Size = nil, int64(len(p.Data))
		}
	}
	return err
}

// packSockets adds init's ways to the proxy and the publisher to the parcel.
func (r *runner) packSockets() error {
	if r.spec.Proxy != nil {
		proxy, err := duplicate(r.spec.Proxy)
		if err != nil {
			return err
		}
		r.orders.Proxy = r.parcel.add(proxy)
	}
	if len(r.spec.Publish) > 0 {
		ours, theirs, err := socketPair()
		if err != nil {
			return err
		}
		r.orders.Publish, r.stopPublish = r.parcel.add(theirs), publish(ours, r.spec.Publish)
	}
	return nil
}

func (r *runner) wait(ctx context.Context) (Exit, error) {
	defer context.AfterFunc(ctx, func() { _ = r.init.Kill() })()
	sent := make(chan error)
	go func() {
		err := r.parcel.send(r.parcels)
		_ = r.parcels.Close()
		sent <- err
	}()
	last := r.converse()
	_ = r.control.Close()
	// Taking the namespaces down is slow, and need not hold the caller up. But
	// the terminal may have been left with init's process group.
	if !last.Alone || r.job != nil && r.job.holdsTerminal {
		<-r.ended
	}
	sendErr := <-sent
	if r.job != nil {
		r.job.reclaim(!last.Ended || last.Exit.Signal != 0)
	}
	if r.cgroup != nil {
		last.Exit.Reached = append(last.Exit.Reached, r.cgroup.reached()...)
	}
	switch {
	case last.Ended:
		return last.Exit, nil
	case sendErr != nil && !errors.Is(sendErr, syscall.EPIPE) && !errors.Is(sendErr, syscall.ECONNRESET): // those follow init's end
		return Exit{}, failed(StepNamespaces, sendErr)
	case last.Failure != nil:
		return Exit{}, last.Failure.restore(r.spec.Args[0])
	case ctx.Err() != nil:
		return Exit{}, context.Cause(ctx)
	}
	return Exit{}, fmt.Errorf("the sandbox's init ended before its command: %w", cmp.Or(r.initErr, errors.New("no cause given")))
}

// converse gives init its orders, and returns its last event. That is the zero
// event if init died; a failed send needs no handling, since it means the same.
func (r *runner) converse() event {
	encoder := gob.NewEncoder(r.control)
	_ = encoder.Encode(r.orders)
	send := func(c command) { _ = encoder.Encode(c) }

	events := make(chan event)
	go func() {
		defer close(events)
		for decoder := gob.NewDecoder(r.control); ; {
			var e event
			if decoder.Decode(&e) != nil {
				return
			}
			if events <- e; e.final() {
				return
			}
		}
	}()
	var signals <-chan os.Signal
	if r.job != nil {
		signals = r.job.signals
	}
	var stop <-chan struct{} // nil until there is a command to stop
	var kill <-chan time.Time
	for {
		select {
		case <-stop:
			stop, kill = nil, time.After(killDelay)
			send(command{Signal: syscall.SIGTERM, To: toAll})
			send(command{Signal: syscall.SIGCONT, To: toAll})
		case <-kill:
			send(command{Signal: syscall.SIGKILL, To: toAll})
		case sig := <-signals:
			send(r.job.relay(sig.(syscall.Signal)))
		case e := <-events:
			switch {
			case e.final():
				e.Exit.Stopped = kill != nil
				return e
			case e.Started:
				if stop = r.spec.Stop; r.spec.Started != nil {
					r.spec.Started(e.Status)
				}
			case e.Stopped != 0 && r.job != nil:
				r.job.stopped(e.Stopped, send)
			}
		}
	}
}
