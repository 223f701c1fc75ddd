package remote

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"sbx/internal/attach"
	"sbx/internal/backend"
	"sbx/internal/backend/transfer"
	"sbx/internal/backend/wire"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/sandbox"
	"sbx/internal/text/printable"
	"sbx/launcher"
)

// A script is what a guest does on the stream of each operation.
type script map[wire.Op]func(*wire.Stream)

// say returns a step that reports each value, fails with each error, and writes bytes as they are.
func say(values ...any) func(*wire.Stream) {
	return func(s *wire.Stream) {
		for _, v := range values {
			switch v := v.(type) {
			case error:
				_ = wire.Fail(s, v)
			case []byte:
				_, _ = s.Write(v)
			default:
				_ = wire.Report(s, v)
			}
		}
	}
}

var hasStarted = wire.Event{Started: &launcher.Status{}}

func hasEnded(exit launcher.Exit) wire.Event { return wire.Event{Exit: &exit} }

// serve behaves well in all that the script leaves open.
func (sc script) serve(conn net.Conn) {
	steps := script{
		wire.OpOpen: say(wire.Opened{}), wire.OpUpload: say(struct{}{}), wire.OpStart: say(hasStarted, hasEnded(launcher.Exit{})),
		wire.OpDownload: say(transfer.Change{}), wire.OpRelease: say(true), wire.OpMirror: say(), wire.OpStdio: say(),
	}
	maps.Copy(steps, sc)
	session, err := wire.NewSession(conn, false)
	if err != nil {
		return
	}
	var work sync.WaitGroup
	defer work.Wait()
	for s, err := session.AcceptStream(); err == nil; s, err = session.AcceptStream() {
		work.Go(func() {
			var op [1]byte
			if _, err := s.Read(op[:]); err == nil {
				steps[wire.Op(op[0])](s)
				_ = s.CloseWrite()
			}
		})
	}
}

// A scriptedRun is a run in a Place whose guest is a function.
type scriptedRun struct {
	t       *testing.T
	top     string // has the project, the home and a canary
	spec    sandbox.Spec
	streams backend.Streams
	guest   func(net.Conn)
	running sync.WaitGroup
	removed bool

	mu      sync.Mutex
	notices []string
}

func (r *scriptedRun) Start(context.Context, Launch) (*Link, error) {
	near, far := net.Pipe()
	r.running.Go(func() {
		defer far.Close()
		r.guest(far)
	})
	return &Link{ReadWriteCloser: near, Cause: func() error { return nil }, Sent: true}, nil
}

func (r *scriptedRun) Reopen(ctx context.Context, _ string) (*Link, error) {
	return r.Start(ctx, Launch{})
}

func (r *scriptedRun) Remove(context.Context, string) error {
	r.removed = true
	return nil
}

// guarded are the files that no guest may change, or be sent.
var guarded = []string{"canary", "project/.env", "home/.profile"}

func newScriptedRun(t *testing.T, guest func(net.Conn)) *scriptedRun {
	r := &scriptedRun{t: t, top: config.RealPath(t.TempDir()), guest: guest}
	for _, name := range guarded {
		file := filepath.Join(r.top, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte("secret"), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	r.spec = sandbox.Spec{Elsewhere: &sandbox.Elsewhere{Mirrored: map[string][]string{"/home": {"*.jsonl"}}}, Mounts: []launcher.Mount{
		{Kind: launcher.Writable, Path: "/p", Source: r.top + "/project"},
		{Kind: launcher.Hidden, Path: "/p/.env"},
		{Kind: launcher.Private, Path: "/home", Source: r.top + "/home"},
	}}
	return r
}

func (r *scriptedRun) paths() config.Paths { return config.Paths{State: r.top + "/state"} }

func (r *scriptedRun) notice(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.notices = append(r.notices, text)
}

func (r *scriptedRun) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(r.top, name))
	return string(data)
}

