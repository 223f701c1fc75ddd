package launcher

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"net"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"sbx/internal/attach"
)

// Exec sends an execRequest with its streams. For a terminal, init answers with the
// master side, and waits for an empty request. Then Exec sends signals, until init
// sends the last event.
type execRequest struct {
	Args, Env []string
	Terminal  [3]bool // the streams that are to be the terminal, and are not sent
}

func (r execRequest) wantsTerminal() bool { return r.Terminal != [3]bool{} }

func execIn(conn *net.UnixConn, c Command) (Exit, error) {
	r := execRequest{Args: c.Args, Env: c.Env}
	var streams []syscall.Conn
	for i, stream := range []*os.File{c.Stdin, c.Stdout, c.Stderr} {
		if r.Terminal[i] = stream == nil; stream != nil {
			streams = append(streams, stream)
			_ = stream.Fd() // which makes a pipe of package os blocking, as commands expect
		}
	}
	if len(c.Args) == 0 || r.wantsTerminal() && c.Terminal == nil {
		return Exit{}, errors.New("a command needs a name and three streams")
	}
	_ = sendGob(conn, r, streams...) // if this fails, so does the read
	done := make(chan struct{})
	defer close(done)
	forwardSignals := sync.OnceFunc(func() {
		go func() {
			for {
				select {
				case sig := <-c.Signals:
					_ = sendGob(conn, request{Signal: sig})
				case <-done:
					return
				}
			}
		}()
	})
	for {
		switch e, files, err := receiveGob[event](conn); {
		case err != nil:
			return Exit{}, ErrEnded
		case e.Failure != nil:
			return Exit{}, e.Failure.restore(c.Args[0])
		case e.Ended:
			return e.Exit, nil
		case e.Started:
			forwardSignals()
		case len(files) == 1:
			if err := c.Terminal(files[0]); err != nil {
				return Exit{}, err
			}
			_ = sendGob(conn, request{})
		}
	}
}

// An execTable has the commands of Exec that are running.
type execTable struct {
	mu    sync.Mutex // also held while one starts
	ended map[int]chan<- unix.WaitStatus
}

// serveExecs takes the connections that the host passes on.
func (p *initProcess) serveExecs(fromHost *os.File) {
	p.execs.mu.Lock()
	p.execs.ended = map[int]chan<- unix.WaitStatus{}
	p.execs.mu.Unlock()
	host, err := attach.Adopt(fromHost)
	for err == nil {
		var files []*os.File
		_, files, err = attach.Receive(host)
		for _, file := range files {
			if conn, err := attach.Adopt(file); err == nil {
				go func() {
					defer conn.Close()
					_ = sendGob(conn, p.serveExec(conn))
				}()
			}
		}
	}
}

// serveExec returns the last event.
func (p *initProcess) serveExec(conn *net.UnixConn) event {
	ended := make(chan unix.WaitStatus, 1)
	pid, err := p.startExec(conn, ended)
	if err != nil {
		return event{Failure: newFailure(err)}
	}
	_ = sendGob(conn, event{Started: true})
	go func() {
		for open := true; open; {
			r, _, err := receiveGob[request](conn)
			open = err == nil
			p.execs.mu.Lock()
			if p.execs.ended[pid] != nil { // so the ID is still its own
				_ = unix.Kill(-pid, cmp.Or(r.Signal, unix.SIGHUP))
			}
			p.execs.mu.Unlock()
		}
	}()
	last := event{Ended: true}
	last.Exit.setStatus(<-ended)
	return last
}

func (p *initProcess) startExec(conn *net.UnixConn, ended chan<- unix.WaitStatus) (pid int, err error) {
	r, streams, err := receiveGob[execRequest](conn)
	if err != nil {
		return 0, err
	}
	defer attach.CloseAll(streams)
	attr := &syscall.ProcAttr{Env: replaceVariables(p.Env, r.Env), Sys: &syscall.SysProcAttr{Setsid: true}}
	var terminal *os.File
	if r.wantsTerminal() {
		if terminal, err = offerTerminal(conn); err != nil {
			return 0, failed(StepTerminal, err)
		}
		defer terminal.Close()
		attr.Sys.Setctty, attr.Sys.Ctty = true, slices.Index(r.Terminal[:], true)
	}
	sent := streams
	for _, isTerminal := range r.Terminal {
		stream := terminal
		if !isTerminal && len(sent) > 0 {
			stream, sent = sent[0], sent[1:]
		}
		attr.Files = append(attr.Files, stream.Fd())
	}

	p.execs.mu.Lock()
	defer p.execs.mu.Unlock()
	for _, sig := range p.Ignored { // which was for the first command alone
		signal.Notify(make(chan os.Signal, 1), sig)
	}
	err = p.confined.do(func() (err error) {
		restoreTerminalStops()
		pid, err = p.spawn(r.Args, attr)
		return err
	})
	if err == nil {
		p.execs.ended[pid] = ended
	}
	return pid, err
}

// offerTerminal returns the command's side of a new terminal, once Exec has set it up.
func offerTerminal(conn *net.UnixConn) (*os.File, error) {
	master, slave, err := pty.Open()
	if err != nil {
		return nil, err
	}
	defer master.Close()
	if err = sendGob(conn, event{}, master); err == nil {
		_, _, err = receiveGob[request](conn)
	}
	if err != nil {
		return nil, errors.Join(err, slave.Close())
	}
	return slave, nil
}

func replaceVariables(env, with []string) []string {
	for _, variable := range with {
		name, _, _ := strings.Cut(variable, "=")
		env = slices.DeleteFunc(slices.Clone(env), func(old string) bool { return strings.HasPrefix(old, name+"=") })
	}
	return slices.Concat(env, with)
}

func sendGob(conn *net.UnixConn, v any, files ...syscall.Conn) error {
	var body bytes.Buffer
	if err := gob.NewEncoder(&body).Encode(v); err != nil {
		return err
	}
	return attach.Send(conn, body.Bytes(), files...)
}

func receiveGob[T any](conn *net.UnixConn) (v T, files []*os.File, err error) {
	body, files, err := attach.Receive(conn)
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(body)).Decode(&v)
	}
	return v, files, err
}
