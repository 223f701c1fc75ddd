package box

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"sbx/internal/dev/testnet"
)

func TestOnlyAnUntouchedCheckoutIsPassedOn(t *testing.T) {
	testnet.Program(t, "python3")
	// On tmpfs, a write to a mapped page that has been read moves no time.
	const mapped = `python3 -c 'import mmap; f = open("a", "r+b"); m = mmap.mmap(f.fileno(), 0); m[0] += 1'`
	const disk, memory = "/var/tmp", "/dev/shm"
	for name, c := range map[string]struct {
		state, script, changes string
		passed                 bool
	}{
		"read":             {disk, "git log >/dev/null; cat a >~/copy", "", true},
		"edited":           {disk, "echo z >a", "M a", false},
		"ignored":          {disk, "echo '*' >.gitignore", "", false},
		"mode":             {disk, "chmod 700 .", "", false},
		"mapped":           {disk, mapped, "M a", false},
		"read in memory":   {memory, "cat a", "", false},
		"mapped in memory": {memory, mapped, "M a", false},
	} {
		t.Run(name, func(t *testing.T) {
			var fs unix.Statfs_t
			if check(unix.Statfs(c.state, &fs)); c.passed && fs.Type == unix.TMPFS_MAGIC {
				t.Skipf("%s is not on a disk", c.state)
			}
			t.Setenv("TMPDIR", c.state)
			b := newBench(t, nil)
			first := b.task(c.script)
			o := must(b.Run(t.Context(), first))
			if o.Code != 0 {
				t.Fatalf("%+v", o)
			}
			var seen strings.Builder
			second := b.task("cat a; ls -A . ~ | xargs; git branch; git status --short; echo >new")
			second.Branch, second.Stdout = "next", &seen
			b.wantChanges(b.receive(second, must(b.Run(t.Context(), second))), "A new")
			if want := "a\n.: .git a b " + b.top + "/home:\n* next\n"; seen.String() != want {
				t.Errorf("the next task saw %q, want %q", &seen, want)
			}
			if _, err := os.Stat(folder(first.Dir).checkout()); os.IsNotExist(err) != c.passed {
				t.Errorf("passed on: %t, want %t", os.IsNotExist(err), c.passed)
			}
			b.wantChanges(b.receive(first, o), c.changes)
		})
	}
}