// run also checks what must hold whatever the guest does.
func (r *scriptedRun) run() (launcher.Exit, error) {
	r.t.Helper()
	exit, err := Backend{Place: r, Paths: r.paths(), Job: Job{Run: "k3f9", Place: "there"}, Notice: r.notice}.Run(r.t.Context(), r.spec, r.streams)
	r.running.Wait()
	if err != nil {
		r.notice(err.Error() + hint.Of(err))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, text := range r.notices {
		if printable.Text(text) != text {
			r.t.Errorf("%q is not fit for a terminal", text)
		}
	}
	for _, name := range guarded {
		if r.read(name) != "secret" {
			r.t.Errorf("%s has changed", name)
		}
	}
	if exit.Code < 0 || exit.Code > 255 {
		r.t.Errorf("the exit is %+v", exit)
	}
	return exit, err
}

func TestImpossibleEventsEndTheRun(t *testing.T) {
	if exit, err := newScriptedRun(t, script{wire.OpStart: say(hasStarted, hasEnded(launcher.Exit{Code: 7}))}.serve).run(); err != nil || exit.Code != 7 {
		t.Fatalf("the control ended with %+v and %v", exit, err)
	}
	for name, last := range map[string]any{
		"a code too high":  hasEnded(launcher.Exit{Code: 256}),
		"a negative code":  hasEnded(launcher.Exit{Code: -1}),
		"no such signal":   hasEnded(launcher.Exit{Signal: 1000}),
		"a second start":   hasStarted,
		"an empty event":   wire.Event{},
		"another type":     "\x1b[2J",
		"a message of 4GB": []byte("\xff\xff\xff\xff"),
	} {
		t.Run(name, func(t *testing.T) {
			r := newScriptedRun(t, script{wire.OpStart: say(hasStarted, last)}.serve)
			if _, err := r.run(); !errors.Is(err, wire.ErrProtocol) || r.removed || !r.hasUndelivered() {
				t.Errorf("got %v, want a protocol error with the work kept", err)
			}
		})
	}
}

func TestFalseReasonsForAnEndAreDropped(t *testing.T) {
	const escape = "\x1b[2J"
	r := newScriptedRun(t, script{wire.OpStart: say(
		wire.Event{Started: &launcher.Status{NoCapture: escape, Approximate: []launcher.Limit{escape}}},
		hasEnded(launcher.Exit{Stopped: true, TimedOut: true, Reached: []launcher.Limit{escape, launcher.LimitMemory, launcher.LimitMemory}}),
	)}.serve)
	var status launcher.Status
	r.streams.Started = func(s launcher.Status) { status = s }
	exit, err := r.run()
	if err != nil || exit.Stopped || exit.TimedOut || len(exit.Reached) != 1 || status.NoCapture != `\x1b[2J` || len(status.Approximate) > 0 {
		t.Errorf("got %#v, %#v and %v", status, exit, err)
	}
}

func TestFailuresAreShownWithoutEscapes(t *testing.T) {
	failure := hint.With(errors.New("no room\x1b]0;title\a"), "\x1b[2J")
	for _, op := range []wire.Op{wire.OpOpen, wire.OpUpload, wire.OpStart, wire.OpDownload} {
		r := newScriptedRun(t, script{op: say(failure)}.serve)
		if _, err := r.run(); err == nil || !strings.Contains(err.Error(), `no room\x1b`) {
			t.Errorf("operation %d: got %v", op, err)
		}
		if mayHaveWork := op == wire.OpDownload; r.removed == mayHaveWork {
			t.Errorf("operation %d: the sandbox was removed: %v", op, r.removed)
		}
	}
}

// newFiles returns the changes that make each of the files, with the content "new".
func newFiles(names ...wire.Name) []byte {
	var out bytes.Buffer
	for _, name := range names {
		_ = transfer.WriteChange(&out, transfer.Change{Path: name, Mode: 0o644, Size: 3}, strings.NewReader("new"))
	}
	return out.Bytes()
}

func TestOnlyAllowedFilesComeBack(t *testing.T) {
	r := newScriptedRun(t, script{
		wire.OpDownload: say(newFiles("/p/control", "/p/.env", "/home/.bashrc", "/\x1b[2J"), transfer.Change{}),
		wire.OpMirror:   say(transfer.Chunk{Mount: "/home", Name: "a.jsonl", Data: []byte("new")}, transfer.Chunk{Mount: "/home", Name: ".profile"}),
	}.serve)
	if _, err := r.run(); err != nil || r.read("project/control") != "new" || r.read("home/a.jsonl") != "new" || r.read("home/.bashrc") != "" || !r.removed {
		t.Errorf("got %v, with the notices %q", err, r.notices)
	}
	if said := strings.Join(r.notices, "\n"); strings.Count(said, "was not made") != 3 || !strings.Contains(said, "cannot follow") {
		t.Errorf("the notices are %q", said)
	}
}

func TestChangeThatCannotBeMadeFailsTheRun(t *testing.T) {
	for cause, name := range map[string]string{"too deep": strings.Repeat("/d", 200), "too long": "/" + strings.Repeat("n", 300)} {
		r := newScriptedRun(t, script{wire.OpDownload: say(newFiles("/p/control", wire.Name("/p"+name)), transfer.Change{})}.serve)
		if _, err := r.run(); !errors.Is(err, errPartial) || !strings.Contains(err.Error(), cause) || r.read("project/control") != "new" {
			t.Errorf("%s: got %v", cause, err)
		}
	}
}

func TestHiddenFilesAreNotSent(t *testing.T) {
	sent := make(chan string, 1)
	r := newScriptedRun(t, script{wire.OpUpload: func(s *wire.Stream) {
		say(map[string][]byte{"Data": {0xff}}, struct{}{})(s)
		data, _ := io.ReadAll(s)
		sent <- string(data)
	}}.serve)
	if err := os.WriteFile(r.top+"/project/a", []byte("control"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := r.run(); err != nil {
		t.Fatal(err)
	}
	if data := <-sent; !strings.Contains(data, "control") || strings.Contains(data, "secret") {
		t.Errorf("the guest got %q", data)
	}
}

func TestCutDeliveryChangesNothingAndCanBeFetched(t *testing.T) {
	r := newScriptedRun(t, script{wire.OpDownload: say(newFiles("/p/a"))}.serve)
	_, err := r.run()
	left, _ := Left(r.paths())
	if _, undelivered := errors.AsType[*UndeliveredError](err); !undelivered || len(left) != 1 || r.removed || r.read("project/a") != "" {
		t.Fatalf("got %v, and %d records", err, len(left))
	}
	r.guest = script{wire.OpOpen: say(wire.Opened{Kept: true}), wire.OpDownload: say(newFiles("/p/a", "/p/.env"), transfer.Change{})}.serve
	f := &Fetch{Record: left[0], Place: r, Paths: r.paths(), Notice: r.notice}
	if hasWork, err := f.Open(t.Context()); err != nil || !hasWork {
		t.Fatalf("there is no work: %v", err)
	}
	err = errors.Join(f.Deliver(t.Context()), f.Close(t.Context()))
	if r.running.Wait(); err != nil || r.read("project/a") != "new" || r.read("project/.env") != "secret" || !r.removed {
		t.Errorf("got %v, with the notices %q", err, r.notices)
	}
}

// greetingGateway answers each connection that reaches it, and dials nothing.
func greetingGateway(t *testing.T) *net.UnixConn {
	ours, theirs, err := attach.Pair()
	if err != nil {
		t.Fatal(err)
	}
	listening := make(chan net.Listener, 1)
	t.Cleanup(func() {
		_, _ = ours.Close(), theirs.Close()
		for listener := range listening {
			_ = listener.Close()
		}
	})
	go func() {
		defer close(listening)
		sockets, _ := attach.ReceiveOffer(theirs)
		for _, socket := range sockets {
			if socket.Kind != attach.Relay {
				_ = socket.File.Close()
			} else if listener, _, err := attach.ListenRelay(socket.File); err == nil {
				listening <- listener
				go func() {
					for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
						greet(conn)
					}
				}()
			}
		}
		_ = attach.Answer(theirs, nil)
	}()
	return ours
}

func greet(conn net.Conn) {
	_, _ = io.WriteString(conn, "hello")
	_ = conn.Close()
}

func TestArrivalsNeedAListenerOfTheRun(t *testing.T) {
	to := netip.MustParseAddrPort
	for name, c := range map[string]struct {
		arrival         wire.Arrival
		network, passes bool
	}{
		"the proxy":                   {wire.Arrival{Kind: attach.Proxy}, true, true},
		"the proxy, with no network":  {wire.Arrival{Kind: attach.Proxy}, false, false},
		"DNS, with no network":        {wire.Arrival{Kind: attach.DNSStream}, false, false},
		"captured":                    {wire.Arrival{Kind: attach.Captured, To: to("127.0.0.2:1")}, true, true},
		"captured, with no network":   {wire.Arrival{Kind: attach.Captured, To: to("127.0.0.2:1")}, false, false},
		"captured, with no address":   {wire.Arrival{Kind: attach.Captured}, true, false},
		"captured, with a zone":       {wire.Arrival{Kind: attach.Captured, To: to("[::1%lo]:1")}, true, false},
		"a host port":                 {wire.Arrival{Kind: attach.HostPort, To: to("127.0.0.1:5432")}, false, true},
		"another host port":           {wire.Arrival{Kind: attach.HostPort, To: to("127.0.0.1:22")}, true, false},
		"a kind that is for the host": {wire.Arrival{Kind: attach.Dial}, true, false},
		"a service":                   {wire.Arrival{Service: "/service"}, false, true},
		"another service":             {wire.Arrival{Service: "/other"}, true, false},
		"too long":                    {wire.Arrival{Kind: attach.Proxy, Service: strings.Repeat("a", 2000)}, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			var answer []byte
			r := newScriptedRun(t, script{wire.OpStart: func(s *wire.Stream) {
				say(hasStarted)(s)
				if conn, err := s.Session().OpenStream(t.Context()); err == nil {
					say(c.arrival)(conn)
					answer, _ = io.ReadAll(conn)
					wire.Finish(conn)
				}
				say(hasEnded(launcher.Exit{}))(s)
			}}.serve)
			r.spec.Network, r.spec.HostPorts, r.streams.Gateway = c.network, []uint16{5432}, greetingGateway(t)
			r.streams.Services = map[string]func(*net.UnixConn){"/service": func(conn *net.UnixConn) { greet(conn) }}
			if _, err := r.run(); err != nil || c.passes != (string(answer) == "hello") {
				t.Errorf("the answer is %q, and the run ended with %v", answer, err)
			}
		})
	}
}

// FuzzGuestAnswers puts bytes in the place of the answer to one operation.
func FuzzGuestAnswers(f *testing.F) {
	ops := []wire.Op{wire.OpOpen, wire.OpUpload, wire.OpStart, wire.OpMirror, wire.OpDownload, wire.OpRelease}
	for i, value := range []any{wire.Opened{}, map[string][]byte{"Data": {3}}, hasEnded(launcher.Exit{Code: 1}), transfer.Chunk{Mount: "/home", Name: "a.jsonl"}} {
		var seed bytes.Buffer
		_ = wire.Report(&seed, value)
		f.Add(uint8(i), seed.Bytes())
	}
	f.Add(uint8(4), append(newFiles("/p/a", "/p/.env"), "\x00\x00\x00\x02{}"...))
	f.Fuzz(func(t *testing.T, op uint8, answer []byte) {
		_, _ = newScriptedRun(t, script{ops[int(op)%len(ops)]: say(answer)}.serve).run()
	})
}

// FuzzGuestStream puts bytes in the place of the whole session.
func FuzzGuestStream(f *testing.F) {
	f.Add([]byte("Welcome to \x1b[1mthe machine\n"))
	f.Add([]byte("\x00\x00\x00\x01\x00\x00\x00\x02\xff\xff\xff\xff")) // a new stream with 4 GB of data
	f.Add([]byte("\x00\x03\x00\x00\x00\x00\x00\x00\x00\x00\x00\x07")) // go away
	f.Fuzz(func(t *testing.T, stream []byte) {
		_, err := newScriptedRun(t, func(conn net.Conn) {
			go func() { _, _ = io.Copy(io.Discard, conn) }()
			_, _ = conn.Write(stream)
		}).run()
		if err == nil {
			t.Error("the run succeeded")
		}
	})
}

func (r *scriptedRun) hasUndelivered() bool {
	left, _ := Left(r.paths())
	return slices.ContainsFunc(left, func(r *Record) bool { return r.Undelivered })
}

func (*scriptedRun) Where() string { return "" }
