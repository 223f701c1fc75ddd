package main

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"sbx/internal/dev/testnet"
	"sbx/internal/doctor"
	"sbx/launcher"
)

// A faultyUser is a user whose sbx starts with a fault.
type faultyUser struct {
	*testing.T
	sbx, home string
	fault     fault
}

// withFault runs test in a closed network.
func withFault(t *testing.T, f fault, test func(faultyUser)) {
	t.Parallel()
	sbx, err := binary()
	if err != nil {
		t.Fatal(err)
	}
	testnet.Run(t, func(*testnet.Network) {
		p := faultyUser{t, sbx, t.TempDir(), f}
		p.write("project/README", "")
		test(p)
	})
}

func (p faultyUser) write(name, text string) {
	file := filepath.Join(p.home, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(text), 0o600)); err != nil {
		p.Fatal(err)
	}
}

func (p faultyUser) withoutFault() faultyUser {
	p.fault = fault{}
	return p
}

func (p faultyUser) exec(args ...string) (code int, stdout, stderr string) {
	p.Helper()
	cmd, err := p.fault.command(p.Context(), p.sbx, args)
	if err != nil {
		p.Fatal(err)
	}
	var out, errOut strings.Builder
	cmd.Dir, cmd.Stdout, cmd.Stderr = filepath.Join(p.home, "project"), &out, &errOut
	cmd.Env = append(cmd.Env, "HOME="+p.home, "PATH=/usr/bin:/bin", "GORACE=atexit_sleep_ms=0")
	if err := cmd.Run(); cmd.ProcessState == nil {
		p.Fatal(err)
	}
	return cmd.ProcessState.ExitCode(), out.String(), errOut.String()
}

// ran runs a command that leaves a trace.
func (p faultyUser) ran() (ran bool, code int, stderr string) {
	code, _, stderr = p.exec("run", "--", "touch", "ran")
	return os.Remove(filepath.Join(p.home, "project", "ran")) == nil, code, stderr
}

// diagnose returns the first check of `sbx doctor` that matches.
func (p faultyUser) diagnose(wantCode int, match func(doctor.Check) bool) doctor.Check {
	p.Helper()
	code, stdout, stderr := p.exec("doctor", "--json")
	var report doctor.Report
	err := json.Unmarshal([]byte(stdout), &report)
	i := slices.IndexFunc(report.Checks, match)
	if err != nil || i < 0 || code != wantCode || report.OK != (code == 0) {
		p.Fatalf("doctor exited %d, want %d and another finding:\n%s%s", code, wantCode, stdout, stderr)
	}
	return report.Checks[i]
}

// refused checks that a run stops before its command, for the cause that the
// doctor finds and with the doctor's advice, which it returns.
func (p faultyUser) refused(cause string) (advice string) {
	p.Helper()
	ran, code, stderr := p.ran()
	message, advice, _ := strings.Cut(strings.TrimSpace(stderr), "\nsbx: hint: ")
	if ran || code != 125 || !strings.Contains(message, cause) || advice == "" {
		p.Fatalf("command ran: %t, exit code %d; want 125, %q and a hint:\n%s", ran, code, cause, stderr)
	}
	check := p.diagnose(1, func(c doctor.Check) bool { return c.State == doctor.Failed })
	if !strings.Contains(check.Detail, cause) || check.Fix != advice {
		p.Fatalf("sbx run said:\n%s\nsbx doctor said:\n%s\n%s", stderr, check.Detail, check.Fix)
	}
	return advice
}

func refusing(call uint32, errno unix.Errno, args ...argument) fault {
	return fault{Refuse: &refusal{call, errno, args}}
}

