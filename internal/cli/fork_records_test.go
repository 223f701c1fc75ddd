package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/audit"
)

// endedBatch records a batch whose sbx is gone, and makes its directory.
func (f *logFixture) endedBatch(forks ...audit.Fork) (dir string) {
	f.start(audit.Run{})
	id, end, err := f.db.StartBatch(audit.Batch{Repo: filepath.Join(f.home, "gone"), Forks: forks})
	f.check(err)
	end()
	dir = filepath.Join(f.home, "state", "forks", string(id))
	f.check(os.MkdirAll(dir, 0o700))
	return dir
}

func TestForkLogs(t *testing.T) {
	f := newLogFixture(t)
	log := filepath.Join(f.home, "one.log")
	raw := "\x1b[2J" + strings.Repeat("é", 100_000) + "\nunfinished"
	f.check(os.WriteFile(log, []byte("said \x1b[2J\nunfinished"), 0o600))
	f.check(os.WriteFile(filepath.Join(f.home, "one.jsonl"), []byte(raw), 0o600))
	f.endedBatch(audit.Fork{Number: 1, Status: audit.ForkRunning, Log: log}, audit.Fork{Number: 2, Status: audit.ForkWaiting})

	if out, _ := f.sbx(0, "fork", "logs", "--follow"); out != "1 | said \\x1b[2J\n1 | unfinished\n" {
		t.Errorf("all logs: %q", out)
	}
	if out, _ := f.sbx(0, "fork", "logs", "last", "1", "--raw"); out != raw {
		t.Errorf("the raw stream has %d bytes, want %d", len(out), len(raw))
	}
	f.sbx(1, "fork", "logs", "2")
	for _, args := range [][]string{{"--raw"}, {"0"}, {""}, {"last", "x"}, {"last", "1", "2"}} {
		f.sbx(2, append([]string{"fork", "logs"}, args...)...)
	}
}

func TestForkListCountsUnknownCostsApart(t *testing.T) {
	f := newLogFixture(t)
	f.endedBatch(
		audit.Fork{Number: 1, Status: audit.ForkDone, Agent: "claude", Run: "a2a2", Cost: new(1.5), Prompt: "fix\n\x1b[2J it"},
		audit.Fork{Number: 2, Status: audit.ForkRunning, Agent: "claude", Run: "b2b2"})
	out, _ := f.sbx(0, "fork", "list")
	f.contains(out, "1 done, 1 interrupted", "$1.50, 1 unknown", `fix \x1b[2J it`)
}

func TestForkCleanKeepsWhatItCannotBringBack(t *testing.T) {
	f := newLogFixture(t)
	finished := f.endedBatch(audit.Fork{Number: 1, Status: audit.ForkDone})
	unrecovered := filepath.Join(f.endedBatch(audit.Fork{Number: 1, Status: audit.ForkRunning}), "1")
	unknown := filepath.Join(f.home, "state", "forks", "z9z9z9")
	f.check(os.Mkdir(unrecovered, 0o700))
	f.check(os.Mkdir(unknown, 0o700))

	f.sbx(1, "fork", "clean", "--dry-run")
	_, err := os.Stat(finished)
	f.check(err)

	out, stderr := f.sbx(1, "fork", "clean")
	f.contains(out, "removed "+finished)
	f.contains(stderr, "kept "+unrecovered, "kept "+unknown, "run no git there")
	for dir, want := range map[string]bool{finished: false, unrecovered: true, unknown: true} {
		if _, err := os.Stat(dir); (err == nil) != want {
			t.Errorf("%s: %v", dir, err)
		}
	}
}
