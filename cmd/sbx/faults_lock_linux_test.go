package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"sbx/internal/dev/testnet"
)

func TestNothingIsCleanedWithoutAnAnswerOnItsLock(t *testing.T) {
	testnet.Program(t, "git")
	for name, f := range map[string]fault{
		"flock": refusing(unix.SYS_FLOCK, unix.ENOLCK),
		"fcntl": refusing(unix.SYS_FCNTL, unix.ENOLCK, equal(1, unix.F_OFD_GETLK)),
	} {
		t.Run(name, func(t *testing.T) {
			withFault(t, f, func(p faultyUser) {
				git := exec.CommandContext(p.Context(), "sh", "-c", "git init -q && git add . && git -c user.name=A -c user.email=a@a.test commit -qm Start")
				git.Dir = filepath.Join(p.home, "project")
				if out, err := git.CombinedOutput(); err != nil {
					p.Fatalf("%v: %s", err, out)
				}
				if code, _, stderr := p.withoutFault().exec("fork", ".", "--mode", "off", "--", "true"); code != 0 {
					p.Fatal(stderr)
				}
				if _, stdout, stderr := p.exec("fork", "clean"); !strings.Contains(stdout+stderr, "in use") {
					p.Errorf("with the fault:\n%s%s", stdout, stderr)
				}
				if _, stdout, stderr := p.withoutFault().exec("fork", "clean"); !strings.Contains(stdout, "removed") {
					p.Errorf("without it:\n%s%s", stdout, stderr)
				}
			})
		})
	}
}