func TestFaultAtEachStep(t *testing.T) {
	for name, c := range map[string]struct {
		fault  fault
		step   launcher.Step
		advice string // a pattern, where the advice does not depend on this machine
	}{
		"clone":           {refusing(unix.SYS_CLONE, unix.EPERM, argument{0, unix.CLONE_NEWUSER, unix.CLONE_NEWUSER}), launcher.StepNamespaces, ""},
		"no such kind":    {refusing(unix.SYS_CLONE, unix.EINVAL, argument{0, unix.CLONE_NEWUSER, unix.CLONE_NEWUSER}), launcher.StepNamespaces, "CONFIG_USER_NS"},
		"mount":           {refusing(unix.SYS_MOUNT, unix.EACCES), launcher.StepPrivileges, ""},
		"close_range":     {refusing(unix.SYS_CLOSE_RANGE, unix.ENOSYS), launcher.StepPrivileges, ""},
		"loopback":        {refusing(unix.SYS_IOCTL, unix.EPERM, equal(1, unix.SIOCSIFFLAGS)), launcher.StepNetwork, ""},
		"mount_setattr":   {refusing(unix.SYS_MOUNT_SETATTR, unix.ENOSYS), launcher.StepFiles, ""},
		"pivot_root":      {refusing(unix.SYS_PIVOT_ROOT, unix.EPERM), launcher.StepFiles, ""},
		"hand-over":       {refusing(unix.SYS_SENDMSG, unix.ENOMEM), launcher.StepNamespaces, "out of memory"},
		"capabilities":    {refusing(unix.SYS_PRCTL, unix.EPERM, equal(0, unix.PR_CAPBSET_DROP)), launcher.StepDrop, ""},
		"no_new_privs":    {refusing(unix.SYS_PRCTL, unix.EINVAL, equal(0, unix.PR_SET_NO_NEW_PRIVS)), launcher.StepDrop, ""},
		"landlock":        {refusing(unix.SYS_LANDLOCK_RESTRICT_SELF, unix.E2BIG), launcher.StepLandlock, "16 layers"},
		"seccomp":         {refusing(unix.SYS_SECCOMP, unix.EINVAL), launcher.StepSeccomp, "CONFIG_SECCOMP_FILTER"},
		"ptrace":          {refusing(unix.SYS_PTRACE, unix.EPERM, equal(0, unix.PTRACE_DETACH)), launcher.StepLimits, "without that limit"},
		"no namespaces":   {fault{Host: noNamespaces}, launcher.StepNamespaces, `user\.max_user_namespaces=\d+ \| sudo tee`},
		"covered proc":    {fault{Host: coveredProc}, launcher.StepProc, `systempaths=unconfined|unmask=ALL|procMount`},
		"not a container": {fault{Host: coveredProc, Bare: true}, launcher.StepProc, `(?s)covered by another mount.*systempaths=unconfined`},
		"ubuntu": {
			fault{Host: restrictedByAppArmor, Bare: true, Refuse: &refusal{unix.SYS_MOUNT, unix.EACCES, nil}}, launcher.StepPrivileges,
			`(?s)AppArmor restricts.*(profile sbx "/[^"]*sbx" flags=\(unconfined\) \{\s+userns,.*apparmor_parser -r|Have root install sbx)`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			withFault(t, c.fault, func(p faultyUser) {
				if ran, code, stderr := p.withoutFault().ran(); !ran || code != 0 {
					testnet.Lacks(t, "a run fails even without the fault: "+stderr)
				}
				switch c.step {
				case launcher.StepLandlock:
					if check := p.withoutFault().diagnose(0, named("landlock")); !strings.HasPrefix(check.Detail, "version") {
						testnet.Lacks(t, "the kernel has no Landlock")
					}
				case launcher.StepLimits:
					p.write(".config/sbx/config.toml", "[profile.default]\npids = 512\n")
				}
				if advice := p.refused("cannot " + string(c.step) + ": "); !regexp.MustCompile(c.advice).MatchString(advice) {
					t.Errorf("the advice does not match %s:\n%s", c.advice, advice)
				}
			})
		})
	}
}

func named(name string) func(doctor.Check) bool {
	return func(c doctor.Check) bool { return c.Name == name }
}

// This step alone goes on while the command runs.
func TestFaultInRemountingEndsTheCommand(t *testing.T) {
	withFault(t, refusing(unix.SYS_PPOLL, unix.EINVAL), func(p faultyUser) {
		code, stdout, stderr := p.exec("run", "--", "sh", "-c", "sleep 30; echo survived")
		if code != 125 || stdout != "" || !strings.Contains(stderr, string(launcher.StepRemount)) || !strings.Contains(stderr, "sbx: hint: ") {
			t.Errorf("exit code %d:\n%s%s", code, stdout, stderr)
		}
	})
}

