package place

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"sbx/internal/backend/remote"
	"sbx/internal/backend/wire"
	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/sandbox"
	"sbx/internal/taint"
	"sbx/launcher"
)

// In a container that this machine cannot mount files in, the guest has to outlast its stream. The
// container's own program waits for the kit and becomes that guest, and each `exec` only joins it.

// startFile is the one of a kit that starts its guest, in the mode $1.
const startFile = "start"

// holdScript gives up after a minute, or after ten if the kit is on its way. A container that is
// restarted runs nothing that the command could have written, and waits a day for a new kit.
const holdScript = `trap 'exit 0' TERM; k=` + wire.KitDir + `; n=0; pause=0.25; most=220
if [ $1 = ` + wire.Hold + ` ] && { [ -e $k ] || [ -L $k ]; }; then command -p mv $k $k.old || exit 0; pause=1; most=86400; fi
until [ -e $k/` + startFile + ` ]; do
n=$((n+1)); [ $n -lt $most ] || { [ $n -lt 2400 ] && [ "$(echo $k.new*)" != "$k.new*" ]; } || exit 0; command -p sleep $pause; done
. $k/` + startFile

var joinInContainer = start{
	dir: func(kit) string { return wire.KitDir },
	run: func(sbx string) string { return "exec " + sbx + " " + wire.Command + " " + wire.Join },
}

// containerUser is who runs in a container on another machine, if not the user.
const containerUser = 1000

const needsShell = "the image needs sh, uname, mkdir, head, chmod, mv and sleep, as BusyBox has them"

// rejoinTimeout is less than the silence after which a session ends.
const rejoinTimeout = 25 * time.Second

// A holder is a guest that holds its session.
type holder struct {
	start   start
	history taint.History
	shell   func(ctx context.Context) (conn, error)
	// check returns what has become of the guest, such as remote.ErrGone, or nil if it may be there.
	check func(ctx context.Context) error
	// advice is for a guest that cannot be started.
	advice string
}

// link joins the guest, and does so again whenever the connection breaks.
func (h holder) link(ctx context.Context, notice func(string)) (*remote.Link, error) {
	token := rand.Text()[:wire.TokenSize]
	c, k, err := h.join(ctx, token, notice)
	if err != nil {
		if c, k, err = h.rejoin(ctx, token, 5*time.Second, err); err != nil {
			return nil, hint.With(err, cmp.Or(hint.Of(err), h.advice))
		}
	}
	stream := wire.NewResumable()
	life, end := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer stream.Close()
		for err == nil {
			hasty := closeWith(c, func() { c.kill(); _ = c.Close() })
			stop := context.AfterFunc(life, func() { _ = hasty.Close() })
			err = stream.Carry(hasty)
			if stop(); stream.Closed() && life.Err() != nil || errors.Is(err, wire.ErrProtocol) {
				return
			}
			c, _, err = h.rejoin(life, token, rejoinTimeout, err)
		}
	}()
	closeAll := func() {
		end()
		_ = stream.Close()
		<-done
	}
	cause := func() error {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		if closeAll(); errors.Is(err, remote.ErrGone) {
			return err
		}
		return cmp.Or(h.check(ctx), err)
	}
	return &remote.Link{ReadWriteCloser: closeWith(stream, closeAll), Cause: cause, Sent: true, Program: k.program()}, nil
}

func (h holder) join(ctx context.Context, token string, notice func(string)) (c conn, k kit, err error) {
	if c, err = h.shell(ctx); err == nil {
		c, k, err = h.start.connect(ctx, c, h.history, notice)
	}
	if err == nil {
		_, _ = io.WriteString(c, token) // or the carrying fails
	}
	return c, k, err
}

func (h holder) rejoin(ctx context.Context, token string, within time.Duration, err error) (c conn, k kit, _ error) {
	for deadline, pause := time.Now().Add(within), 50*time.Millisecond; time.Now().Before(deadline); pause = min(2*pause, 2*time.Second) {
		if gone := h.check(ctx); gone != nil {
			return c, k, gone
		}
		if sleep(ctx, pause) != nil {
			break
		}
		if c, k, err = h.join(ctx, token, func(string) {}); err == nil || hint.Of(err) != "" {
			break
		}
	}
	return c, k, err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// volumesFor returns the directories that a container needs writable, to take the files of spec.
func volumesFor(spec sandbox.Spec) ([]string, error) {
	if err := checkSendable(spec); err != nil {
		return nil, err
	}
	placed, err := launcher.Place(spec.Mounts)
	dirs := []string{launcher.ReservedDir, "/tmp", "/var/tmp"}
	for _, p := range placed {
		if p.Kind == launcher.Device {
			return nil, hint.With(errors.New("--device cannot be had in a container on another machine"), "leave it out")
		} else if p.Kind == launcher.Link || p.Kind == launcher.Content && launcher.InSystem(p.Path) || fstree.WithinAny(p.Path, dirs) {
			continue
		}
		dir := p.Path
		if info, err := os.Lstat(p.Source); p.Kind == launcher.Content || err == nil && !info.IsDir() {
			if dir = filepath.Dir(dir); dir == "/" || launcher.InSystem(dir) {
				return nil, hint.With(fmt.Errorf("the file %s cannot be put beside the image's own", p.Path), "copy it to a folder of yours, and name that")
			}
		}
		dirs = append(slices.DeleteFunc(dirs, func(old string) bool { return fstree.Within(old, dir) }), dir)
	}
	return dirs, err
}
