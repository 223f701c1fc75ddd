package launcher

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/dev/testnet"
)

// withAndWithoutLandlock runs test with Landlock and without, so that neither
// Landlock nor the mounts hide a hole in the other.
func withAndWithoutLandlock(t *testing.T, test func(*testing.T, *testSandbox)) {
	t.Run("landlock", func(t *testing.T) { test(t, newTestSandbox(t)) })
	t.Run("mounts alone", func(t *testing.T) {
		b := newTestSandbox(t)
		b.landlock = 0
		test(t, b)
	})
}

func TestOnlyMountsAreVisible(t *testing.T) {
	withAndWithoutLandlock(t, func(t *testing.T, b *testSandbox) {
		secret, shared := write(t, tempDir(t)+"/secret", "s3cret"), write(t, tempDir(t)+"/shared", "data")
		b.add(ReadOnly, filepath.Dir(shared))
		b.outside("cat "+secret+" && touch "+shared+" && echo", "s3cret\n")
		b.inside("cat "+secret, "No such file")
		b.inside("cat "+shared+" && touch "+shared, "Read-only file system")
		b.inside("touch /usr/new /new /dev/new 2>&1 | grep -c Read-only", "3")
		b.inside("touch new /tmp/new && mkdir d && mv new d && echo done", "done")
	})
}

func TestCommandHasNoPrivileges(t *testing.T) {
	b := newTestSandbox(t)
	b.inside("id -u", fmt.Sprint(os.Geteuid()))
	b.inside("grep -c '^Cap.*\t0000000000000000' /proc/self/status", "5")
	b.inside("grep NoNewPrivs /proc/self/status", "\t1")
	b.inside("grep -c '^CapEff.*\t0000000000000000' /proc/1/status", "0") // the control: init has some
}

func TestCommandCannotReachInitOrTheHost(t *testing.T) {
	withAndWithoutLandlock(t, func(t *testing.T, b *testSandbox) {
		leaked, err := unix.Open("/", unix.O_RDONLY, 0) // without close-on-exec, as from a careless parent
		must(t, err)
		defer unix.Close(leaked)
		leaked, err = unix.FcntlInt(uintptr(leaked), unix.F_DUPFD, 100)
		must(t, err)
		defer unix.Close(leaked)
		b.outside("ls /proc/self/fd", fmt.Sprint(leaked))
		b.inside("echo $(ls /proc/self/fd) end", "0 1 2 3 end") // 3 is ls's own
		b.inside("$PROBE probe take-from-init -", "EPERM")
		// Each follows one that init handles, and blocks all others for.
		b.inside("for round in $(seq 100); do for n in $(seq 64); do kill -USR1 1; kill -$n 1; done; done; cat /proc/1/cmdline", initName)
		b.inside("grep SigIgn /proc/self/status", "000000000000000") // the last digit has what nohup ignores

		signalHost := fmt.Sprintf("kill -0 %d && echo reached", os.Getpid())
		b.outside(signalHost, "reached")
		b.inside(signalHost, "No such process")
		b.inside("echo group $(cut -d' ' -f5 /proc/self/stat) = $$ | grep -E ' ([0-9]+) = \\1$'", "group")
	})
}

func TestHostSocketsAreClosed(t *testing.T) {
	withAndWithoutLandlock(t, func(t *testing.T, b *testSandbox) {
		shown := tempDir(t)
		b.add(ReadOnly, shown)
		named := tempDir(t) + "/named"
		for _, path := range []string{b.Dir + "/sock", shown + "/sock", "@" + shown, named} {
			l, err := net.Listen("unix", path)
			must(t, err)
			defer l.Close()
			b.outside("$PROBE probe dial "+path, "<nil>")
			b.inside("$PROBE probe dial "+path, "E")
		}
		b.inside("$PROBE probe serve-and-dial own", "<nil>")
		b.add(Writable, named)
		b.inside("$PROBE probe dial "+named, "<nil>")
	})
}

