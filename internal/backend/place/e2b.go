package place

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"time"

	"sbx/internal/backend/e2b"
	"sbx/internal/backend/remote"
	"sbx/internal/backend/wire"
	"sbx/internal/config"
	"sbx/internal/config/parentproxy"
	"sbx/internal/hint"
	"sbx/internal/taint"
	"sbx/internal/text/environ"
)

// hosted is E2B. Each run has a virtual machine, in which the guest makes sbx's own sandbox.
type hosted struct {
	*e2b.Client
	template  string
	transport *http.Transport
	history   taint.History
}

func newE2B(p config.Place, h Host) (_ *hosted, err error) {
	getenv := func(name string) string { return environ.Get(h.Environ, name) }
	parents, err := parentproxy.Find(h.Config.Parent, getenv)
	if err != nil {
		return nil, err
	}
	place := &hosted{template: p.Target, history: h.history(), transport: &http.Transport{
		Proxy:             func(r *http.Request) (*url.URL, error) { return parents.For(r.URL) },
		ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 100, IdleConnTimeout: time.Minute,
	}}
	if place.Client, err = e2b.NewClient(getenv, place.transport); err != nil {
		return nil, fmt.Errorf("--on %s: %w", p.Name, err)
	}
	return place, nil
}

func (h *hosted) Start(ctx context.Context, l remote.Launch) (*remote.Link, error) {
	if err := checkSendable(l.Spec); err != nil {
		return nil, err
	}
	s, err := h.Create(ctx, h.template, l.Name, func(why error) { l.Notice("waiting for room in your plan: " + why.Error()) })
	if e2b.MayHaveWorked(err) {
		l.Made()
	}
	if e2b.IsNotFound(err) {
		return nil, hint.With(err, "`e2b template list` has yours, and `base` is E2B's own")
	} else if err != nil {
		return nil, hint.With(err, cmp.Or(hint.Of(err), "check this machine's way to E2B, and try again"))
	}
	return h.join(ctx, s, l.Notice)
}

func (h *hosted) Reopen(ctx context.Context, name string) (*remote.Link, error) {
	ids, err := h.Find(ctx, name)
	if err != nil {
		return nil, err
	} else if len(ids) == 0 {
		return nil, remote.ErrGone
	}
	s, err := h.Connect(ctx, ids[0])
	if err != nil {
		return nil, err
	}
	return h.join(ctx, s, func(string) {})
}

// joinOnMachine first starts the guest that holds, which ends at once if there is one.
var joinOnMachine = start{inHome, func(sbx string) string {
	guest := sbx + " " + wire.Command + " "
	return "(" + guest + wire.Hold + " </dev/null >/dev/null 2>&1 &); exec " + guest + wire.Join
}}

// join keeps s running until the link is closed.
func (h *hosted) join(ctx context.Context, s e2b.Sandbox, notice func(string)) (*remote.Link, error) {
	life, end := context.WithCancel(context.Background())
	go func() {
		for sleep(life, e2b.Life/4) == nil {
			_ = h.Extend(life, s.ID) // if it is paused, the next join resumes it
		}
	}()
	link, err := holder{
		start: joinOnMachine, history: h.history, advice: "the template needs a shell with the usual tools, and what `sbx doctor --on` asks for",
		shell: func(context.Context) (conn, error) { return h.shell(s) },
		check: func(ctx context.Context) error {
			resumed, err := h.Connect(ctx, s.ID)
			if e2b.IsNotFound(err) {
				return remote.Gone(errors.New("E2B has ended the sandbox"))
			} else if err == nil {
				s.Token = resumed.Token
			}
			return nil
		},
	}.link(ctx, notice)
	if err != nil {
		end()
		return nil, err
	}
	stream := link.ReadWriteCloser
	link.ReadWriteCloser = closeWith(stream, func() { end(); _ = stream.Close() })
	return link, nil
}

func (h *hosted) shell(s e2b.Sandbox) (conn, error) {
	ctx, kill := context.WithCancel(context.Background())
	said := new(tail)
	return pipeTo("sh", said, kill, func(stdin, stdout *os.File) (func() error, error) {
		result := make(chan error, 1)
		go func() {
			defer stdin.Close()
			defer stdout.Close()
			if err := h.Shell(ctx, s, stdin, stdout, said); errors.Is(err, e2b.ErrExited) {
				result <- errExited
			} else {
				result <- err
			}
		}()
		return func() error { return <-result }, nil
	})
}

// Remove goes by the name, since a request that has timed out may have made a sandbox too.
func (h *hosted) Remove(ctx context.Context, name string) error {
	ids, err := h.Find(ctx, name)
	for _, id := range ids {
		err = errors.Join(err, h.Kill(ctx, id))
	}
	return err
}

func (*hosted) IsLocal() bool { return false }

func (h *hosted) Close() { h.transport.CloseIdleConnections() }
