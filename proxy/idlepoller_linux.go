package proxy

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// An idlePoller waits for all of a server's idle sockets in one epoll set. With a
// goroutine for each, idle tunnels take nearly a third more memory.
type idlePoller struct {
	epoll *os.File
	fd    int // epoll's
	done  chan struct{}

	mu      sync.Mutex
	waiting map[int32]func() // by descriptor; a closed one's stays until the number is reused
}

// newIdlePoller returns nil if there is no descriptor for it.
func newIdlePoller() *idlePoller {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil
	}
	_ = unix.SetNonblock(fd, true) // so that Go polls it
	p := &idlePoller{epoll: os.NewFile(uintptr(fd), "epoll"), fd: fd, done: make(chan struct{}), waiting: map[int32]func(){}}
	raw, err := p.epoll.SyscallConn()
	if err != nil || p.epoll.SetDeadline(time.Time{}) != nil { // which fails unless Go does poll it
		_ = p.epoll.Close()
		return nil
	}
	go func() {
		defer close(p.done)
		_ = raw.Read(p.dispatch) // until it is closed
	}()
	return p
}

// close must not be called while anything waits.
func (p *idlePoller) close() {
	_ = p.epoll.Close()
	<-p.done
}

// notify calls ready, which must not block, once socket can be read. It may call
// it too early.
func (p *idlePoller) notify(socket syscall.RawConn, ready func()) (err error) {
	closed := socket.Control(func(fd uintptr) {
		event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT, Fd: int32(fd)}
		p.mu.Lock()
		p.waiting[event.Fd] = ready
		p.mu.Unlock()
		if err = unix.EpollCtl(p.fd, unix.EPOLL_CTL_MOD, int(fd), &event); errors.Is(err, unix.ENOENT) {
			err = unix.EpollCtl(p.fd, unix.EPOLL_CTL_ADD, int(fd), &event)
		}
	})
	return errors.Join(closed, err)
}

// dispatch handles the events that have come. It returns false, to wait for more.
func (p *idlePoller) dispatch(epoll uintptr) bool {
	var events [64]unix.EpollEvent
	for {
		n, err := unix.EpollWait(int(epoll), events[:], 0)
		if n <= 0 && !errors.Is(err, unix.EINTR) {
			return false
		}
		p.mu.Lock()
		for _, event := range events[:max(n, 0)] {
			if ready := p.waiting[event.Fd]; ready != nil {
				delete(p.waiting, event.Fd)
				ready()
			}
		}
		p.mu.Unlock()
	}
}
