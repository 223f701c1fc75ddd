// Package remote is the back end for --on. A [Place] only starts a guest and hands over one stream
// to it. All the rest is here, and is the same for every place. Start at [Backend.Run].
//
// The far side is as untrusted as the command. It gets no rule and no secret, its connections go to
// the same gateway as a local sandbox's, and whatever it says is bounded and checked.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"sbx/internal/backend"
	"sbx/internal/backend/local"
	"sbx/internal/backend/wire"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/sandbox"
	"sbx/launcher"
)

// A Place starts guests. It is safe for concurrent use.
type Place interface {
	// Start returns once a new guest has greeted. The guest outlasts ctx.
	Start(ctx context.Context, l Launch) (*Link, error)
	// Reopen returns a guest beside the files of an earlier one, or ErrGone.
	Reopen(ctx context.Context, name string) (*Link, error)
	// Remove ends and deletes whatever Start has made under that name, if anything.
	Remove(ctx context.Context, name string) error
	// Where names the cluster, engine or account that the user's settings lead to just now.
	Where() string
}

// A Launch is what a Place has to know of a sandbox.
type Launch struct {
	Name   string // fit for a container or a Job
	Spec   sandbox.Spec
	Notice func(string)
	Made   func() // to call once something may exist that outlasts sbx
	// Standby is for a place that lies in a sandbox on this machine.
	Standby *launcher.Standby
}

// A Link is the stream to a guest. Closing it ends a guest that keeps no work.
type Link struct {
	io.ReadWriteCloser
	// Cause returns what is known of why the stream has ended.
	Cause func() error
	// Kill, if set, ends a guest that keeps no work, so that Close need not wait for it.
	Kill func()

	// These are as in wire.Open.
	Sent, Isolating bool
	Enclosure       *launcher.Enclosure
	// Filter, if set, puts a policy in the place of removing the network, and proves it with probe.
	Filter func(ctx context.Context, probe func(wire.Probe) ([]string, error)) error
	// Program shows sbx at inside.Program, if files are sent.
	Program launcher.Mount
	// OwnLimits says that the place holds the limits, and that the guest cannot see them.
	OwnLimits   bool
	Approximate []launcher.Limit // those of them that no cgroup holds
}

// The errors of a Place that Run acts on.
var (
	ErrGone        = errors.New("it is gone") // the sandbox, with its files; see Gone
	ErrOutOfMemory = errors.New("it ran out of memory")
)

// Gone returns an error that reads as cause does, and is also ErrGone.
func Gone(cause error) error { return goneError{cause} }

type goneError struct{ error }

func (e goneError) Unwrap() []error { return []error{e.error, ErrGone} }

// Backend implements backend.Backend for one run.
type Backend struct {
	Place  Place
	Paths  config.Paths
	Job    Job // for the record
	Notice func(string)
}

// Run implements backend.Backend. If work stays on the far side, the error is an *UndeliveredError.
func (b Backend) Run(ctx context.Context, spec sandbox.Spec, streams backend.Streams) (exit launcher.Exit, err error) {
	published, err := local.Publish(spec)
	if err != nil {
		return exit, err
	}
	defer func() {
		for _, p := range published {
			_ = p.Listener.Close()
		}
	}()
	signals := catchSignals(streams.ForwardSignals)
	defer signal.Stop(signals)

	const attempts = 3
	for attempt := 1; ; attempt++ {
		r := &run{Backend: b, spec: spec, streams: streams, published: published, signals: signals}
		if exit, err = r.run(ctx); r.offered || !errors.Is(err, ErrGone) || attempt == attempts {
			return exit, err
		}
		b.Notice(fmt.Sprintf("trying again, since the command had not started: %v", err))
	}
}

// A run is one attempt.
type run struct {
	Backend
	spec      sandbox.Spec
	streams   backend.Streams
	published []launcher.Publication
	signals   <-chan os.Signal

	record  *Record
	session *session // nil until a guest has greeted
	mirror  *mirror  // nil unless files are sent
	made    bool     // as in Launch
	offered bool     // the gateway has been used, so there can be no other attempt
	started bool
	evicted bool // as in wire.Event
}

