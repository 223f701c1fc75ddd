// Package demo shows the daily loop on a real sandbox, proxy, list and log. Only
// the origin is made up: it is in this process, so no network is needed.
package demo

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"sbx/internal/config"
	"sbx/internal/job"
	"sbx/proxy"
)

const (
	host = "docs.example"
	page = "http://" + host + "/guide"
	ttl  = 3 * time.Second
)

// A Demo is what the demonstration needs of its caller.
type Demo struct {
	Out    io.Writer
	Client []string                   // a command that calls Client
	Sbx    func(args ...string) error // runs an sbx command with this process's variables
}

// Run plays the demonstration in a scratch directory, to which it points SBX_HOME.
func (d Demo) Run(ctx context.Context) error {
	scratch, err := os.MkdirTemp("", "sbx-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if err := os.Setenv("SBX_HOME", filepath.Join(scratch, "sbx")); err != nil {
		return err
	}
	origin, err := net.Listen("unix", "@"+filepath.Base(scratch)) // works where even loopback is down
	if err != nil {
		return err
	}
	server := http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "Welcome to the guide.")
	})}
	go func() { _ = server.Serve(origin) }()
	defer server.Close()

	sandbox, err := d.start(ctx, scratch, origin.Addr().String())
	if err != nil {
		return err
	}
	err = d.play(ctx, sandbox)
	if runErr := sandbox.stop(); runErr != nil {
		return runErr // which explains the other
	}
	return err
}

func (d Demo) play(ctx context.Context, sandbox *runningClient) error {
	fetch := func(want int) func() error {
		return func() error {
			reply, err := sandbox.fetch(page)
			fmt.Fprintf(d.Out, "inside> GET %s\n%s\n", page, reply)
			if err == nil && !strings.HasPrefix(reply, fmt.Sprint(want)) {
				return fmt.Errorf("the reply should have been %d", want)
			}
			return err
		}
	}
	sbx := func(args ...string) func() error {
		return func() error {
			fmt.Fprintln(d.Out, "$ sbx", strings.Join(args, " "))
			return d.Sbx(args...)
		}
	}
	fetchLater := func() error {
		select {
		case <-time.After(ttl + 100*time.Millisecond): // the deadline was rounded up
			return fetch(http.StatusForbidden)()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	for i, step := range []struct {
		title string
		do    func() error
	}{
		{"A program in a sandbox asks for a host that no list names.", fetch(http.StatusForbidden)},
		{"The refusal is in the log.", sbx("log", "--denied")},
		{"Allow the host for a few seconds.", sbx("allow", "add", host, "--ttl", ttl.String())},
		{"The same sandbox, still running, now gets the page.", fetch(http.StatusOK)},
		{"Wait, and the grant has expired.", fetchLater},
		{"Every attempt is on record.", sbx("log")},
	} {
		fmt.Fprintf(d.Out, "%d. %s\n", i+1, step.title)
		if err := step.do(); err != nil {
			return err
		}
		fmt.Fprintln(d.Out)
	}
	fmt.Fprintln(d.Out, "That used scratch files only. For real work: sbx run -- COMMAND")
	return nil
}

// A runningClient is Client in a sandbox.
type runningClient struct {
	requests *os.File
	replies  *bufio.Reader
	ended    chan error
}

func (d Demo) start(ctx context.Context, scratch, origin string) (*runningClient, error) {
	paths, err := config.Locate()
	if err != nil {
		return nil, err
	}
	settings, err := config.Load(paths.File())
	if err != nil {
		return nil, err
	}
	paths.Home = filepath.Join(scratch, "home")
	project := filepath.Join(paths.Home, "project")
	stdin, requests, inErr := os.Pipe()
	replies, stdout, outErr := os.Pipe()
	if err := errors.Join(inErr, outErr, os.MkdirAll(project, 0o700)); err != nil {
		return nil, err
	}
	sandbox := &runningClient{requests, bufio.NewReader(replies), make(chan error, 1)}
	go func() {
		defer stdout.Close()
		defer stdin.Close()
		_, err := job.Run(ctx, job.Job{
			Settings: config.Settings{Paths: paths, Config: settings, Profile: config.Profile{ID: config.Default, Mode: config.Enforce, Dir: project, NoSnapshot: true}},
			Command:  d.Client, Server: serverFor(origin),
			Stdin: stdin, Stdout: stdout, Stderr: os.Stderr,
			Notice: func(text string) { fmt.Fprintln(d.Out, text) },
			Warn:   func(err error) { fmt.Fprintln(d.Out, err) },
		})
		sandbox.ended <- err
	}()
	return sandbox, nil
}

// serverFor returns a proxy for which the origin is the whole internet.
func serverFor(origin string) *proxy.Server {
	return &proxy.Server{
		Resolve: func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("203.0.113.1")}, nil
		},
		Dial: func(ctx context.Context, _ netip.AddrPort) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", origin)
		},
	}
}

func (s *runningClient) fetch(url string) (string, error) {
	fmt.Fprintln(s.requests, url)
	reply, err := s.replies.ReadString(0)
	return strings.TrimRight(reply, "\n\x00"), err
}

func (s *runningClient) stop() error {
	_ = s.requests.Close()
	return <-s.ended
}

// Client is the program in the sandbox. It fetches each URL that it reads, and
// writes the reply and a zero byte.
func Client(urls io.Reader, replies io.Writer) error {
	lines := bufio.NewScanner(urls)
	for lines.Scan() {
		resp, err := http.Get(lines.Text())
		if err != nil {
			return err
		}
		body, err := io.ReadAll(resp.Body)
		if err := errors.Join(err, resp.Body.Close()); err != nil {
			return err
		}
		fmt.Fprintf(replies, "%s\n%s\x00", resp.Status, body)
	}
	return lines.Err()
}
