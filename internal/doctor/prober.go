package doctor

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/attach"
	"sbx/launcher"
	"sbx/proxy"
)

// A prober starts real sandboxes that run the probe.
type prober struct {
	host
	scratch string
	args    []string
	launch  func(context.Context, launcher.Spec) (launcher.Exit, error)
}

// launchHere runs this program in a sandbox of this machine.
func (h host) launchHere(ctx context.Context, spec launcher.Spec) (launcher.Exit, error) {
	spec.Args = append([]string{probePath}, spec.Args...)
	spec.Env = []string{"GORACE=atexit_sleep_ms=0"} // or a build with the race detector waits a second
	spec.Mounts = []launcher.Mount{{Kind: launcher.ReadOnly, Path: probePath, Source: h.self}}
	exit, err := launcher.Run(ctx, spec)
	if _, setup := errors.AsType[*launcher.SetupError](err); setup {
		return exit, h.explain(err)
	} else if err != nil {
		return exit, fmt.Errorf("%w: %w", errProbe, err)
	}
	return exit, nil
}

// errProbe is a fault of the prober, which says nothing about `sbx run`.
var errProbe = errors.New("the probe did not run")

// run has the probe try layers in a sandbox that starts from spec.
func (p prober) run(ctx context.Context, spec launcher.Spec, layers ...layer) (status launcher.Status, found probeResults, err error) {
	files, err := p.streams(probeRequest{layers, namespaces(), p.scratch})
	for _, f := range files {
		defer f.Close()
	}
	if err != nil {
		return status, nil, fmt.Errorf("%w: %w", errProbe, err)
	}
	spec.Args = p.args
	spec.Stdin, spec.Stdout, spec.Stderr = files[0], files[1], files[1]
	spec.Timeout = time.Minute
	spec.Started = func(s launcher.Status) { status = s }

	exit, err := p.launch(ctx, spec)
	if err != nil {
		return status, nil, err
	}
	if output, _ := os.ReadFile(files[1].Name()); exit.Code != 0 || json.Unmarshal(output, &found) != nil {
		return status, nil, fmt.Errorf("%w: exit code %d: %.200s", errProbe, exit.Code, strings.TrimSpace(string(output)))
	}
	return status, found, nil
}

// streams returns the probe's input and output.
func (p prober) streams(request probeRequest) ([]*os.File, error) {
	in, out := filepath.Join(p.scratch, "request"), filepath.Join(p.scratch, "results")
	text, err := json.Marshal(request)
	if err := errors.Join(err, os.WriteFile(in, text, 0o600)); err != nil {
		return nil, err
	}
	stdin, inErr := os.Open(in)
	stdout, outErr := os.Create(out)
	return []*os.File{stdin, stdout}, errors.Join(inErr, outErr)
}

// startProxy starts a real proxy that allows probeHost, which an origin in
// this process serves. It logs nothing.
func startProxy(ctx context.Context) (conn *net.UnixConn, stop func(), err error) {
	rule, _, err := allowlists.ParseRule(probeHost, false, allowlists.Origin{List: "doctor"})
	if err != nil {
		return nil, nil, err
	}
	inner, outer, err := attach.Pair()
	if err != nil {
		return nil, nil, err
	}
	rules := allowlists.NewSet([]allowlists.Rule{rule})
	server := proxy.Server{
		Resolve: func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("203.0.113.1")}, nil
		},
		Dial: dialOrigin,
	}
	served := make(chan struct{})
	go func() {
		defer close(served)
		// If this fails, so does the hand-over or the probe.
		_ = server.Attach(ctx, outer, proxy.Session{Rules: func() *allowlists.Set { return rules }, Log: noLog{}})
	}()
	return inner, func() { _ = inner.Close(); <-served }, nil
}

func dialOrigin(context.Context, netip.AddrPort) (net.Conn, error) {
	client, origin, err := attach.Pair()
	if err != nil {
		return nil, err
	}
	go func() {
		defer origin.Close()
		if _, err := http.ReadRequest(bufio.NewReader(origin)); err == nil {
			fmt.Fprint(origin, "HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
		}
	}()
	return client, nil
}

type noLog struct{}

func (noLog) Begin(proxy.Request) (func(proxy.Outcome), error) { return func(proxy.Outcome) {}, nil }