func (r *run) run(ctx context.Context) (exit launcher.Exit, err error) {
	if r.record, err = newRecord(r.Paths, r.Job, r.Place.Where()); err != nil {
		return exit, err
	}
	defer r.record.Close()

	starting, interruption := r.untilInterrupted(ctx)
	start, err := r.prepare(starting)
	if exit = interruption(); exit.Code != 0 {
		return exit, r.end(nil)
	} else if err != nil {
		return exit, r.end(cmp.Or(context.Cause(ctx), r.explain(err)))
	}

	exit, finishOutput, err := r.runCommand(ctx, start)
	if err != nil && !wire.IsFailure(err) {
		err = r.explain(err)
	} else if r.started && r.session.Sent {
		err = errors.Join(err, r.bringBack(ctx))
	}
	if finishOutput(&exit); r.evicted && err == nil {
		exit = launcher.Exit{}
		err = fmt.Errorf("the command was stopped, and its work so far has come back: %w", cmp.Or(r.session.Cause(), errors.New("the guest was told to end")))
	}
	if errors.Is(err, ErrOutOfMemory) && !r.session.Sent {
		exit, err = launcher.Exit{Code: 128 + int(syscall.SIGKILL), Signal: syscall.SIGKILL, Reached: []launcher.Limit{launcher.LimitMemory}}, nil
	}
	return exit, r.end(cmp.Or(context.Cause(ctx), err))
}

// prepare starts a guest, has it prove that it has no other way out, and gives it the files.
func (r *run) prepare(ctx context.Context) (start wire.Start, err error) {
	link, err := r.Place.Start(ctx, Launch{
		Name: r.record.Name, Spec: r.spec, Notice: r.Notice, Made: func() { r.made = true }, Standby: r.streams.Standby,
	})
	if err != nil {
		return start, err
	}
	if r.session, err = newSession(link); err != nil {
		return start, err
	}
	defer context.AfterFunc(ctx, r.session.close)()

	start = wire.Start{Spec: r.spec, Services: slices.Sorted(maps.Keys(r.streams.Services)), Signals: r.streams.ForwardSignals}
	if start.Spec.Publish = nil; link.OwnLimits {
		start.Spec.Limits = launcher.Limits{}
	}
	open, homes := r.session.opening(r.record.Name), homesAt(r.Paths, r.Job.Place)
	if e := r.spec.Elsewhere; e != nil {
		open.Program, open.Needs, open.Forget = e.Agent, e.Needs, homes.dead()
	}
	opened, err := call[wire.Opened](r.session, wire.OpOpen, open)
	if err != nil {
		return start, err
	}
	homes.forget(open.Forget)
	if link.Filter != nil {
		err = link.Filter(ctx, func(p wire.Probe) ([]string, error) { return call[[]string](r.session, wire.OpProbe, p) })
	}
	if err != nil || !link.Sent {
		start.Spec.Mounts = nil
		return start, err
	}
	return start, r.sendFiles(ctx, &start, opened, homes)
}

// explain adds to an error of the stream what the place knows of its cause.
func (r *run) explain(err error) error {
	if r.session == nil {
		return err
	}
	return r.session.explain(err)
}

// end lets go of the far side, unless that has work which has not come back.
func (r *run) end(err error) error {
	if r.session != nil {
		if r.session.Kill != nil {
			r.session.Kill()
		}
		r.session.close()
	}
	if r.record.Undelivered && !errors.Is(err, ErrGone) {
		return newUndeliveredError(r.record, err)
	}
	if r.started && r.record.Undelivered {
		err = fmt.Errorf("%w; what the command had changed there is lost", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if removeErr := r.Place.Remove(ctx, r.record.Name); removeErr != nil && (r.made || r.session != nil) {
		r.Notice(fmt.Sprintf("something may be left on %s, for `sbx clean`: %v", r.Job.Place, removeErr))
	} else {
		r.record.remove()
	}
	if err != nil && !errors.Is(err, launcher.ErrNotFound) {
		return fmt.Errorf("%s: %w", r.Job.Place, err)
	} else if err != nil && r.spec.Elsewhere != nil {
		return hint.With(err, "only the programs of "+r.Job.Place+" are there; a script of yours needs its path, and --read")
	}
	return err
}
