// Package local is the back end that runs a sandbox in this machine's namespaces.
package local

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"syscall"

	"sbx/internal/backend"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/inside"
	"sbx/internal/sandbox"
	"sbx/launcher"
)

// Backend implements backend.Backend. It hands the sandbox's own listeners to the
// gateway, so no relay stands between them.
type Backend struct {
	TempDir string // holds the /tmp and /var/tmp of each sandbox

	// These are as in launcher.Spec, and are for the guest.
	Enclosure *launcher.Enclosure
	Self      []string
}

// Run implements backend.Backend.
func (b Backend) Run(ctx context.Context, spec sandbox.Spec, streams backend.Streams) (_ launcher.Exit, err error) {
	files := Files{Dir: filepath.Dir(inside.Socket), Release: func() {}}
	if b.Enclosure == nil {
		if files, err = PrepareFiles(ctx, b.TempDir, spec); err != nil {
			return launcher.Exit{}, err
		}
	}
	defer files.Release()
	services, stopServices, err := serve(files.Dir, streams.Services)
	defer stopServices()
	if err != nil {
		return launcher.Exit{}, fmt.Errorf("cannot make the sandbox's socket to sbx: %w", err)
	}
	published, err := Publish(spec)
	if err != nil {
		return launcher.Exit{}, err
	}
	exit, err := launcher.Run(ctx, launcher.Spec{
		Args: spec.Args, Env: spec.Env, Dir: spec.Dir, Mounts: slices.Concat(files.Mounts, services, spec.Mounts),
		Network: spec.Network, HostPorts: spec.HostPorts, Publish: published,
		Nested: spec.Nested, Limits: spec.Limits, Timeout: spec.Timeout,
		Stdin: streams.Stdin, Stdout: streams.Stdout, Stderr: streams.Stderr, Proxy: streams.Gateway,
		ForwardSignals: streams.ForwardSignals, Stop: streams.Stop, Started: streams.Started,
		Signals: streams.Signals, Terminal: streams.Terminal, Extend: streams.Extend, Execs: streams.Execs, Dials: streams.Dials,
		Standby: streams.Standby, Enclosure: b.Enclosure, Self: b.Self,
	})
	switch {
	case errors.Is(err, launcher.ErrNotFound):
		err = hint.With(err, "check the name and PATH; a program or interpreter elsewhere needs --read")
	case errors.Is(err, launcher.ErrNoOverlay):
		err = hint.With(err, "use --stage, which works on a copy")
	}
	return exit, err
}

// Files are what a sandbox has on this machine for as long as it runs.
type Files struct {
	Dir     string           // for anything more that the caller needs
	Mounts  []launcher.Mount // its /tmp and /var/tmp
	Release func()
}

// PrepareFiles makes them in tempDir, and readies the mount points and the private home of spec.
func PrepareFiles(ctx context.Context, tempDir string, spec sandbox.Spec) (Files, error) {
	for _, point := range spec.MountPoints {
		if err := point.Make(); err != nil {
			return Files{}, err
		}
	}
	temp, err := newTempDirs(tempDir)
	if err != nil {
		return Files{}, fmt.Errorf("cannot make the sandbox's /tmp: %w", err)
	}
	releaseHome := func() {}
	if i := slices.IndexFunc(spec.Mounts, func(m launcher.Mount) bool { return m.Kind == launcher.Private }); i >= 0 && spec.KeepsHome {
		releaseHome = usePrivate(ctx, spec.Mounts[i], spec.Mounts)
	}
	return Files{temp.dir, temp.mounts, func() {
		releaseHome()
		temp.remove()
	}}, nil
}

// Publish opens the host's ends of --publish.
func Publish(spec sandbox.Spec) (opened []launcher.Publication, err error) {
	for _, want := range spec.Publish {
		listener, err := listen(want, spec.HostPorts)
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
