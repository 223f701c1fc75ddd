package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"sbx/internal/dev/testnet"
	"sbx/internal/hint"
	"sbx/launcher"
)

const (
	release    = "proc/sys/kernel/osrelease"
	restricted = "proc/sys/kernel/apparmor_restrict_unprivileged_userns"
)

// machine returns a host with sbx at self, whose files are all root's. The
// facts are names and contents in turn.
func machine(self string, facts ...string) host {
	files := fstest.MapFS{}
	facts = append([]string{release, "6.8.0-31-generic", relative(self), "", "usr/local/bin/x", "", "opt/x", ""}, facts...)
	for ; len(facts) > 0; facts = facts[2:] {
		files[facts[0]] = &fstest.MapFile{Data: []byte(facts[1] + "\n"), Mode: 0o755, Sys: &syscall.Stat_t{}}
		for dir := facts[0]; dir != "."; {
			dir = path.Dir(dir)
			files[dir] = &fstest.MapFile{Mode: fs.ModeDir | 0o755, Sys: &syscall.Stat_t{}}
		}
	}
	return host{files: files, self: self, uid: 1000}
}

func TestFix(t *testing.T) {
	for _, c := range []struct {
		step  launcher.Step
		errno syscall.Errno
		facts []string
		want  string
	}{
		{launcher.StepPrivileges, syscall.EACCES, []string{restricted, "1"}, `profile sbx "/usr/bin/sbx"`},
		{launcher.StepNamespaces, syscall.EACCES, []string{restricted, "1"}, `profile sbx "/usr/bin/sbx"`},
		{launcher.StepNetwork, syscall.EPERM, []string{restricted, "1"}, `profile sbx "/usr/bin/sbx"`},
		{launcher.StepPrivileges, syscall.EACCES, []string{restricted, "0"}, "journalctl"},
		{launcher.StepPrivileges, syscall.EACCES, []string{restricted, "1", "proc/self/attr/current", "sbx (unconfined)"}, "journalctl"},
		{launcher.StepFiles, syscall.EACCES, []string{restricted, "1", ".dockerenv", ""}, "--read"},
		{launcher.StepNamespaces, syscall.EPERM, []string{"proc/sys/kernel/unprivileged_userns_clone", "0"}, "echo kernel.unprivileged_userns_clone=1 |"},
		{launcher.StepNamespaces, syscall.ENOSPC, []string{"proc/sys/user/max_user_namespaces", "0"}, "echo user.max_user_namespaces=15000 |"},
		{launcher.StepNamespaces, syscall.ENOSPC, []string{"proc/sys/user/max_net_namespaces", "0", ".dockerenv", ""}, "is 0). Change that, on the container's host"},
		{launcher.StepNamespaces, syscall.ENOSPC, []string{"proc/sys/user/max_user_namespaces", "100"}, "Too many"},
		{launcher.StepNamespaces, syscall.EAGAIN, nil, "ulimit -u"},
		{launcher.StepNamespaces, syscall.EPERM, nil, "chroot"},
		{launcher.StepNamespaces, syscall.EPERM, []string{"proc/self/status", "Name:\tsbx\nSeccomp:\t2"}, "RestrictNamespaces="},
		{launcher.StepNamespaces, syscall.EPERM, []string{".dockerenv", ""}, "docker run --security-opt seccomp=unconfined --security-opt apparmor=unconfined"},
		{launcher.StepNamespaces, syscall.EPERM, []string{"proc/1/cmdline", "sbx-init\x00", ".dockerenv", ""}, "--nested"},
		{launcher.StepPrivileges, syscall.EACCES, []string{".dockerenv", "", restricted, "1"}, "profile sbx-container flags="},
		{launcher.StepProc, syscall.EPERM, []string{".dockerenv", ""}, "systempaths=unconfined"},
		{launcher.StepProc, syscall.EPERM, []string{"run/.containerenv", ""}, "unmask=ALL"},
		{launcher.StepProc, syscall.EPERM, []string{"var/run/secrets/kubernetes.io/x", "", ".dockerenv", ""}, "procMount: Unmasked"},
		{launcher.StepProc, syscall.EPERM, []string{"proc/1/cgroup", "0::/kubepods/pod1"}, "hostUsers: false"},
		{launcher.StepProc, syscall.EPERM, []string{"run/systemd/container", "lxc"}, "Allow nesting"},
		{launcher.StepProc, syscall.EPERM, []string{"proc/self/mountinfo", "1 2 0:5 /null /proc/kcore rw - tmpfs"}, "ProtectKernelTunables="},
		{launcher.StepProc, syscall.EPERM, []string{"proc/self/mountinfo", "1 2 0:5 / /proc/sys/fs/binfmt_misc rw - autofs"}, "journalctl"},
		{launcher.StepNamespaces, syscall.EINVAL, []string{release, "4.4.0-19041-Microsoft"}, "wsl --set-version NAME 2"},
		{launcher.StepFiles, syscall.ENOSYS, []string{release, "5.10.16.3-microsoft-standard-WSL2"}, "wsl --update"},
		{launcher.StepFiles, syscall.ENOSYS, []string{release, "5.11.22"}, "Linux 5.12 or later"},
		{launcher.StepFiles, syscall.ENOENT, []string{release, "5.12.0"}, "--read"},
		{launcher.StepLimits, 0, nil, "unified_cgroup_hierarchy"},
		{launcher.StepLimits, 0, []string{"sys/fs/cgroup/cgroup.controllers", "pids"}, "systemd-run --user --scope -p Delegate=yes"},
		{launcher.StepLimits, 0, []string{release, "6.6.87.2-microsoft-standard-WSL2", "run/systemd/container", "wsl"}, "cgroup_no_v1=all"},
		{launcher.StepLimits, 0, []string{release, "6.6.87.2-microsoft-standard-WSL2", "sys/fs/cgroup/cgroup.controllers", ""}, "systemd=true"},
	} {
		cause := fmt.Errorf("run: %w", &launcher.SetupError{Step: c.step, Err: os.NewSyscallError("call", c.errno)})
		err := machine("/usr/bin/sbx", c.facts...).explain(cause)
		if !errors.Is(err, cause) || !strings.Contains(hint.Of(err), c.want) {
			t.Errorf("%v with %q: want %q in:\n%s", cause, c.facts, c.want, hint.Of(err))
		}
	}
}

