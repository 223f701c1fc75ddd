//go:build !linux

package proxy

// Without epoll, an idle pump keeps a goroutine.
type idlePoller struct{}

func newIdlePoller() *idlePoller            { return nil }
func (*idlePoller) close()                  {}
func (*idlePoller) park(*pump, func()) bool { return false }
func (*idlePoller) wake(*pump)              {}
