package proxy

import (
	"net/netip"
	"syscall"
	"testing"
)

func TestKeepAliveIsUnderAMinute(t *testing.T) {
	r := newRig(t, "")
	conn := must(new(Server).dialAddress(t.Context(), netip.MustParseAddrPort(r.addr)))
	defer conn.Close()
	must(0, must(conn.(syscall.Conn).SyscallConn()).Control(func(fd uintptr) {
		on := must(syscall.GetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_KEEPALIVE))
		idle := must(syscall.GetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_KEEPIDLE))
		if on == 0 || idle >= 60 {
			t.Errorf("keep-alive is %d, after %d seconds", on, idle)
		}
	}))
}
