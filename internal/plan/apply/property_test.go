//go:build linux

package apply

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sbx/internal/plan"
)

// improvise changes root at random with plain calls, and returns the steps that
// say the same.
func improvise(t tester, r *rand.Rand, root string) (steps []plan.Step) {
	at := func(path string) string { return filepath.Join(root, path) }
	for range 25 {
		base := baseOf(t, root)
		paths := slices.Sorted(maps.Keys(base))
		from := paths[r.IntN(len(paths))]
		dirs := slices.DeleteFunc(paths, func(p string) bool { return !base[p].Mode.IsDir() })
		to := filepath.Join(dirs[r.IntN(len(dirs))], []string{"a", "b", "old-0", "-", odd}[r.IntN(5)])
		if base[to].Exists {
			must(t, os.RemoveAll(at(to)))
			steps = append(steps, remove(to))
			continue
		}
		var step plan.Step
		switch kind, mode := r.IntN(8), base[from].Mode; {
		case kind < 2 && from != "." && !strings.HasPrefix(to, from+"/"):
			step = move(from, to)
			must(t, os.Rename(at(from), at(to)))
		case kind == 2 && from != "." && mode.Type() != fs.ModeSymlink:
			step = chmod(from, 0o700|fs.FileMode(r.IntN(0o100)))
			must(t, os.Chmod(at(from), step.Mode))
		case kind == 3 && mode.IsRegular():
			step = cp(from, to)
			data, err := os.ReadFile(at(from))
			must(t, err)
			must(t, os.WriteFile(at(to), data, step.Mode))
		case kind == 4:
			step = link(to, from)
			must(t, os.Symlink(from, at(to)))
		case kind == 5:
			step = mkdir(to, 0o700)
			must(t, os.Mkdir(at(to), step.Mode))
		default:
			step = write(to, strconv.Itoa(r.Int()))
			step.Mode = 0o600
			must(t, os.WriteFile(at(to), []byte(step.Content), step.Mode))
		}
		steps = append(steps, step)
	}
	return steps
}

func TestRandomPlansRollBackInTurn(t *testing.T) {
	onBothLayouts(t, func(t *testing.T, top, state string) {
		for seed := range uint64(30) {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				r := rand.New(rand.NewPCG(seed, 0))
				root, twin, state := scratch(t, top), scratch(t, top), scratch(t, state)
				var before []picture
				for i := range 3 {
					before = append(before, exactly(t, root))
					must(t, Apply(t.Context(), requestOf(t, root, filepath.Join(state, strconv.Itoa(i)), improvise(t, r, twin)...)))
					roughly(t, root).mustBe(t, roughly(t, twin))
				}
				for i, want := range slices.Backward(before) {
					dir := filepath.Join(state, strconv.Itoa(i), "plan")
					_, err := Rollback(t.Context(), dir, false, nil)
					must(t, err)
					exactly(t, root).mustBe(t, want)
					mustHaveKept(t, dir)
				}
			})
		}
	})
}
