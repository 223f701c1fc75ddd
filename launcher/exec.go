package launcher

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"net"
	"os"
	"sync"
	"syscall"

	"sbx/internal/attach"
)

// A Command is a further one for a sandbox that is running. It gets the variables,
// the directory and the limits of the first, and ends with it.
type Command struct {
	Args []string
	Env  []string // these replace variables of the same name

	// Every process in the sandbox can reach these files, so they had better be
	// pipes. A nil one is the new terminal.
	Stdin, Stdout, Stderr *os.File

	// Terminal, if set, asks for a pseudo-terminal of the sandbox's own. It is given
	// the master side before the command starts.
	Terminal func(master *os.File) error

	// Signals are sent to the command's process group.
	Signals <-chan syscall.Signal
}

// ErrEnded means that the sandbox ended before a Command did.
var ErrEnded = errors.New("the sandbox has ended")

// Exec sends an execRequest with its streams. For a terminal, init answers with the
// master side, and waits for an empty request. Then Exec sends signals, until init
// sends the last event.
type execRequest struct {
	Args, Env []string
	Terminal  [3]bool // the streams that are to be the terminal, and are not sent
}

func (r execRequest) wantsTerminal() bool { return r.Terminal != [3]bool{} }

// Exec runs c in the sandbox whose [Spec.Execs] got the other end of conn, and waits
// for it. It may be called from another process. If conn is closed first, the
// command gets SIGHUP.
func Exec(conn *net.UnixConn, c Command) (Exit, error) {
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

// ServeExec stands in for a sandbox at the other end of [Exec], and has run carry out
// the command. It is for a caller whose sandbox is on another machine.
func ServeExec(conn *net.UnixConn, run func(Command) (Exit, error)) {
	defer conn.Close()
	r, files, err := receiveGob[execRequest](conn)
	if err != nil {
		return
	}
	defer attach.CloseAll(files)
	signals, done := make(chan syscall.Signal), make(chan struct{})
	defer close(done)
	start := func() {
		_ = sendGob(conn, event{Started: true})
		go readSignals(conn, signals, done)
	}
	c := Command{Args: r.Args, Env: r.Env, Signals: signals}
	streams := r.streams(files, nil)
	if c.Stdin, c.Stdout, c.Stderr = streams[0], streams[1], streams[2]; !r.wantsTerminal() {
		start()
	} else {
		c.Terminal = func(master *os.File) error {
			defer start()
			return offerMaster(conn, master)
		}
	}
	switch exit, err := run(c); {
	case errors.Is(err, ErrEnded): // which the closed connection says
	case err != nil:
		_ = sendGob(conn, event{Failure: newFailure(err)})
	default:
		_ = sendGob(conn, event{Ended: true, Exit: exit})
	}
}

// streams returns the command's three, given the files that came with r.
func (r execRequest) streams(sent []*os.File, terminal *os.File) (streams [3]*os.File) {
	for i, isTerminal := range r.Terminal {
		if streams[i] = terminal; !isTerminal && len(sent) > 0 {
			streams[i], sent = sent[0], sent[1:]
		}
	}
	return streams
}

// readSignals yields those that Exec sends, and SIGHUP once it has gone.
func readSignals(conn *net.UnixConn, signals chan<- syscall.Signal, done <-chan struct{}) {
	for open := true; open; {
		r, _, err := receiveGob[request](conn)
		open = err == nil
		select {
		case signals <- cmp.Or(r.Signal, syscall.SIGHUP):
		case <-done:
			return
		}
	}
}

// offerMaster returns once Exec has set the terminal up. It closes master.
func offerMaster(conn *net.UnixConn, master *os.File) error {
	defer master.Close()
	err := sendGob(conn, event{}, master)
	if err == nil {
		_, _, err = receiveGob[request](conn)
	}
	return err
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
