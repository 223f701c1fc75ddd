// Package guest is sbx on the far side of --on. It makes the sandbox there with the same
// launcher as here, and leads all that would go to the user's machine into one stream.
// Package wire has the protocol, and package remote the other end. Start at [Main] and at serve.
package guest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/attach"
	"sbx/internal/backend/transfer"
	"sbx/internal/backend/wire"
	"sbx/launcher"
)

// Main is the program of a guest. explain adds the fix to an error of the launcher.
func Main(args []string, explain func(error) error) error {
	stdio := wire.Pipes{ReadCloser: os.Stdin, WriteCloser: os.Stdout}
	// A broken stream is no reason to drop the work. Nor may the command inherit
	// what a shell has its background jobs ignore.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT)
	_, _ = unix.Setsid() // so that a Ctrl-Z inside stops nothing of ours; it fails if that is so already
	switch mode := cmp.Or(append(args, "")...); mode {
	case "":
		return greetAndServe(stdio, explain)
	case wire.Near:
		conn, err := attach.Connect(wire.NearSocket)
		if err != nil {
			return fmt.Errorf("the container does not share this machine's files: %w", err)
		}
		return greetAndServe(conn, explain)
	case wire.Hold:
		return hold(explain)
	case wire.Join:
		return join(stdio)
	case wire.Isolate:
		return launcher.RemoveInterfaces()
	default:
		return fmt.Errorf("a guest has no mode %q", mode)
	}
}

func greetAndServe(stream io.ReadWriteCloser, explain func(error) error) error {
	if _, err := fmt.Printf("\n%s\n", wire.Greeting); err != nil {
		return err
	}
	return serve(context.Background(), stream, explain)
}

// A guest is the state of one session.
type guest struct {
	session *wire.Session
	explain func(error) error
	ctx     context.Context // ends with the session
	evicted context.Context
	work    sync.WaitGroup

	open   wire.Open
	proved atomic.Bool // that there is no way out
	store  *store      // nil unless files are sent

	mu        sync.Mutex
	stdio     map[uint32]*wire.Stream
	followers []*transfer.Follower

	running chan struct{} // closed once the next two are set
	dialer  *attach.Dialer
	execs   chan *net.UnixConn
}

// serve answers the host until the stream ends. By its return the command has ended too.
// If evicted ends, the place is about to go, and the command is stopped.
func serve(evicted context.Context, stream io.ReadWriteCloser, explain func(error) error) error {
	session, err := wire.NewSession(stream, false)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	g := &guest{session: session, explain: explain, ctx: ctx, evicted: evicted, stdio: map[uint32]*wire.Stream{}, running: make(chan struct{})}
	for opened := false; ; {
		s, err := session.AcceptStream()
		if err != nil {
			break
		}
		// In turn, so that the streams of a command are here before the order that names them.
		var op [1]byte
		switch _, _ = s.Read(op[:]); {
		case wire.Op(op[0]) == wire.OpOpen && !opened:
			opened = answer(s, g.begin)
		case !opened:
			_ = s.Reset()
		case wire.Op(op[0]) == wire.OpStdio:
			g.mu.Lock()
			g.stdio[s.StreamID()] = s
			g.mu.Unlock()
		default:
			g.work.Go(func() { g.do(wire.Op(op[0]), s) })
		}
	}
	cancel()
	if g.work.Wait(); g.store != nil {
		g.store.close()
	}
	return nil
}

func (g *guest) do(op wire.Op, s *wire.Stream) {
	handle, known := map[wire.Op]func(*wire.Stream) error{
		wire.OpProbe: g.probe, wire.OpStart: g.start, wire.OpExec: g.exec, wire.OpDial: g.dial,
		wire.OpUpload: g.upload, wire.OpMirror: g.mirror, wire.OpDownload: g.download, wire.OpRelease: g.release,
	}[op]
	if !known {
		_ = s.Reset()
		return
	}
	answer(s, handle)
}

// answer reports whether handle has succeeded.
func answer(s *wire.Stream, handle func(*wire.Stream) error) bool {
	defer wire.Finish(s)
	err := handle(s)
	if err != nil {
		_ = wire.Fail(s, err) // or the host has gone
	}
	return err == nil
}

func (g *guest) begin(s *wire.Stream) (err error) {
	if g.open, err = wire.ReadOrder[wire.Open](s); err != nil {
		return err
	}
	opened := wire.Opened{Processor: runtime.GOARCH, HasProgram: g.open.Program != "" && g.hasProgram(g.open.Program)}
	if !g.open.Fetch {
		if err := cmp.Or(g.proveNoWayOut(), g.checkNeeds()); err != nil {
			return err
		}
	}
	if g.open.Sent {
		if g.store, err = openStore(g.ctx, g.open); err != nil {
			return err
		}
		opened.Kept = len(g.store.trees) > 0
	}
	return wire.Report(s, opened)
}