func TestFaultOfNoNetfilter(t *testing.T) {
	noNetfilter := refusing(unix.SYS_SOCKET, unix.EPROTONOSUPPORT, equal(0, unix.AF_NETLINK), equal(2, unix.NETLINK_NETFILTER))
	withFault(t, noNetfilter, func(p faultyUser) {
		testnet.Program(t, "curl")
		const script = `
			try() { name=$1; shift; curl -sf -m 10 -o /dev/null "$@"; echo "$name $?"; }
			try allowed http://a.test/
			try denied http://b.test/
			try name --noproxy '*' http://a.test/
			try address --noproxy '*' http://203.0.113.11/`
		args := []string{"run", "--allow", "a.test", "--", "sh", "-c", script}

		// With curl, 22 is an error page and 7 is no connection.
		code, stdout, stderr := p.exec(args...)
		if code != 0 || stdout != "allowed 0\ndenied 22\nname 7\naddress 7\n" || len(regexp.MustCompile(`(?m)^.*nftables.*$`).FindAllString(stderr, -1)) != 1 {
			t.Errorf("exit code %d, and want one line on nftables:\n%s%s", code, stdout, stderr)
		}
		if check := p.diagnose(0, named("capture")); check.State != doctor.Warning || !strings.Contains(check.Fix, "modprobe") {
			t.Errorf("the doctor found %+v", check)
		}

		if p.withoutFault().diagnose(0, named("capture")).State != doctor.OK {
			testnet.Lacks(t, "the kernel has no nftables for the control")
		}
		if _, stdout, stderr := p.withoutFault().exec(args...); !strings.Contains(stdout, "name 0\n") || strings.Contains(stderr, "nftables") {
			t.Errorf("without the fault:\n%s%s", stdout, stderr)
		}
	})
}

func TestFaultsThatOnlyWeaken(t *testing.T) {
	for name, f := range map[string]fault{
		"landlock": refusing(unix.SYS_LANDLOCK_CREATE_RULESET, unix.ENOSYS),
		"inotify":  refusing(unix.SYS_INOTIFY_INIT1, unix.EMFILE),
	} {
		t.Run(name, func(t *testing.T) {
			withFault(t, f, func(p faultyUser) {
				if ran, code, stderr := p.ran(); !ran || code != 0 {
					t.Errorf("exit code %d:\n%s", code, stderr)
				}
				if check := p.diagnose(0, named(name)); check.State != doctor.Warning || check.Fix == "" {
					t.Errorf("the doctor found %+v", check)
				}
			})
		})
	}
}

// A call that is refused with no error leaves its layer out and tells nobody.
func TestFaultsThatOnlyTheProbeFinds(t *testing.T) {
	for name, f := range map[string]fault{
		"seccomp":    refusing(unix.SYS_SECCOMP, 0),
		"landlock":   refusing(unix.SYS_LANDLOCK_RESTRICT_SELF, 0),
		"files":      refusing(unix.SYS_MOUNT_SETATTR, 0),
		"privileges": refusing(unix.SYS_PRCTL, 0, equal(0, unix.PR_CAPBSET_DROP), argument{1, ^uint32(7), 0}),
	} {
		t.Run(name, func(t *testing.T) {
			withFault(t, f, func(p faultyUser) {
				if check := p.withoutFault().diagnose(0, named(name)); strings.HasPrefix(check.Detail, "not available") {
					testnet.Lacks(t, check.Detail)
				}
				if check := p.diagnose(1, named(name)); check.State != doctor.Failed || !strings.Contains(check.Detail, "does not hold") {
					t.Errorf("the doctor found %+v", check)
				}
			})
		})
	}
}

func TestFaultOfABuildWithoutCgo(t *testing.T) {
	testnet.Slow(t)
	testnet.Program(t, "go")
	t.Parallel()
	p := faultyUser{T: t, sbx: filepath.Join(t.TempDir(), "sbx"), home: t.TempDir()}
	build := exec.Command("go", "build", "-buildvcs=false", "-o", p.sbx, ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	p.write("project/README", "")
	if advice := p.refused("built without cgo"); !strings.Contains(advice, "CGO_ENABLED=1") {
		t.Errorf("the advice is %q", advice)
	}
}
