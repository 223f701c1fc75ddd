package place

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"sbx/internal/attach"
	"sbx/internal/backend"
	"sbx/internal/backend/local"
	"sbx/internal/backend/remote"
	"sbx/internal/backend/wire"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/inside"
	"sbx/internal/sandbox"
	"sbx/launcher"
)

// gVisor runs runsc as the command of a local sandbox, whose files it shows. So the view is the
// usual one, and whatever broke out of gVisor would still be in that sandbox.
type gVisor struct{ runsc program }

const (
	bundleDir = launcher.ReservedDir + "/gvisor"
	runscRoot = bundleDir + "/state"
)

func (g gVisor) Start(ctx context.Context, l remote.Launch) (*remote.Link, error) {
	if os.Geteuid() == 0 {
		return nil, hint.With(errors.New("rootless runsc does not start for root"), "run sbx as an ordinary user")
	}
	spec, err := g.outerSpec(l)
	if err != nil {
		return nil, err
	}
	var outer atomic.Pointer[launcher.Status]
	outer.Store(new(launcher.Status))
	said := new(tail)
	life, kill := context.WithCancel(context.Background())
	c, err := pipeTo("runsc", said, kill, func(stdin, stdout *os.File) (func() error, error) {
		widen(stdin)
		fromStderr, stderr, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		var running errgroup.Group
		running.Go(func() error {
			defer fromStderr.Close()
			_, _ = io.Copy(said, fromStderr)
			return nil
		})
		running.Go(func() error {
			defer attach.CloseAll([]*os.File{stdin, stdout, stderr})
			exit, err := local.Backend{TempDir: filepath.Join(g.runsc.Paths.State, "tmp")}.Run(life, spec, backend.Streams{
				Stdin: stdin, Stdout: stdout, Stderr: stderr, Standby: l.Standby,
				Started: func(s launcher.Status) { outer.Store(&s) },
			})
			if slices.Contains(exit.Reached, launcher.LimitMemory) {
				return remote.ErrOutOfMemory
			} else if err == nil && exit.Code != 0 {
				return errExited
			}
			return err
		})
		return running.Wait, nil
	})
	if err == nil {
		c, err = greet(ctx, c, l.Notice, greeter.await)
	}
	approximate := outer.Load().Approximate
	if slices.Contains(approximate, launcher.LimitMemory) { // that way of measuring cannot see into gVisor
		if err == nil {
			_ = c.Close()
		}
		return nil, hint.With(errors.New("--memory needs a delegated cgroup"), "leave it out, or start sbx with `systemd-run --user --scope -p Delegate=yes sbx run ...`")
	} else if err != nil {
		return nil, hint.With(err, cmp.Or(hint.Of(err), "check that `runsc --rootless --network=none do true` works"))
	}
	return &remote.Link{
		ReadWriteCloser: c, Cause: c.cause, Kill: kill, Enclosure: &launcher.Enclosure{CallerIsInit: true, NoTerminalSignals: true},
		OwnLimits: true, Approximate: approximate,
	}, nil
}

// outerSpec returns the local sandbox, which has no network at all.
func (g gVisor) outerSpec(l remote.Launch) (sandbox.Spec, error) {
	self, err := os.Executable()
	if err = cmp.Or(err, checkPlainFiles(l.Spec)); err != nil {
		return sandbox.Spec{}, err
	}
	mounts := append(slices.Clone(l.Spec.Mounts),
		launcher.Mount{Kind: launcher.ReadOnly, Path: inside.Program, Source: self},
		launcher.Mount{Kind: launcher.Scratch, Path: filepath.Dir(inside.Socket)})
	bundleFile, err := json.Marshal(bundle)
	return sandbox.Spec{
		Args: append(asRoot(),
			bundleDir+"/runsc", "--rootless", "--network=none", "--ignore-cgroups", "--root", runscRoot,
			"--overlay2=none",      // or it would keep the command's changes to itself
			"--file-access=shared", // so that it sees the host's changes, and the covers that are put back
			"run", "--bundle", bundleDir, l.Name,
		),
		Mounts: append(mounts,
			launcher.Mount{Kind: launcher.ReadOnly, Path: bundleDir + "/runsc", Source: config.RealPath(g.runsc.path)},
			launcher.Mount{Kind: launcher.Content, Path: bundleDir + "/config.json", Data: bundleFile},
			launcher.Mount{Kind: launcher.Scratch, Path: runscRoot}),
		MountPoints: l.Spec.MountPoints, KeepsHome: l.Spec.KeepsHome, Nested: true, Limits: l.Spec.Limits,
	}, err
}

// asRoot returns the words that start a program as root of a new user namespace, or none. Rootless runsc
// would start itself again for that, which takes twenty times as long.
func asRoot() []string {
	const unshare = "/usr/bin/unshare"
	if _, err := exec.LookPath(unshare); err != nil {
		return nil
	}
	return []string{unshare, "--map-root-user", "--mount", "--propagation=unchanged"}
}

type object = map[string]any

// bundle is the config of an OCI bundle whose root is the outer sandbox's. Without
// a mount of its own, /tmp would be in memory.
var bundle = object{
	"ociVersion": "1.0.0", "root": object{"path": "/"},
	"mounts": []object{
		{"type": "proc", "source": "proc", "destination": "/proc"},
		{"type": "tmpfs", "source": "tmpfs", "destination": "/dev/shm"},
		{"type": "bind", "source": "/tmp", "destination": "/tmp", "options": []string{"rbind", "rslave"}},
	},
	"process": object{
		"args": []string{inside.Program, wire.Command}, "cwd": "/", "user": object{"uid": 0, "gid": 0}, "noNewPrivileges": true,
		"env": []string{fmt.Sprintf("SBX_GUEST_UID_MAP=%d 0 1", os.Geteuid()), fmt.Sprintf("SBX_GUEST_GID_MAP=%d 0 1", os.Getegid())}, // see package guest
	},
	"linux": object{"rootfsPropagation": "rslave", "namespaces": []object{{"type": "pid"}, {"type": "mount"}, {"type": "network"}}},
}

// Reopen is never needed, since the files are the host's.
func (gVisor) Reopen(context.Context, string) (*remote.Link, error) { return nil, remote.ErrGone }

// Remove has nothing to do, since a local sandbox ends with sbx.
func (gVisor) Remove(context.Context, string) error { return nil }

func (gVisor) Close() {}

func (gVisor) IsLocal() bool { return true }

func (gVisor) Where() string { return "" }
