package place

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/attach"
	"sbx/internal/backend/local"
	"sbx/internal/backend/remote"
	"sbx/internal/backend/wire"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/text/environ"
	"sbx/launcher"
)

// An engine is Podman or Docker.
type engine struct {
	program
	kind    config.PlaceKind
	image   string
	inspect func() (engineInfo, error)
	ended   sync.Map // the names of the containers that are known to be gone
}

type engineInfo struct {
	name  string
	local bool // it can mount this machine's files
	// rootless is for Docker, in whose containers root is then the user.
	rootless bool
}

func newEngine(p config.Place, program program) *engine {
	e := &engine{program: program, kind: p.Kind, image: p.Target}
	e.inspect = sync.OnceValues(e.ask)
	return e
}

// ask may take an engine for local that is not. The guest then finds other files than ours, and refuses.
func (e *engine) ask() (engineInfo, error) {
	if e.kind == config.Podman { // whose `info` takes as long as a start
		name := environ.Get(e.Environ, "CONTAINER_HOST") + environ.Get(e.Environ, "CONTAINER_CONNECTION")
		return engineInfo{name: name, local: runtime.GOOS == "linux" && name == ""}, nil
	}
	output, err := e.run(context.Background(), "info", "--format", "{{.Name}} {{.KernelVersion}} {{.SecurityOptions}}")
	if err != nil || strings.HasPrefix(string(output), " ") {
		return engineInfo{}, hint.With(cmp.Or(err, errors.New("docker's engine does not answer")), "check that `docker info` works")
	}
	var system unix.Utsname
	_ = unix.Uname(&system) // without it, the files are sent
	own := unix.ByteSliceToString(system.Nodename[:]) + " " + unix.ByteSliceToString(system.Release[:]) + " "
	name, _, _ := strings.Cut(string(output), " ")
	return engineInfo{name: name, local: strings.HasPrefix(string(output), own), rootless: strings.Contains(string(output), "name=rootless")}, nil
}

// runArgs are those of `run` for a container with no network and no privileges.
func (e *engine) runArgs(l remote.Launch, user string) []string {
	args := []string{
		"run", "--rm", "--name", l.Name, "--label", "sbx=1", "--user", user, "--workdir", "/", "--network", "none", "--cap-drop", "all",
		"--security-opt", "no-new-privileges", "--security-opt", "label=disable", "--log-driver", "none", "--no-healthcheck", "--init=false",
	}
	// The engine would pass the user's own proxies, with their passwords.
	if e.kind == config.Podman {
		args = append(args, "--http-proxy=false", "--systemd=false")
	} else {
		for _, name := range []string{"http_proxy", "https_proxy", "ftp_proxy", "all_proxy"} {
			args = append(args, "--env", name+"=", "--env", strings.ToUpper(name)+"=")
		}
	}
	limits := l.Spec.Limits
	if limits.Memory > 0 {
		args = append(args, fmt.Sprint("--memory=", limits.Memory), fmt.Sprint("--memory-swap=", limits.Memory))
	}
	if limits.Processes > 0 {
		args = append(args, fmt.Sprint("--pids-limit=", limits.Processes+launcher.EnclosureThreads))
	}
	if limits.CPUs > 0 {
		args = append(args, fmt.Sprint("--cpus=", limits.CPUs))
	}
	return args
}

func (e *engine) Start(ctx context.Context, l remote.Launch) (link *remote.Link, err error) {
	info, err := e.inspect()
	if err != nil {
		e.ended.Store(l.Name, true)
		return nil, err
	}
	if info.local {
		link, err = e.startMounted(ctx, l, info)
	} else {
		link, err = e.startHeld(ctx, l)
	}
	if err != nil && hint.Of(err) == "" {
		err = hint.With(err, fmt.Sprintf("check that `%s run --rm %s true` works; the image may need a `%[1]s pull` or a login", e.name, e.image))
	}
	return link, err
}

