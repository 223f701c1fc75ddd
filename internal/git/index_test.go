package git

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"

	"sbx/internal/dev/testnet"
)

func TestIndexSumIgnoresOnlyWhatGitCanRebuild(t *testing.T) {
	testnet.Program(t, "git")
	for _, format := range []string{"sha1", "sha256"} {
		dir := t.TempDir()
		index := func(script string) []byte {
			t.Helper()
			cmd := exec.Command("sh", "-ec", script)
			cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%s: %v\n%s", script, err, out)
			}
			data, err := os.ReadFile(dir + "/.git/index")
			if err != nil {
				t.Fatal(err)
			}
			return data
		}
		sum := func(data []byte) string {
			return IndexSum(bytes.NewReader(data), func(name string) ([]byte, error) { return os.ReadFile(dir + "/.git/" + name) })
		}
		long := strings.Repeat("l", 200) // version 4 needs two bytes to say that this is cut
		last := index("git init -q --object-format=" + format + "; mkdir d; touch a d/b d/bc " + long + " z; git add .")
		for _, c := range []struct {
			script string
			same   bool
		}{
			{"touch -d yesterday a; git status", true},
			{"git write-tree", true},
			{"git update-index --index-version 4", true},
			{"git update-index --force-untracked-cache; git status", true},
			{"git update-index --skip-worktree a", false},
			{"git update-index --index-version 3", true},
			{"git -c index.threads=2 update-index --force-write-index", true},
			{"git update-index --assume-unchanged z", false},
			{"git update-index --chmod=+x d/b", false},
			{"echo 1 >d/bc; git add d/bc", false},
			{"git mv d/bc d/bd", false},
			{"touch n; git add -N n", false},
			{"git add n", false},
			{`id=$(git hash-object n); git rm -q --cached n; printf "100644 $id 2\tn\n" | git update-index --index-info`, false},
			{"touch $(seq 200); git add [0-9]*", false},
			{"git config splitIndex.maxPercentChange 100; git update-index --split-index", true},
			{"touch -d yesterday 9 10; git status", true},
			{"touch -d '2 days ago' [0-9]*; git status", true},
			{"git update-index --chmod=+x 150", false},
			{"git rm -q --cached 99", false},
			{"touch 0; git add 0", false},
			{"git update-index --no-split-index", true},
		} {
			now := index(c.script)
			before, after := sum(last), sum(now)
			if bytes.Equal(last, now) || after == "" || (before == after) != c.same {
				t.Errorf("%s, %s: from %q to %q", format, c.script, before, after)
			}
			for size := range min(len(now), 1000) { // no stage can crash it with a cut index
				sum(now[:size])
			}
			last = now
		}
	}
}
