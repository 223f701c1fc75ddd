// Package local is the back end that runs a sandbox in this machine's namespaces.
package local

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"

	"sbx/internal/backend"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/sandbox"
	"sbx/launcher"
)

// Backend implements backend.Backend. It hands the sandbox's own listeners to the
// gateway, so no relay stands between them.
type Backend struct {
	TempDir string // holds the /tmp and /var/tmp of each sandbox
}

// Run implements backend.Backend.
func (b Backend) Run(ctx context.Context, spec sandbox.Spec, streams backend.Streams) (launcher.Exit, error) {
	for _, point := range spec.MountPoints {
		if err := point.Make(); err != nil {
			return launcher.Exit{}, err
		}
	}
	temp, err := newTempDirs(b.TempDir)
	if err != nil {
		return launcher.Exit{}, fmt.Errorf("cannot make the sandbox's /tmp: %w", err)
	}
	defer temp.remove()
	for _, m := range spec.Mounts {
		if m.Kind == launcher.Private && spec.KeepsHome {
			defer usePrivate(ctx, m, spec.Mounts)()
		}
	}
	services, stopServices, err := serve(temp.dir, streams.Services)
	defer stopServices()
	if err != nil {
		return launcher.Exit{}, fmt.Errorf("cannot make the sandbox's socket to sbx: %w", err)
	}
	published, err := publish(spec)
	if err != nil {
		return launcher.Exit{}, fmt.Errorf("--publish: %w", err)
	}
	exit, err := launcher.Run(ctx, launcher.Spec{
		Args: spec.Args, Env: spec.Env, Dir: spec.Dir, Mounts: slices.Concat(temp.mounts, services, spec.Mounts),
		Network: spec.Network, HostPorts: spec.HostPorts, Publish: published,
		Nested: spec.Nested, Limits: spec.Limits, Timeout: spec.Timeout,
		Stdin: streams.Stdin, Stdout: streams.Stdout, Stderr: streams.Stderr, Proxy: streams.Gateway,
		ForwardSignals: streams.ForwardSignals, Stop: streams.Stop, Started: streams.Started,
		Terminal: streams.Terminal, Extend: streams.Extend, Execs: streams.Execs,
	})
	switch {
	case errors.Is(err, launcher.ErrNotFound):
		err = hint.With(err, "check the name and PATH; a program or interpreter elsewhere needs --read")
	case errors.Is(err, launcher.ErrNoOverlay):
		err = hint.With(err, "use --stage, which works on a copy")
	}
	return exit, err
}

// publish opens the host's ends of --publish.
func publish(spec sandbox.Spec) (opened []launcher.Publication, err error) {
	for _, want := range spec.Publish {
		listener, err := listen(want, spec.HostPorts)
		if err != nil {
			for _, publication := range opened {
				_ = publication.Listener.Close()
			}
			return nil, err
		}
		opened = append(opened, launcher.Publication{Listener: listener, Port: want.Inside})
	}
	return opened, nil
}

// listen listens on loopback only.
func listen(want config.Publication, hostPorts []uint16) (*net.TCPListener, error) {
	if slices.Contains(hostPorts, want.Host) {
		return nil, hint.With(fmt.Errorf("port %d is a --host-port too, and would lead back inside", want.Host), "publish on another port of the host")
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(want.Host)})
	if errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, syscall.EACCES) {
		err = hint.With(err, fmt.Sprintf("choose another port of the host, as in --publish %d:%d", 10000+want.Host%10000, want.Inside))
	}
	return listener, err
}
