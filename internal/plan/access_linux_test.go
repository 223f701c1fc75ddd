package plan

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// A bind mount has the device of the folder around it, so stat cannot tell.
func TestMountPoints(t *testing.T) {
	const inNamespace = "SBX_TEST_MAY_MOUNT"
	if os.Getenv(inNamespace) == "" {
		child := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^TestMountPoints$")
		child.Env = append(os.Environ(), inNamespace+"=1")
		child.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		}
		if out, err := child.CombinedOutput(); child.ProcessState == nil && os.Getenv("CI") != "true" {
			t.Skipf("no user namespaces: %v", err)
		} else if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	root := plant(t, "a/disk/f")
	disk := root.Name() + "/a/disk"
	must(t, syscall.Mount(disk, disk, "", syscall.MS_BIND, ""))
	t.Cleanup(func() { must(t, syscall.Unmount(disk, 0)) })
	for text, want := range map[string]string{
		"delete! a":                "mount point",
		"move a/disk a/other":      "mount point",
		"move a/disk/f f":          "different file systems",
		"move a/disk/f a/disk/d/g": "",
	} {
		expect(t, Check(root, script(text), Policy{}), text, want)
	}
}
