package place

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"sbx/internal/backend/remote"
	"sbx/internal/backend/wire"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/text/printable"
)

// A shell is a Linux machine whose shell some program gives us. The guest makes sbx's own sandbox there.
type shell struct {
	program
	advice string // for when it cannot be reached

	// The first connection is alone, so that it is the only one to ask for a password and to
	// send the kit. sshd drops connections when more than ten are logging in.
	first   chan struct{}
	reached atomic.Bool
	logins  chan struct{}
}

func newSSH(host string, ssh program) *shell {
	ssh.asks = true
	// Whatever the user's config says, nothing of this machine's is forwarded.
	ssh = ssh.with("-T", "-a", "-k", "-x", "-e", "none", "-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none", "-o", "Tunnel=no", "--", host, "sh")
	return shellOf(ssh, "check that `ssh "+host+" true` works; under cron, it must need no password")
}

func newShell(p config.Place, program program) (*shell, error) {
	for _, arg := range p.Command[1:] {
		if info, err := os.Stat(arg); err == nil && filepath.IsAbs(arg) && !info.IsDir() {
			if err := program.checkUntainted(arg); err != nil {
				return nil, fmt.Errorf("--on %s: %w", p.Name, err)
			}
		}
	}
	return shellOf(program.with(p.Command[1:]...), "check that `echo uname | "+printable.Command(p.Command)+"` prints Linux"), nil
}

func shellOf(p program, advice string) *shell {
	return &shell{program: p, advice: advice, first: make(chan struct{}, 1), logins: make(chan struct{}, 8)}
}

// inHome keeps each version of sbx in the state directory of the far side's user.
func inHome(k kit) string { return `"${XDG_STATE_HOME:-$HOME/.local/state}"/sbx-guest/kits/` + k.id }

func (s *shell) Start(ctx context.Context, l remote.Launch) (*remote.Link, error) {
	if err := checkSendable(l.Spec); err != nil {
		return nil, err
	}
	return s.connect(ctx, l.Notice)
}

func (s *shell) Reopen(ctx context.Context, _ string) (*remote.Link, error) {
	return s.connect(ctx, func(string) {})
}

func (s *shell) connect(ctx context.Context, notice func(string)) (*remote.Link, error) {
	leave, err := acquire(ctx, s.first)
	if err == nil && s.reached.Load() {
		leave()
		leave, err = acquire(ctx, s.logins)
	}
	if err != nil {
		return nil, err
	}
	defer leave()
	c, err := s.start()
	if err != nil {
		return nil, err
	}
	c, k, err := start{inHome, func(sbx string) string { return "exec " + sbx + " " + wire.Command }}.connect(ctx, c, s.history(), notice)
	if err != nil {
		return nil, hint.With(err, cmp.Or(hint.Of(err), s.advice))
	}
	s.reached.Store(true)
	return &remote.Link{ReadWriteCloser: c, Cause: c.cause, Sent: true, Program: k.program()}, nil
}

func acquire(ctx context.Context, slots chan struct{}) (release func(), err error) {
	select {
	case slots <- struct{}{}:
		return func() { <-slots }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Remove has nothing to do, since the guest ends with its stream.
func (*shell) Remove(context.Context, string) error { return nil }

func (*shell) Close() {}

func (*shell) IsLocal() bool { return false }

func (*shell) Where() string { return "" }