func TestExplainLeavesOtherErrorsAlone(t *testing.T) {
	hinted := hint.With(&launcher.SetupError{Step: launcher.StepFiles, Err: syscall.EPERM}, "its own")
	if Explain(nil) != nil || hint.Of(Explain(syscall.EPERM)) != "" || hint.Of(Explain(hinted)) != "its own" {
		t.Error("an error was changed")
	}
}

func TestProfileIsOnlyForAPathThatRootControls(t *testing.T) {
	const self = "/srv/tools/sbx"
	if fix := machine(self).appArmorFix(); !strings.Contains(fix, `"`+self+`"`) || strings.Contains(fix, "install") {
		t.Errorf("for root's own path:\n%s", fix)
	}
	for name, weaken := range map[string]func(*fstest.MapFile){
		"owner":  func(f *fstest.MapFile) { f.Sys = &syscall.Stat_t{Uid: 1000} },
		"group":  func(f *fstest.MapFile) { f.Mode |= 0o020 },
		"others": func(f *fstest.MapFile) { f.Mode |= 0o002 | fs.ModeSticky },
	} {
		for part, want := range map[string]string{"srv": "/usr/local/bin/sbx", "srv/tools": "/usr/local/bin/sbx", "srv/tools/sbx": "/usr/local/bin/sbx", "srv usr/local": "/opt/sbx/sbx", ".": ""} {
			h := machine(self)
			for file := range strings.FieldsSeq(part) {
				weaken(h.files.(fstest.MapFS)[file])
			}
			fix := h.appArmorFix()
			install, profile := strings.Index(fix, self+" "+want), strings.Index(fix, `profile sbx "`+want+`"`)
			if want == "" && strings.Contains(fix, "userns,") || want != "" && (install < 0 || profile < install) {
				t.Errorf("with %s writable by its %s:\n%s", part, name, fix)
			}
		}
	}
}

// paste runs the commands of a fix with a sudo that only takes notes.
func paste(t *testing.T, fix string) (arguments, profile string) {
	t.Helper()
	script := `sudo() { printf '<%s>' "$@" >>arguments; if [ "$1" = tee ]; then cat >profile; fi; }` + "\n"
	for line := range strings.Lines(fix) {
		if strings.HasPrefix(line, "  ") {
			script += line
		}
	}
	shell := exec.Command("bash", "-ec", script)
	shell.Dir = t.TempDir()
	if out, err := shell.CombinedOutput(); err != nil || len(out) > 0 {
		t.Fatalf("%v\n%s\n%s", err, out, script)
	}
	if files, _ := os.ReadDir(shell.Dir); len(files) != 2 {
		t.Fatalf("the commands made %v", files)
	}
	made := host{files: os.DirFS(shell.Dir)}
	return made.read("arguments"), made.read("profile")
}

func TestPathsStayText(t *testing.T) {
	for _, name := range []string{"*", "{a,b}", "@{HOME}", `a"b`, "a'b", "$(touch x)", "a\n  touch x", `a\b`, "[a]", "\x1b[2J"} {
		self := "/srv/" + name + "/sbx"
		arguments, profile := paste(t, machine(self).appArmorFix())
		if !strings.Contains(arguments, "<"+self+"></usr/local/bin/sbx>") || !strings.Contains(profile, `profile sbx "/usr/local/bin/sbx" flags=`) {
			t.Errorf("%q gave %q and:\n%s", self, arguments, profile)
		}
	}
}

func TestProfilesCompile(t *testing.T) {
	unpacked := filepath.Join(testnet.Tools(), "apparmor")
	parser := filepath.Join(unpacked, "sbin", "apparmor_parser")
	version, err := exec.Command(parser, "--version").Output()
	if err != nil {
		testnet.Lacks(t, "apparmor_parser is not in "+unpacked+"; `.ci/run install` puts it there")
	}
	for _, fix := range []string{machine("/opt/my tools/sbx").appArmorFix(), loadProfile("sbx-container", "")} {
		_, profile := paste(t, fix)
		if strings.Contains(string(version), "version 3") { // which can still check the rest
			profile = strings.NewReplacer("abi/4.0", "abi/3.0", "userns,", "").Replace(profile)
		}
		file := filepath.Join(t.TempDir(), "profile")
		if err := os.WriteFile(file, []byte(profile), 0o600); err != nil {
			t.Fatal(err)
		}
		compile := exec.Command(parser, "--config-file", os.DevNull, "--base", filepath.Join(unpacked, "etc", "apparmor.d"),
			"--skip-kernel-load", "--skip-cache", file)
		if out, err := compile.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s\n%s", err, out, profile)
		}
	}
}
