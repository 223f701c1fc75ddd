package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"sbx/allowlists"
	"sbx/internal/ask"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/config/parentproxy"
	"sbx/internal/text/units"
	"sbx/proxy"
)

// Options describe a Service.
type Options struct {
	Paths    config.Paths
	Settings *config.Config
	Socket   string
	Getenv   func(string) string

	// Profile has the rules for TCP clients, and Command labels their run.
	Profile config.Profile
	Command []string

	// Notice and Warn report things that do not stop the service. They may be
	// called from many goroutines.
	Notice func(string)
	Warn   func(error)
}

// A Service is one proxy for many runs, and for clients on TCP.
type Service struct {
	options Options
	server  *proxy.Server
	log     *audit.DB
	socket  *socket

	// These are for TCP clients, and unset if there is no listener for them.
	listeners []*listener
	session   proxy.Session
	rules     *allowlists.Watcher
	run       *audit.Recorder

	drain     chan struct{}
	drainOnce sync.Once
}

// Listen checks the settings and opens the listeners. The caller must call Serve.
func Listen(ctx context.Context, options Options) (*Service, error) {
	s := &Service{options: options, drain: make(chan struct{})}
	if err := s.listen(ctx); err != nil {
		s.startDrain()
		for _, l := range s.listeners {
			l.Close()
		}
		return nil, errors.Join(err, s.release(1))
	}
	return s, nil
}

func (s *Service) listen(ctx context.Context) error {
	o := s.options
	parents, err := parentproxy.Find(o.Settings.Parent, o.Getenv)
	if err != nil {
		return err
	}
	authorize, err := authorizer(o.Settings.Proxy, o.Getenv)
	if err != nil {
		return err
	}
	if s.socket, err = openSocket(o.Socket); err != nil {
		return fmt.Errorf("cannot listen on %s: %w", o.Socket, err)
	}
	for _, addr := range o.Settings.Proxy.Listen {
		l, err := listenTCP(addr, o.Settings.Proxy.Clients, o.Warn)
		if err != nil {
			return err
		}
		s.listeners = append(s.listeners, l)
	}
	s.server = newServer(parents, o.Getenv)
	s.server.Self = endpoints(s.Addresses()).contain
	if err := checkNoLoop(ctx, parents, s.Addresses()); err != nil {
		return err
	}
	if s.log, err = audit.Open(o.Paths.Log()); err != nil {
		return err
	}
	s.log.Warn = o.Warn
	if len(s.listeners) == 0 {
		return nil
	}
	err = s.startOwnRun()
	s.session.Authorize, s.session.Drain, s.session.Warn = authorize, s.drain, o.Warn
	return err
}

// startOwnRun gives TCP clients their rules, and a run to be logged under.
func (s *Service) startOwnRun() (err error) {
	profile := s.options.Profile
	var rules *allowlists.Set
	if profile.Mode != config.Off {
		if s.rules, err = allowlists.Watch(profile.Source(s.options.Paths), s.options.Warn); err != nil {
			return err
		}
		rules = s.rules.Current()
	}
	for _, notices := range [][]string{profile.Notices, rules.Notices()} {
		for _, text := range notices {
			s.options.Notice(text)
		}
	}
	if rules.HasRequestRules() {
		s.options.Notice("the lists have rules with methods or paths, which need interception; " +
			"TCP clients are refused tunnels to those hosts, so use `sbx run --proxy` for them")
	}
	s.run, err = s.log.StartRun(audit.Run{
		Name: "proxy", Profile: profile.ID, Mode: string(profile.Mode), Command: s.options.Command, Lists: rules.Lists(),
	})
	if err == nil {
		s.session = NewSession(s.options.Paths, s.log, s.run, s.rules.Current, Client{Mode: profile.Mode, AskTimeout: profile.AskTimeout})
	}
	return err
}

// Socket returns the absolute path at which runs connect.
func (s *Service) Socket() string { return s.socket.path }

// Addresses returns where TCP clients connect, with the ports that were picked.
func (s *Service) Addresses() (addresses []netip.AddrPort) {
	for _, l := range s.listeners {
		addresses = append(addresses, l.addr)
	}
	return addresses
}

// Run returns the run under which TCP clients are logged, or "".
func (s *Service) Run() audit.RunID {
	if s.run == nil {
		return ""
	}
	return s.run.ID()
}

// serve works until the connections that were open at startDrain have ended, or ctx
// does, which closes them. By then every row is committed and nothing is open.
func (s *Service) serve(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, s.startDrain)
	stopPruning := s.log.StartPruning(audit.Retention(s.options.Settings.Log), s.options.Warn)
	stopQuestions := func() {}
	if s.session.Ask != nil {
		stopQuestions = ask.Announce(s.log, s.run.ID(), s.options.Notice, nil)
	}
	for _, l := range s.listeners {
		group.Go(func() error { return s.server.Serve(ctx, l, s.session) })
	}
	group.Go(func() error {
		s.acceptRuns(ctx)
		return nil
	})
	err := group.Wait()
	stopQuestions()
	stopPruning()
	s.startDrain() // waits for a call that is under way
	if err != nil {
		return errors.Join(err, s.release(1))
	}
	return s.release(0)
}

// Serve works until it is stopped, and has then committed every row. The first
// value from stops drains the service. A second, or the end of the time that the
// settings give, makes it call beforeClose and close the connections that are left.
func (s *Service) Serve(ctx context.Context, stops <-chan struct{}, beforeClose func()) error {
	ctx, closeAll := context.WithCancel(ctx)
	defer closeAll()
	served := make(chan error, 1)
	go func() { served <- s.serve(ctx) }()
	select {
	case err := <-served:
		return err
	case <-stops:
	}
	s.startDrain()
	limit := s.options.Settings.Proxy.Drain
	s.options.Notice(fmt.Sprintf("stopping; open connections have %s to finish, or until a second signal", units.Duration(limit)))
	select {
	case err := <-served:
		return err
	case <-stops:
	case <-time.After(limit):
	}
	beforeClose()
	closeAll()
	return <-served
}

// startDrain removes the socket and stops taking runs, connections and requests.
func (s *Service) startDrain() {
	s.drainOnce.Do(func() {
		close(s.drain)
		if s.socket == nil {
			return
		}
		if err := s.socket.Close(); err != nil {
			s.options.Warn(err)
		}
	})
}

func (s *Service) draining() bool {
	select {
	case <-s.drain:
		return true
	default:
		return false
	}
}

func (s *Service) release(exit int) (err error) {
	if s.rules != nil {
		s.rules.Close()
	}
	if s.run != nil {
		err = s.run.End(audit.Ending{Exit: exit})
	}
	if s.log != nil {
		err = errors.Join(err, s.log.Close())
	}
	return err
}
