// Package control lets `sbx stop` and `sbx exec` reach the process that runs a run, a
// batch or a flow. That process calls [Listen], so there is no daemon.
//
// The sockets are in the state directory, which no sandbox sees, and each side also
// checks that the other is the same user's, and outside any sandbox.
package control

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"sbx/internal/attach"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/statefile"
)

// A Kind is a sort of work.
type Kind string

// The kinds.
const (
	Run   Kind = "run"
	Batch Kind = "batch"
	Flow  Kind = "flow"
)

// Work is a run, a batch or a flow.
type Work struct {
	Kind Kind
	ID   string
}

func (w Work) String() string { return string(w.Kind) + " " + w.ID }

func dir(paths config.Paths) string { return filepath.Join(paths.State, "live") }

func (w Work) socket(paths config.Paths) string {
	return filepath.Join(dir(paths), string(w.Kind)+"-"+url.PathEscape(w.ID))
}

// ErrNotLive is the error for work that no process runs.
var ErrNotLive = errors.New("is not running")

const answerTimeout = 10 * time.Second

type request struct {
	Exec []string // each escaped; nil asks for a stop
}

// Handlers carry out the requests. Only a run has Redact and Exec.
type Handlers struct {
	Stop   func()
	Redact func(string) string // replaces the run's secrets with their placeholders
	Exec   func(*net.UnixConn) // takes over a connection at whose other end launcher.Exec is called
}

// Listen serves w until end is called, which is how a Stop learns that w has ended.
func Listen(paths config.Paths, w Work, h Handlers) (end func(), err error) {
	const mostCallers = 64
	path := w.socket(paths)
	_ = os.MkdirAll(dir(paths), 0o700) // or the listening fails
	_ = os.Remove(path)                // a killed sbx has left it
	// Until it listens, a new socket looks like a dead one to Sweep.
	lock, _ := statefile.LockWithin(time.Second, dir(paths), statefile.Shared)
	listener, err := attach.Listen(path)
	lock.Unlock()
	if err != nil {
		return func() {}, fmt.Errorf("`sbx stop` and `sbx exec` cannot reach %s: %w", w, err)
	}
	stop := attach.Serve(listener, mostCallers, h.serve)
	return func() {
		_ = os.Remove(path) // or Sweep does
		stop()
	}, nil
}

func (h Handlers) serve(conn *net.UnixConn) {
	r, err := attach.ReadCall[request](conn)
	if err == nil {
		err = attach.CheckPeer(conn)
	}
	switch {
	case err != nil:
		attach.Reply(conn, nil, err)
	case r.Exec == nil:
		h.Stop()
		attach.Reply(conn, nil, nil)
		_, _ = io.Copy(io.Discard, conn)
	case h.Exec != nil:
		for i, arg := range r.Exec {
			r.Exec[i] = statefile.Escape(h.Redact(statefile.Unescape(arg)))
		}
		file, err := conn.File() // conn itself is about to be closed
		if attach.Reply(conn, r.Exec, err); err == nil {
			if kept, err := attach.Adopt(file); err == nil {
				h.Exec(kept)
			}
		}
	}
}

// Stop asks w to stop. The function that it returns waits until w has ended.
func Stop(paths config.Paths, w Work) (wait func(context.Context) error, err error) {
	conn, _, err := call(paths, w, request{})
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		_, _ = io.Copy(io.Discard, conn)
		return ctx.Err()
	}, nil
}

// Exec returns a connection for launcher.Exec, and args without the run's secrets.
func Exec(paths config.Paths, w Work, args []string) (_ *net.UnixConn, redacted []string, err error) {
	r := request{Exec: []string{}}
	for _, arg := range args {
		r.Exec = append(r.Exec, statefile.Escape(arg))
	}
	conn, redacted, err := call(paths, w, r)
	for i, arg := range redacted {
		redacted[i] = statefile.Unescape(arg)
	}
	return conn, redacted, err
}

func call(paths config.Paths, w Work, r request) (_ *net.UnixConn, reply []string, err error) {
	conn, err := attach.Connect(w.socket(paths))
	if isGone(err) {
		return nil, nil, fmt.Errorf("%s %w", w, ErrNotLive)
	} else if err != nil {
		return nil, nil, fmt.Errorf("cannot reach %s: %w", w, err)
	}
	if err = attach.CheckPeer(conn); err == nil {
		_ = conn.SetDeadline(time.Now().Add(answerTimeout))
		reply, err = attach.Call[[]string](conn, r)
	}
	switch {
	case err == nil:
		return conn, reply, conn.SetDeadline(time.Time{})
	case errors.Is(err, io.EOF), errors.Is(err, syscall.EPIPE), errors.Is(err, syscall.ECONNRESET):
		err = fmt.Errorf("%s %w", w, ErrNotLive)
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = hint.With(fmt.Errorf("%s does not answer", w), "if Ctrl-Z has suspended it, bring it back with `fg`")
	default:
		err = fmt.Errorf("cannot reach %s: %w", w, err)
	}
	conn.Close()
	return nil, nil, err
}

func isGone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED)
}

// IsLive reports whether a process serves w.
func IsLive(paths config.Paths, w Work) bool { return isServed(w.socket(paths)) }

func isServed(socket string) bool {
	conn, err := attach.Connect(socket)
	if err == nil {
		conn.Close()
	}
	return !isGone(err)
}

// Sweep removes the sockets of processes that were killed.
func Sweep(paths config.Paths) {
	lock, err := statefile.TryLock(dir(paths), statefile.Exclusive)
	if err != nil {
		return // and the next call does it
	}
	defer lock.Unlock()
	entries, _ := os.ReadDir(dir(paths))
	for _, entry := range entries {
		if socket := filepath.Join(dir(paths), entry.Name()); !isServed(socket) {
			_ = os.Remove(socket)
		}
	}
}
