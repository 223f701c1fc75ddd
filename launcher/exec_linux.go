package launcher

import (
	"cmp"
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
	for _, stream := range r.streams(streams, terminal) {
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
	if err := offerMaster(conn, master); err != nil {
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
