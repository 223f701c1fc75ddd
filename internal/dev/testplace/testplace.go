// Package testplace starts real places for --on in a closed network, for tests and the benchmark.
// Start at [Start]. Root has to call it, and the process then goes on as an ordinary user.
package testplace

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"sbx/internal/dev/testnet"
)

// UserVariable names that user, who needs subordinate IDs for Podman.
const UserVariable = "SBX_TEST_USER"

// The images that each engine and the cluster have.
const (
	ToolsImage   = "images.test/tools:1"   // BusyBox, bash, curl and git
	BusyBoxImage = "images.test/busybox:1" // with no C library
	LoneImage    = "images.test/lone:1"    // with nothing but /bin/echo
)

// A Place is ready for `sbx run --on`.
type Place struct {
	On  string
	Env []string // for sbx, with PATH
	// Dir belongs to the user, and goes at Close.
	Dir string

	Sent, OwnSystem, Captures bool

	uid, gid int
	path     []string
	cleanups []func()
}

type kind struct {
	Place
	asRoot, asUser func(*Place) error
}

var kinds = map[string]kind{
	"local":      {Place: Place{On: "local", Captures: true}},
	"gvisor":     {Place: Place{On: "gvisor"}, asUser: func(*Place) error { return need("runsc") }},
	"podman":     {Place: Place{On: "podman:" + ToolsImage, OwnSystem: true, Captures: true}, asUser: (*Place).startPodman},
	"docker":     {Place: Place{On: "docker:" + ToolsImage, OwnSystem: true}, asRoot: (*Place).startDocker},
	"docker-far": {Place: Place{On: "docker:" + ToolsImage, OwnSystem: true, Sent: true}, asRoot: (*Place).startDocker},
	"ssh":        {Place: Place{On: "ssh:box", OwnSystem: true, Sent: true, Captures: true}, asUser: (*Place).startSSH},
	VM:           {Place: Place{On: "ssh:vm", OwnSystem: true, Sent: true, Captures: true}, asUser: (*Place).startVM},
	"k8s":        {Place: Place{On: "k8s:" + ToolsImage, OwnSystem: true, Sent: true, Captures: true}, asRoot: (*Place).startCluster},
	"e2b":        {Place: Place{On: "e2b:base", OwnSystem: true, Sent: true, Captures: true}, asUser: (*Place).startE2B},
}

// Names returns those that Start takes, the slowest first.
func Names() []string {
	return []string{"k8s", "docker-far", "docker", "podman", "gvisor", "ssh", "e2b", "local"}
}

// ErrLacks is the error of Start for a program that is not installed.
var ErrLacks = errors.New("is not installed; `.ci/run install` sees to that")

func need(programs ...string) error {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s %w", program, ErrLacks)
		}
	}
	return nil
}

// Start starts the place, and copies into its Dir the files that the user may be unable to read.
func Start(n *testnet.Network, name string, files ...string) (_ *Place, err error) {
	k := kinds[name]
	p := &k.Place
	defer func() {
		if err != nil {
			p.Close()
		}
	}()
	u, err := user.Lookup(os.Getenv(UserVariable))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", UserVariable, err)
	}
	p.uid, _ = strconv.Atoi(u.Uid)
	p.gid, _ = strconv.Atoi(u.Gid)
	if p.Dir, err = os.MkdirTemp("/var/tmp", "sbx-place"); err != nil {
		return nil, err
	}
	// The user could not remove what an engine leaves there.
	if err := p.startUntilClose(exec.Command("sh", "-c", `read _; rm -rf "$0"`, p.Dir), nil); err != nil {
		return nil, err
	}
	err = errors.Join(os.Chmod(p.Dir, 0o755), os.Mkdir(p.file("bin"), 0o755), os.Mkdir(p.file("tmp"), 0o700))
	if len(files) > 0 {
		err = cmp.Or(err, run(exec.Command("cp", slices.Concat([]string{"-rL"}, files, []string{p.Dir})...)))
	}
	err = cmp.Or(err, run(exec.Command("chown", "-R", u.Uid+":"+u.Gid, p.Dir, filepath.Dir(n.CAFile()))))
	if p.path = []string{p.file("bin")}; err == nil && k.asRoot != nil {
		err = k.asRoot(p)
	}
	if err = cmp.Or(err, p.becomeUser(u)); err == nil && k.asUser != nil {
		err = k.asUser(p)
	}
	p.Env = append(p.Env, "USER="+u.Username, "PATH="+strings.Join(p.path, ":")+":/usr/local/bin:/usr/bin:/bin")
	return p, err
}

func (p *Place) becomeUser(u *user.User) error {
	return cmp.Or(os.Chdir(p.Dir), syscall.Setgroups(nil), syscall.Setgid(p.gid), syscall.Setuid(p.uid),
		os.Setenv("HOME", p.Dir), os.Setenv("TMPDIR", p.file("tmp")), os.Setenv("USER", u.Username))
}

// Close ends all that Start has started.
func (p *Place) Close() {
	for _, cleanup := range slices.Backward(p.cleanups) {
		cleanup()
	}
}

func (p *Place) file(name string) string { return filepath.Join(p.Dir, name) }

// Command returns one of the place's own programs, such as kubectl.
func (p *Place) Command(args ...string) *exec.Cmd {
	cmd := exec.Command("env", args...)
	cmd.Dir, cmd.Env = p.Dir, slices.Concat([]string{"HOME=" + p.Dir, "PATH=" + strings.Join(p.path, ":") + ":/usr/bin:/bin"}, p.Env)
	return cmd
}

func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

// startUntilClose starts a program that ends with its stdin, and so also if this process is
// killed. If log is set, it has to print "ready" first.
func (p *Place) startUntilClose(cmd *exec.Cmd, log *bytes.Buffer) error {
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if cmd.SysProcAttr = (&syscall.SysProcAttr{Setsid: true}); log != nil {
		cmd.Stderr = log
	}
	if err := cmp.Or(inErr, outErr, cmd.Start()); err != nil {
		return err
	}
	stop := sync.OnceFunc(func() { _, _ = stdin.Close(), cmd.Wait() })
	if p.cleanups = append(p.cleanups, stop); log == nil {
		return nil
	}
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != "ready\n" {
		stop()
		return fmt.Errorf("%s did not get ready: %s%s", cmd.Args[len(cmd.Args)-1], line, log)
	}
	return nil
}
