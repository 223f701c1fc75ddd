package gateway

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"sbx/internal/dev/testnet"
)

func TestPeers(t *testing.T) {
	r := newRig(t)
	s, _ := r.serve("")
	// Only the check of the peer is left to keep another user out.
	check(os.Chmod(r.paths.State, 0o755))
	check(os.Chmod(s.Socket(), 0o666))
	uid, gid := os.Geteuid(), os.Getegid()
	for name, c := range map[string]struct {
		attr            syscall.SysProcAttr
		service, client string
	}{
		"the same user": {service: "the run's log is /none", client: "<nil>"},
		"another user":  {syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}, "belongs to user 65534", "belongs to user 0"},
		"a sandbox": {syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}},
		}, "same user namespace", "same user namespace"},
	} {
		t.Run(name, func(t *testing.T) {
			if c.attr.Credential != nil {
				testnet.NeedsRoot(t)
			}
			child := exec.Command("/proc/self/exe")
			child.Env, child.Dir, child.SysProcAttr = []string{childVariable + "=" + s.Socket(), "GORACE=atexit_sleep_ms=0"}, "/", &c.attr
			out, err := child.CombinedOutput()
			if child.Process == nil {
				testnet.Lacks(t, "cannot start such a process: "+err.Error())
			}
			service, client, _ := strings.Cut(string(out), "\n")
			if !strings.Contains(service, c.service) || !strings.Contains(client, c.client) {
				t.Errorf("got %s, want %q and %q", out, c.service, c.client)
			}
		})
	}
}
