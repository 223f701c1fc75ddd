package gateway

import (
	"errors"
	"fmt"
	"net"
	"os"

	"sbx/internal/hint"
)

// checkPeer refuses a process that is another user's, or is in a sandbox.
// A run chooses its own rules, and a service sees all of a run's traffic.
func checkPeer(conn *net.UnixConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) { err = checkPeerSocket(int(fd)) })
	return errors.Join(controlErr, err)
}

func checkUser(uid uint32) error {
	if own := os.Geteuid(); int(uid) != own {
		return hint.With(fmt.Errorf("one side belongs to user %d, and the other to user %d", uid, own),
			"each user needs an `sbx proxy` of their own")
	}
	return nil
}