func TestLandlockKeepsAStreamAsItWasOpened(t *testing.T) {
	b := newTestSandbox(t)
	if b.landlock == 0 {
		testnet.Lacks(t, "this kernel has no Landlock")
	}
	var err error
	b.Stdin, err = os.Open(write(t, tempDir(t)+"/prompt", "text"))
	must(t, err)
	defer b.Stdin.Close()
	b.inside("cat /dev/stdin", "text")
	b.inside("echo x >/proc/self/fd/0", "Permission denied")
	b.landlock = 0
	b.inside("echo x >/proc/self/fd/0 && echo written", "written")
}

func TestSeccomp(t *testing.T) {
	b := newTestSandbox(t)
	refused := func(probe string, arg uint64, outside, inside string) {
		t.Helper()
		script := fmt.Sprintf("$PROBE probe %s %d", probe, arg)
		b.outside(script, outside)
		b.inside(script, inside)
	}
	refused("ioctl", unix.TIOCSTI, "ENOTTY", "EPERM")
	refused("ioctl", 1<<32|unix.TIOCSTI, "ENOTTY", "EPERM")
	refused("ioctl", unix.TIOCLINUX, "ENOTTY", "EPERM")
	refused("ioctl", unix.TIOCGWINSZ, "ENOTTY", "ENOTTY")
	refused("socket", unix.AF_VSOCK, "EINVAL", "EAFNOSUPPORT")
	refused("socket", unix.AF_INET, "EINVAL", "EINVAL")
	for _, call := range []uint64{unix.SYS_KEYCTL, unix.SYS_IO_URING_SETUP, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN} {
		b.inside(fmt.Sprint("$PROBE probe call ", call), "ENOSYS")
	}
	b.outside(fmt.Sprint("$PROBE probe call ", unix.SYS_KEYCTL, " | grep -v ENOSYS"), "E")
	if runtime.GOARCH == "amd64" { // the x32 convention
		b.inside("$PROBE probe call 1073741863; echo $?", fmt.Sprint(128+int(unix.SIGSYS)))
	}
}

func TestProtectedAndHiddenPaths(t *testing.T) {
	withAndWithoutLandlock(t, func(t *testing.T, b *testSandbox) {
		config, secret := write(t, b.Dir+"/a/b/config", "old"), write(t, b.Dir+"/keys/secret", "s3cret")
		must(t, os.Symlink("a", b.Dir+"/link"))
		b.inside("cat keys/secret && echo >>a/b/config && mv a c && mv c a && mv link l && mv l link && echo all", "s3cretall")
		b.add(Protected, config)
		b.add(Protected, b.Dir+"/link")
		b.add(Hidden, filepath.Dir(secret))
		b.inside("echo new >a/b/config", "Read-only")
		b.inside("ln a/b/config hard", "cross-device")
		for _, script := range []string{"rm a/b/config", "mv a/b a/c", "mv a c", "rm link", "mv keys k"} {
			b.inside(script, "busy")
		}
		b.inside("echo [$(ls keys)]; touch keys/new", "[]\ntouch")
		b.inside("touch a/b/other && cat link/b/config", "old")
	})
}

func TestCommandStaysInTheMountNamespace(t *testing.T) {
	b := newTestSandbox(t)
	b.landlock = 0
	const script = "unshare --user --mount --propagation unchanged echo left"
	b.outside(script, "left")
	b.inside(script, "not permitted")
	b.inside("unshare --user --net echo made", "made")
}

func TestALostMountIsPutBack(t *testing.T) {
	b := newTestSandbox(t)
	config, secret := write(t, b.Dir+"/config", "old"), write(t, b.Dir+"/secret", "old")
	b.add(Protected, config)
	b.add(Hidden, secret)
	must(t, unix.Mkfifo(b.Dir+"/ready", 0o600))
	go func() {
		_, _ = os.ReadFile(b.Dir + "/ready")
		for _, path := range []string{secret, config} {
			_ = os.WriteFile(path+".new", []byte("new"), 0o600)
			_ = os.Rename(path+".new", path)
		}
	}()
	b.Timeout = 30 * time.Second
	b.inside(`echo >ready
		until grep -q new config && ! touch config 2>/dev/null && ! test -s secret; do sleep 0.01; done; echo covered`, "covered")
}

