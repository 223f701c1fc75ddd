package run

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/gateway"
	"sbx/internal/hint"
	"sbx/internal/serveaddr"
	"sbx/launcher"
	"sbx/proxy"
)

// loadRules starts watching the lists. With a shared proxy, which has a watcher
// of its own, this one still serves the first check, reload errors and advice.
func (r *runner) loadRules() (err error) {
	for _, text := range r.Profile.Notices {
		r.Notice(text)
	}
	if r.Profile.Mode == config.Off {
		return nil
	}
	r.source = r.Profile.Source(r.Paths)
	if r.agent != nil && !r.NoPreset {
		r.source.Lists = append(slices.Clone(r.source.Lists), "@"+r.agent.Name)
	}
	if r.Group != nil {
		r.rules, err = r.Group.watch(r.source)
	} else {
		r.rules, err = allowlists.Watch(r.source, r.Warn)
	}
	if err != nil {
		return err
	}
	for _, text := range r.rules.Current().Notices() {
		r.Notice(text)
	}
	return nil
}

// currentRules returns nil if there is no network.
func (r *runner) currentRules() *allowlists.Set {
	if r.rules == nil {
		return nil
	}
	return r.rules.Current()
}

// connect returns the run's link to a proxy, or nil if it needs none.
func (r *runner) connect(ctx context.Context, recorder *audit.Recorder) (*gateway.Link, error) {
	client := gateway.Client{
		Run: recorder.ID(), Log: r.Paths.Log(), Source: r.source,
		Mode: r.Profile.Mode, AskTimeout: r.Profile.AskTimeout, HostPorts: r.Profile.HostPorts,
		Authority: r.authority, Secrets: r.keeper.secrets,
	}
	switch {
	case r.rules == nil && len(client.HostPorts) == 0:
		return nil, nil
	case r.view.proxy != "":
		events := gateway.Events{Notice: r.Notice, Warn: r.Warn}
		if r.rules != nil {
			events.Ready = r.rules.Err
		}
		return gateway.Connect(ctx, r.view.proxy, client, events)
	}
	server, err := r.server()
	if err != nil {
		return nil, err
	}
	session := gateway.NewSession(r.Paths, r.log, recorder, r.currentRules, client)
	session.Warn = r.Warn
	if r.Denied != nil {
		session.Log = denialTap{session.Log, recorder, r.Denied}
	}
	return gateway.Embed(ctx, server, session)
}

func (r *runner) server() (*proxy.Server, error) {
	switch {
	case r.Server != nil:
		return r.Server, nil
	case r.Group != nil:
		return r.Group.server()
	}
	return gateway.NewServer(r.Settings, r.env.getenv)
}

// A denialTap tells of the refusals that pass through it to the log.
type denialTap struct {
	log      proxy.Recorder
	recorder *audit.Recorder
	denied   func(allowlists.Target, allowlists.Reason)
}

func (d denialTap) Begin(request proxy.Request) (func(proxy.Outcome), error) {
	finish, err := d.log.Begin(request)
	if err != nil {
		return nil, err
	}
	return func(outcome proxy.Outcome) {
		if finish(outcome); !outcome.Decision.Allowed() {
			d.denied(request.Target, outcome.Decision.Reason)
		}
	}, nil
}

// Flush is what the link calls once the sandbox is gone.
func (d denialTap) Flush() error { return d.recorder.Flush() }

// checkPorts keeps --host-port and --publish away from `sbx serve`.
func (r *runner) checkPorts() error {
	wall := serveaddr.NewWall(r.Paths)
	for _, port := range r.Profile.HostPorts {
		if err := wall.CheckHostPort(port); err != nil {
			return fmt.Errorf("--host-port: %w", err)
		}
	}
	for _, want := range r.Profile.Publish {
		if err := wall.CheckPublish(want.Host); err != nil {
			return fmt.Errorf("--publish: %w", err)
		}
	}
	return nil
}

// listenToPublish opens the host's ends of --publish, on loopback only.
func listenToPublish(p config.Profile) (opened []launcher.Publication, err error) {
	for _, want := range p.Publish {
		var listener *net.TCPListener
		if slices.Contains(p.HostPorts, want.Host) {
			err = hint.With(fmt.Errorf("port %d is a --host-port too, and would lead back inside", want.Host), "publish on another port of the host")
		} else {
			listener, err = net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(want.Host)})
		}
		if errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, syscall.EACCES) {
			err = hint.With(err, fmt.Sprintf("choose another port of the host, as in --publish %d:%d", 10000+want.Host%10000, want.Inside))
		}
		if err != nil {
			for _, publication := range opened {
				_ = publication.Listener.Close()
			}
			return nil, fmt.Errorf("--publish: %w", err)
		}
		opened = append(opened, launcher.Publication{Listener: listener, Port: want.Inside})
	}
	return opened, nil
}
