package job

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"sbx/allowlists"
	"sbx/internal/agent"
	"sbx/internal/agent/transcript"
	"sbx/internal/audit"
	"sbx/internal/backend/place"
	"sbx/internal/config"
	"sbx/internal/gateway"
	"sbx/internal/notify"
	"sbx/internal/protect"
	"sbx/internal/ptyrelay"
	"sbx/internal/sandbox"
	"sbx/internal/snapshot"
	"sbx/internal/workspace/inplace"
	"sbx/launcher"
	"sbx/proxy"
)

// A run is a Job under way. Each step fills in its fields, and collect ends
// whatever has been begun.
type run struct {
	Job
	result    Result
	ownsGroup bool
	began     time.Time
	standby   *launcher.Standby // nil unless a sandbox is made on this machine

	// stopped ends at Job.Stop, and at `sbx stop`.
	stopped context.Context
	stop    context.CancelFunc

	// From resolveSettings.
	setup  *sandbox.Setup
	logErr error
	log    *audit.DB
	rules  *allowlists.Watcher // nil without a network
	ca     *proxy.CA           // likewise
	place  place.Place         // nil for this machine

	// From prepareWorkspace.
	guard       *protect.Guard
	mustCollect bool
	inPlace     *inplace.Project     // nil without a snapshot
	transcripts *transcript.Follower // nil if there are none to follow

	// From openGateway.
	recorder       *audit.Recorder
	stopBackground func(notify.Ending)
	stopRecording  func()
	endControl     func()
	execs          chan *net.UnixConn

	// From runSandbox.
	sandboxGone chan struct{}
	started     bool
	retries     *retries // nil without --retry
	terminal    atomic.Pointer[ptyrelay.Relay]
	lastPrinted atomic.Int64 // in Unix nanoseconds
}

func newRun(j Job) *run {
	r := &run{Job: j.withDefaults(), ownsGroup: j.Group == nil, began: time.Now(), endControl: func() {}, sandboxGone: make(chan struct{})}
	r.stopped, r.stop = context.WithCancel(context.Background())
	if r.activity == nil {
		r.activity = new(activity)
	}
	if notice, warn := r.Notice, r.Warn; r.Detached {
		r.Notice = func(text string) { notice(text); r.activity.output.Event("sbx", text) }
		r.Warn = func(err error) { warn(err); r.activity.output.Event("sbx", err.Error()) }
	}
	if r.ownsGroup {
		r.Group = newGroup(r.Job)
	}
	return r
}

func (j Job) withDefaults() Job {
	if j.Notice == nil {
		j.Notice = func(string) {}
	}
	if j.Warn == nil {
		j.Warn = func(err error) { j.Notice(err.Error()) }
	}
	if j.WhileSaving == nil {
		j.WhileSaving = func(ctx context.Context) (context.Context, func(int64, int64), func()) { return ctx, nil, func() {} }
	}
	if j.Recovered == nil {
		j.Recovered = func(snapshot.Record, inplace.Outcome) {}
	}
	for _, f := range []*func(audit.RunID){&j.Logged, &j.Running} {
		if *f == nil {
			*f = func(audit.RunID) {}
		}
	}
	return j
}

// close releases what is not shared with other jobs.
func (r *run) close() error {
	r.stop()
	r.standby.Close()
	r.endControl()
	if r.transcripts != nil {
		r.transcripts.Close()
	}
	if r.ownsGroup {
		return r.Group.Close()
	}
	return nil
}

// resolveSettings refuses a job that cannot work, before anything is made for it.
func (r *run) resolveSettings(ctx context.Context) (*sandbox.Setup, error) {
	if err := r.watchRules(); err != nil {
		return nil, err
	}
	if err := gateway.CheckPorts(r.Paths, r.Profile); err != nil {
		return nil, err
	}
	setup, err := r.resolveSandbox(ctx)
	if err != nil {
		return nil, err
	}
	if r.setup = setup; r.Profile.Place.Kind != "" {
		if err := r.resolvePlace(); err != nil {
			return nil, err
		}
	}
	if r.rules != nil {
		if r.ca, err = proxy.NewCA(); err != nil {
			return nil, err
		}
	}
	return setup, checkAPI(setup, r.Profile, r.currentRules())
}

// watchRules loads the lists and keeps them current. That is needed even when
// `sbx proxy` decides, to report a broken list and to explain denials.
func (r *run) watchRules() (err error) {
	for _, text := range r.Profile.Notices {
		r.Notice(text)
	}
	if r.Profile.Mode == config.Off {
		return nil
	}
	if r.rules, err = r.Group.watch(r.ruleSource()); err != nil {
		return err
	}
	for _, text := range r.rules.Current().Notices() {
		r.Notice(text)
	}
	return nil
}

// ruleSource adds a recognised agent's preset to the profile's lists.
func (j Job) ruleSource() allowlists.Source {
	if j.Profile.Mode == config.Off {
		return allowlists.Source{}
	}
	source := j.Profile.Source(j.Paths)
	if a, _, _ := agent.Choose(j.Command[0], j.Profile.Agent); a != nil && !j.NoPreset { // Resolve has the error
		source.Lists = append(slices.Clone(source.Lists), "@"+a.Name)
	}
	return source
}

// currentRules returns nil if there is no network.
func (r *run) currentRules() *allowlists.Set {
	if r.rules == nil {
		return nil
	}
	return r.rules.Current()
}

func (r *run) resolveSandbox(ctx context.Context) (_ *sandbox.Setup, err error) {
	request := r.request()
	request.Rules = r.currentRules()
	access, err := sandbox.NewAccess(request)
	if err == nil && access.Saved() {
		r.inPlace, err = inplace.Open(ctx, r.host(), access.Scope().Project)
	}
	if err != nil {
		return nil, err
	}
	if r.log, r.logErr = r.Group.openLog(); r.logErr != nil {
		return nil, r.logErr
	}
	// A killed run may have left a file that leads git, and so Resolve, astray.
	if err := protect.RecoverKilled(access.Scope(), r.Notice, r.reportKilled); err != nil {
		return nil, err
	}
	if r.Workspace == nil {
		if err := r.recoverInPlace(ctx, access.Scope().Project); err != nil {
			return nil, err
		}
	}
	return access.Resolve(ctx)
}

func (j Job) request() sandbox.Request {
	return sandbox.Request{
		Settings: j.Settings, Command: j.Command, Environ: j.Environ,
		Replaced: j.Workspace != nil, Origin: j.Origin, Withhold: j.Withhold,
		Terminal: j.Stdout != nil && term.IsTerminal(int(j.Stdout.Fd())), Notice: j.Notice,
	}
}

func (r *run) reportKilled(id string, changes []protect.Change) {
	for _, c := range changes {
		r.Notice(fmt.Sprintf("protected path %s since run %s, which was killed: %s", c.Kind, id, c.Path))
	}
	// The log may have been replaced since, and the notice has been given.
	_ = r.recordChanges(audit.RunID(id), changes)
}

func (r *run) server() (*proxy.Server, error) {
	if r.Server != nil {
		return r.Server, nil
	}
	return r.Group.server()
}