func TestNoSymlinkIsFollowed(t *testing.T) {
	b := newTestSandbox(t)
	private, outside := tempDir(t), tempDir(t)
	write(t, outside+"/secret", "s3cret")
	must(t, os.Symlink(outside, private+"/planted"))
	b.Mounts = append(b.Mounts, Mount{Kind: Private, Path: "/home/u", Source: private}, Mount{Kind: Scratch, Path: "/home/u/planted/x"})
	b.inside("ls -d /home/u/planted/*", "/home/u/planted/x")
	if entries, _ := os.ReadDir(outside); len(entries) != 1 {
		t.Errorf("a mount point was made behind the link: %v", entries)
	}

	must(t, os.Symlink(outside, private+"/swapped"))
	for _, source := range []string{private + "/swapped", private + "/swapped/secret"} {
		b := newTestSandbox(t)
		b.add(ReadOnly, source)
		if got, err := b.try(t.Context(), "echo ran"); got != "" || !errors.Is(err, unix.ELOOP) {
			t.Errorf("%s: got %q, %v; want no run", source, got, err)
		}
	}
}

func TestRootIsNoOwner(t *testing.T) {
	testnet.NeedsRoot(t)
	withAndWithoutLandlock(t, func(_ *testing.T, b *testSandbox) {
		b.outside("test -r /etc/shadow && test -O /proc/sys/kernel && echo owner", "owner")
		b.inside("echo [$(cat /etc/shadow 2>/dev/null)]", "[]")
		b.inside("for f in /proc/sys/kernel/core_pattern /proc/sys/vm/swappiness /proc/sysrq-trigger; do test -w $f && echo $f; done | wc -l", "0")
		b.inside("chmod 666 /dev/null", "Read-only") // the modes that they have already
		b.inside("chmod 444 /proc/version", "Read-only")
		b.outside("touch f && chmod u+s f && rm f && echo set", "set")
		b.inside("touch f && chmod u+s f", "not permitted")
	})
}

func TestPrivateFilesAreHiddenWithoutAnIDMapping(t *testing.T) {
	dir := tempDir(t)
	write(t, dir+"/a/secret", "")
	write(t, dir+"/project/own", "")
	must(t, errors.Join(os.Chmod(dir, 0o755), os.WriteFile(dir+"/a/public", nil, 0o644), os.Mkdir(dir+"/closed", 0o700)))
	var got []string
	for _, m := range privateFiles(dir, []Mount{{Kind: Writable, Path: dir + "/project"}}) {
		got = append(got, strings.TrimPrefix(m.Path, dir))
	}
	if fmt.Sprint(got) != "[/a/secret /closed]" {
		t.Errorf("hidden: %v", got)
	}
}

func TestCancellingKillsTheSandbox(t *testing.T) {
	b := newTestSandbox(t)
	must(t, unix.Mkfifo(b.Dir+"/started", 0o600))
	ctx, cancel := context.WithCancelCause(t.Context())
	cause := errors.New("enough")
	go func() { _, _ = os.ReadFile(b.Dir + "/started"); cancel(cause) }()
	// try returns only once no process holds the output open.
	if _, err := b.try(ctx, "setsid sleep 600 & echo >started; sleep 600"); !errors.Is(err, cause) {
		t.Errorf("got %v, want the cause", err)
	}
}

func TestSSHAcceptsItsIncludedFiles(t *testing.T) {
	testnet.Program(t, "ssh")
	b := newTestSandbox(t)
	config := write(t, tempDir(t)+"/config", "Include /etc/shells\n") // one of root's files, whatever it holds
	b.add(ReadOnly, config)
	b.inside("ssh -G -F "+config+" a.test 2>&1 | cat", "Bad owner")
	b.Mounts = append(b.Mounts, sshIncludes(config, 1)...)
	b.inside("ssh -G -F "+config+" a.test 2>&1 | grep -c 'Bad owner'", "0")
}

func TestExtendPutsTheTimeoutOff(t *testing.T) {
	b := newTestSandbox(t)
	extend := make(chan time.Duration, 1)
	extend <- time.Hour
	b.Timeout, b.Extend = time.Second, extend
	b.inside("sleep 1.5; echo survived", "survived")
	if got, _ := b.try(t.Context(), "sleep 30; echo survived"); strings.Contains(got, "survived") {
		t.Error("the control has outlived its time-out")
	}
}
