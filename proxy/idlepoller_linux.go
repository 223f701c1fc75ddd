package proxy

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A idlePoller holds a session's idle pumps in one epoll set. A goroutine for each would
// be most of what an idle tunnel costs. A nil idlePoller takes none.
type idlePoller struct {
	epoll *os.File
	fd    int // epoll's
	done  chan struct{}

	mu     sync.Mutex
	parked map[ticket]func()
	last   ticket
}

// newIdlePoller returns nil if the kernel has no room for one.
func newIdlePoller() *idlePoller {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil
	}
	_ = unix.SetNonblock(fd, true) // so that Go polls it
	l := &idlePoller{epoll: os.NewFile(uintptr(fd), "epoll"), fd: fd, done: make(chan struct{}), parked: map[ticket]func(){}}
	raw, err := l.epoll.SyscallConn()
	if err != nil || l.epoll.SetDeadline(time.Time{}) != nil { // which fails unless Go does poll it
		_ = l.epoll.Close()
		return nil
	}
	go func() {
		defer close(l.done)
		_ = raw.Read(l.wakeReady) // until it is closed
	}()
	return l
}

// close must wait until every pump has ended.
func (l *idlePoller) close() {
	if l != nil {
		_ = l.epoll.Close()
		<-l.done
	}
}

func (l *idlePoller) wakeReady(epoll uintptr) (done bool) {
	var events [64]unix.EpollEvent
	for {
		n, err := unix.EpollWait(int(epoll), events[:], 0)
		if n <= 0 && !errors.Is(err, unix.EINTR) {
			return false
		}
		for _, e := range events[:max(n, 0)] {
			l.mu.Lock()
			l.resume(ticket(e.Fd))
			l.mu.Unlock()
		}
	}
}

// park calls resume on a new goroutine once p's source has something to tell, or
// wake is called. It reports false if it will not.
func (l *idlePoller) park(p *pump, resume func()) bool {
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.last++; l.last == 0 || l.parked[l.last] != nil; {
		l.last++
	}
	if l.watch(p.src.raw, l.last) != nil {
		return false
	}
	p.ticket, l.parked[l.last] = l.last, resume
	return true
}

func (l *idlePoller) watch(socket syscall.RawConn, t ticket) (err error) {
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT, Fd: int32(t)}
	closed := socket.Control(func(fd uintptr) {
		if err = unix.EpollCtl(l.fd, unix.EPOLL_CTL_MOD, int(fd), &event); errors.Is(err, unix.ENOENT) {
			err = unix.EpollCtl(l.fd, unix.EPOLL_CTL_ADD, int(fd), &event)
		}
	})
	return errors.Join(closed, err)
}

// wake must follow the closing of p's source, of which epoll tells nothing.
func (l *idlePoller) wake(p *pump) {
	if l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.resume(p.ticket)
	}
}

// resume does nothing for a ticket that was used.
func (l *idlePoller) resume(t ticket) {
	if resume := l.parked[t]; resume != nil {
		delete(l.parked, t)
		go resume()
	}
}