func (e *engine) startMounted(ctx context.Context, l remote.Launch, info engineInfo) (*remote.Link, error) {
	k, err := kitFor(runtime.GOARCH, e.history())
	if err != nil {
		return nil, err
	}
	files, err := local.PrepareFiles(ctx, filepath.Join(e.Paths.State, "tmp"), l.Spec)
	if err != nil {
		return nil, err
	}
	user := fmt.Sprint(os.Geteuid(), ":", os.Getegid())
	if info.rootless {
		user = "0:0"
	}
	args := e.runArgs(l, user)
	if e.kind == config.Podman && os.Geteuid() != 0 {
		args = append(args, "--userns", "keep-id")
	}
	mounts, placed, err := engineMounts(files, l.Spec, k)
	var c conn
	if command := k.command(wire.KitDir); err == nil {
		args = slices.Concat(args, mounts, []string{"--entrypoint", command[0], e.image}, command[1:], []string{wire.Command, wire.Near})
		c, err = e.startNear(ctx, filepath.Join(reservedIn(files), filepath.Base(wire.NearSocket)), args, l.Notice)
	}
	if err != nil {
		files.Release()
		return nil, err
	}
	cause := func() error {
		if err := c.cause(); l.Spec.Limits.Memory > 0 && err != nil && strings.Contains(err.Error(), "137") {
			return remote.ErrOutOfMemory
		}
		return c.cause()
	}
	return &remote.Link{Cause: cause, Enclosure: &launcher.Enclosure{Placed: placed}, ReadWriteCloser: closeWith(c, sync.OnceFunc(func() {
		defer files.Release()
		// Only the guest's own end is sure to leave no process.
		if c.cause() == nil || e.Remove(context.Background(), l.Name) == nil {
			e.ended.Store(l.Name, true)
		}
	}))}, nil
}

// startNear returns the connection that the guest makes to socket before it greets.
func (e *engine) startNear(ctx context.Context, socket string, args []string, notice func(string)) (conn, error) {
	listener, err := attach.Listen(socket)
	if err != nil {
		return conn{}, err
	}
	defer os.Remove(socket)
	defer listener.Close()
	c, err := e.start(args...)
	if err == nil {
		c, err = greet(ctx, c, notice, greeter.await)
	}
	if err != nil {
		return conn{}, err
	}
	_ = listener.SetDeadline(time.Now().Add(time.Second))
	stream, err := listener.Accept()
	if err != nil {
		return conn{}, errors.Join(err, c.Close())
	}
	cause := c.cause
	c.ReadWriteCloser, c.cause = stream, func() error {
		_ = stream.Close()
		return cause()
	}
	return c, nil
}

func (e *engine) startHeld(ctx context.Context, l remote.Launch) (*remote.Link, error) {
	volumes, err := volumesFor(l.Spec)
	if err != nil {
		return nil, err
	}
	args := append(e.runArgs(l, fmt.Sprint(cmp.Or(os.Geteuid(), containerUser), ":", cmp.Or(os.Getegid(), containerUser))), "--detach", "--entrypoint", "sh")
	for _, dir := range volumes {
		args = append(args, mountFlag("type=volume", "target="+dir))
	}
	if _, err := e.run(ctx, append(args, e.image, "-c", holdScript, "sh", wire.Hold)...); err != nil {
		return nil, err
	}
	l.Made()
	// A new volume is root's.
	if _, err := e.run(ctx, append([]string{"exec", "--user", "0", l.Name, "chmod", "777"}, volumes...)...); err != nil {
		return nil, hint.With(err, needsShell)
	}
	return e.Reopen(ctx, l.Name)
}

func (e *engine) Reopen(ctx context.Context, name string) (*remote.Link, error) {
	link, err := holder{
		start: joinInContainer, history: e.history(), advice: needsShell,
		shell: func(context.Context) (conn, error) {
			if e.kind == config.Podman { // which would take a lone Ctrl-P and Ctrl-Q in the stream for an order
				return e.start("exec", "--interactive", "--detach-keys=", name, "sh")
			}
			return e.start("exec", "--interactive", name, "sh")
		},
		check: func(ctx context.Context) error {
			if found, err := e.run(ctx, "ps", "--quiet", "--filter", "name="+name); err == nil && len(found) == 0 {
				return remote.Gone(errors.New("the container has ended"))
			}
			return nil
		},
	}.link(ctx, func(string) {})
	if err == nil {
		link.Enclosure = new(launcher.Enclosure)
	}
	return link, err
}

func (e *engine) Remove(ctx context.Context, name string) error {
	if _, ended := e.ended.LoadAndDelete(name); ended {
		return nil
	}
	args := []string{"rm", "--force", "--volumes", name}
	if e.kind == config.Podman {
		args = append(args, "--ignore", "--time=0")
	}
	_, err := e.run(ctx, args...)
	if text := strings.ToLower(fmt.Sprint(err)); strings.Contains(text, "no such container") || strings.Contains(text, "already in progress") {
		return nil
	}
	return err
}

func (*engine) Close() {}

func (e *engine) IsLocal() bool {
	info, err := e.inspect()
	return info.local || err != nil // then it starts nothing
}

func (e *engine) Where() string {
	info, _ := e.inspect() // then the next call fails
	return "the engine " + cmp.Or(info.name, "of this machine")
}
