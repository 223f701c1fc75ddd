//go:build linux

package apply

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"sbx/internal/dev/testnet"
	"sbx/internal/hint"
	"sbx/internal/plan"
)

const mountsVariable = "SBX_TEST_APPLY_MOUNTS"

// withMounts runs the test again in namespaces of its own, as an ordinary user
// whose one privilege is to mount.
func withMounts(t *testing.T, test func(mount func(size string) string)) {
	if os.Getenv(mountsVariable) != "" {
		test(func(size string) string {
			dir := scratch(t, "")
			if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=755,size="+size); err != nil {
				testnet.Lacks(t, "cannot mount a tmpfs: "+err.Error())
			}
			t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
			return dir
		})
		return
	}
	cmd := exec.Command("/proc/self/exe", "-test.v", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	cmd.Env = append(os.Environ(), mountsVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: 1000, HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: 1000, HostID: os.Getegid(), Size: 1}},
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN},
	}
	out, err := cmd.CombinedOutput()
	if _, ran := errors.AsType[*exec.ExitError](err); ran {
		t.Fatalf("%s", out)
	} else if err != nil {
		testnet.Lacks(t, "cannot make a user namespace: "+err.Error())
	}
	if !bytes.Contains(out, []byte("--- PASS: "+t.Name())) {
		testnet.RepeatSkip(t, string(out))
	}
}

// fill leaves so many pages free on the disk of dir.
func fill(t *testing.T, dir string, pages int) {
	var st unix.Statfs_t
	must(t, unix.Statfs(dir, &st))
	size := max(0, int(st.Bavail)-pages) * int(st.Bsize)
	must(t, os.WriteFile(filepath.Join(dir, "filler"), make([]byte, size), 0o600))
}

func TestDiskFullAtEveryPage(t *testing.T) {
	withMounts(t, func(mount func(string) string) {
		a, b := mount("2m"), mount("2m")
		for _, disks := range []struct{ state, full string }{{a, a}, {b, a}, {b, b}} {
			for _, goal := range []State{Applied, RolledBack} {
				for pages := 0; ; pages++ {
					req := sample(t, a, disks.state)
					old, from := exactly(t, req.Root), Untouched
					if goal == RolledBack {
						must(t, Apply(t.Context(), req))
						from = Applied
					}
					before := exactly(t, req.Root)
					fill(t, disks.full, pages)
					err := reach(t.Context(), realSystem(), goal, req)
					wipe(t, filepath.Join(disks.full, "filler"))
					if err == nil && (pages > 0 || goal == RolledBack) { // a rollback reuses the journal's space
						mustHaveReached(t, goal, req, old)
						break
					}
					if !errors.Is(err, unix.ENOSPC) || hint.Of(err) == "" || pages > 50 {
						t.Fatalf("%v with %d pages free: %v", goal, pages, err)
					}
					mustBeIn(t, req.Dir, from)
					exactly(t, req.Root).mustBe(t, before)
				}
			}
		}
	})
}

func TestSpace(t *testing.T) {
	withMounts(t, func(mount func(string) string) {
		small, large := mount("1m"), mount("8m")
		for i, c := range []struct {
			root, state string
			totals      plan.Totals
			fits        bool
		}{
			{small, large, plan.Totals{Backup: 2 << 20}, true},
			{small, small, plan.Totals{Backup: 2 << 20}, true},
			{large, small, plan.Totals{Backup: 2 << 20}, false},
			{small, large, plan.Totals{Bytes: 2 << 20}, false},
			{small, small, plan.Totals{Bytes: 2 << 20}, false},
		} {
			if err := CheckSpace(c.root, filepath.Join(c.state, "plans", strconv.Itoa(i)), c.totals); (err == nil) != c.fits {
				t.Errorf("case %d: %v", i, err)
			}
		}
	})
}

func TestTwoMountsOfOneDisk(t *testing.T) {
	withMounts(t, func(mount func(string) string) {
		disk, second := mount("1m"), mount("1m")
		must(t, unix.Mount(disk, second, "", unix.MS_BIND, ""))
		defer func() { must(t, unix.Unmount(second, unix.MNT_DETACH)) }()
		roundTrip(t, sample(t, disk, second))
	})
}
