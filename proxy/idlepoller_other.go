//go:build !linux

package proxy

import (
	"errors"
	"syscall"
)

// Without epoll there is no idlePoller, and an idle pump keeps its goroutine.
type idlePoller struct{}

func newIdlePoller() *idlePoller                         { return nil }
func (*idlePoller) close()                               {}
func (*idlePoller) notify(syscall.RawConn, func()) error { return errors.ErrUnsupported }
