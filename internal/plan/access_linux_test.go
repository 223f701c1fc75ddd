package plan

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"sbx/internal/dev/testnet"
)

const inNamespace = "SBX_TEST_IN_NAMESPACE"

// rerunAs runs the test again in new user and mount namespaces, as the user id.
func rerunAs(t *testing.T, id int) {
	child := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), inNamespace+"=1")
	child.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: id, HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: id, HostID: os.Getegid(), Size: 1}},
	}
	if out, err := child.CombinedOutput(); child.ProcessState == nil {
		testnet.Lacks(t, "no user namespaces: "+err.Error())
	} else if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestPermissions(t *testing.T) {
	if os.Geteuid() == 0 { // root needs no permissions
		rerunAs(t, 1000)
		return
	}
	root := plant(t, "locked/ d/f")
	must(t, root.Chmod("locked", 0o555))
	for text, want := range map[string]string{
		"write locked/x":                    `permission to change "locked"`,
		"move locked d/locked":              `permission to change "locked"`,
		"chmod locked 755; write locked/x":  "",
		"chmod d 600; delete d/f":           `permission to enter "d"`,
		"chmod d/f 200; copy d/f unwritten": `permission to read "d/f"`,
	} {
		expect(t, Check(root, script(text), Policy{}), text, want)
	}
}

// A bind mount has the device of the directory around it, so stat cannot tell.
func TestMountPoints(t *testing.T) {
	if os.Getenv(inNamespace) == "" {
		rerunAs(t, 0)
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
