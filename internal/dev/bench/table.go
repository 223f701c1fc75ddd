//go:build linux

package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A target is what a figure must reach. The zero value asks for nothing.
type target struct {
	text string
	met  func(float64) bool
}

func atLeast(bound float64) target {
	return target{fmt.Sprint("≥ ", bound), func(v float64) bool { return v >= bound }}
}

func atMost(bound float64) target {
	return target{fmt.Sprint("≤ ", bound), func(v float64) bool { return v <= bound }}
}

func below(bound float64) target {
	return target{fmt.Sprint("< ", bound), func(v float64) bool { return v < bound }}
}

func exactly(want float64) target {
	return target{number(want), func(v float64) bool { return v == want }}
}

func (t target) verdict(value float64) string {
	switch {
	case t.met == nil:
		return ""
	case t.met(value):
		return "met"
	}
	return "**missed**"
}

// A line of the table has the cells of columns.
type line [6]string

var columns = line{"Work", "sbx", "Beside", "Ratio", "Target", "Result"}

func (l line) String() string { return "| " + strings.Join(l[:], " | ") + " |" }

// figure is a line whose target is for the value itself.
func figure(work string, value float64, t target) line {
	return line{work, number(value), "", "", t.text, t.verdict(value)}
}

// A baseline is a candidate to set sbx beside, with the target for the ratio.
type baseline struct {
	name   string
	target target
}

// beside has a line for each baseline, about the first value of the samples.
func (m results) beside(work, ours string, baselines ...baseline) []line {
	var lines []line
	for _, r := range baselines {
		l := line{"", "", r.name, "", r.target.text, "not measured"}
		if _, ok := m[r.name]; ok {
			ratio := m.ratio(ours, r.name)
			l[2], l[3], l[5] = r.name+": "+number(m.median(r.name, 0)), number(ratio), r.target.verdict(ratio)
		}
		lines = append(lines, l)
	}
	lines[0][0], lines[0][1] = work, number(m.median(ours, 0))
	return lines
}

// from drops the values before the ith.
func (m results) from(i int) results {
	rest := results{}
	for name, samples := range m {
		for _, sample := range samples {
			rest[name] = append(rest[name], sample[i:])
		}
	}
	return rest
}

// number has three significant digits, or all of those before the point.
func number(v float64) string {
	decimals := 0
	if v != math.Trunc(v) {
		decimals = max(0, 2-int(math.Floor(math.Log10(math.Abs(v)))))
	}
	text := strconv.FormatFloat(v, 'f', decimals, 64)
	for i := len(text) - 3; v >= 1000 && i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func (l *testbed) printHeading() {
	cpu := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo") // not every architecture names a model
	if m := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); m != nil {
		cpu = string(m[1])
	}
	var system unix.Utsname
	var memory unix.Sysinfo_t
	_, _ = unix.Uname(&system), unix.Sysinfo(&memory) // they fail only for a bad pointer
	release, _, _ := strings.Cut(unix.ByteSliceToString(system.Release[:]), "-")
	fmt.Printf("%d cores of %s, %.0f GiB, Linux %s. Medians of %d rounds of %v.\n", runtime.NumCPU(), cpu,
		float64(memory.Totalram)*float64(memory.Unit)/(1<<30), release, l.rounds, l.time)
	var versions []string
	for _, p := range peers {
		if !slices.Contains(l.absent, p.name) {
			versions = append(versions, p.name+" "+l.version(p))
		}
	}
	fmt.Printf("Peers: %s.\n\n%v\n|---|--:|---|--:|---|---|\n", cmp.Or(strings.Join(versions, ", "), "none"), columns)
}
