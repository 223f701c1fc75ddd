//go:build linux

package apply

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"sbx/internal/plan"
)

// timeMoves returns how long n moves take as plain renames with one sync, and as a plan.
func timeMoves(b *testing.B, n int) (plain, applied time.Duration) {
	root := scratch(b, "")
	plant(b, root, "a/", "b/", "c/")
	name := func(dir string, i int) string { return fmt.Sprintf("%s/%d", dir, i) }
	var steps []plan.Step
	for i := range n {
		must(b, os.WriteFile(filepath.Join(root, name("a", i)), nil, 0o644))
		steps = append(steps, move(name("b", i), name("c", i)))
	}
	dir, err := openDir(root)
	must(b, err)
	defer dir.Close()
	must(b, syncAll(dir))

	start := time.Now()
	for i := range n {
		must(b, syscall.Rename(filepath.Join(root, name("a", i)), filepath.Join(root, name("b", i))))
	}
	must(b, syncAll(dir))
	plain = time.Since(start)

	req := requestOf(b, root, scratch(b, ""), steps...)
	for _, step := range steps {
		req.Base[step.To] = plan.Stamp{}
	}
	start = time.Now()
	must(b, Apply(b.Context(), req))
	return plain, time.Since(start)
}

func BenchmarkMoves(b *testing.B) {
	var plain, small, large time.Duration
	for b.Loop() {
		p, s := timeMoves(b, 10_000)
		_, l := timeMoves(b, 100_000)
		plain, small, large = plain+p, small+s, large+l
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(small.Seconds()*1000/float64(b.N), "ms/10k-moves")
	b.ReportMetric(float64(small)/float64(plain), "x-plain-renames")
	b.ReportMetric(float64(large)/float64(small), "x-for-10x-moves")
}

// BenchmarkMemory copies a file, backs it up to another file system, and rolls back.
func BenchmarkMemory(b *testing.B) {
	allocated := func(size int64) float64 {
		root := scratch(b, memory)
		plant(b, root, "f=")
		must(b, os.Truncate(filepath.Join(root, "f"), size))
		req := requestOf(b, root, scratch(b, ""), cp("f", "g"), remove("f"))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		must(b, Apply(b.Context(), req))
		must(b, reach(b.Context(), realSystem(), RolledBack, req))
		runtime.ReadMemStats(&after)
		return float64(after.TotalAlloc - before.TotalAlloc)
	}
	var small, large float64
	for b.Loop() {
		small, large = allocated(1<<20), allocated(256<<20)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(large/1024, "KiB-for-256MiB")
	b.ReportMetric(large/small, "x-for-256x-size")
}
