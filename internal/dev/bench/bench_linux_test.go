package main

import (
	"bufio"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sbx/internal/dev/testnet"
)

// TestProgram runs the real thing briefly. It checks that figures come, and not what they are.
func TestProgram(t *testing.T) {
	testnet.Program(t, "git")
	dir := t.TempDir()
	// Not the release build, for which SQLite would be compiled again.
	if err := complete(exec.Command("go", "build", "-buildvcs=false", "-o", dir, ".", "sbx/cmd/sbx")); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(filepath.Join(dir, "bench"), "-sbx", filepath.Join(dir, "sbx"), "-peers", "none",
		"-only", "start,snapshot,files,tunnels,download,plain,log,runs,guests,intercept,ssh", "-rounds", "1", "-time", "20ms", "-log-rows", "5000", "-runs", "3", "-guests", "2", "-files", "20")
	cmd.Env = append(os.Environ(), "TMPDIR=/tmp", "SBX_TEST_USER=") // any user can reach /tmp
	out, err := cmd.CombinedOutput()
	if strings.Contains(string(out), testnet.ErrUnavailable.Error()) {
		testnet.Lacks(t, string(out))
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, want := range []string{
		`true., ms \| [\d.,]+ \| bubblewrap \|  \| ≤ 3 \| not measured`,
		`on 20 unchanged files, ms \| [\d.,]+ \| git status: \d`,
		`--stage. on 200 files, ms \| [\d.,]+ \| a tenth: \d`,
		`tunnels a second, 16 clients \| [\d.,]+ \|`,
		`one download, MB/s \| [\d.,]+ \|`,
		`no proxy: \d`,
		`5,000 rows in the log \| [\d.,]+ \| the empty case: \d`,
		`their requests in the log \| 300 \|.*\| met`,
		`event by interception for a secret, µs \| -?\d`,
		`stream a reply at once \| 2 \|.*\| met`,
		`ssh is left out: it needs root`,
	} {
		if !regexp.MustCompile(want).Match(out) {
			t.Errorf("no line matches %q in:\n%s", want, out)
		}
	}
}

func TestCompareTakesTurns(t *testing.T) {
	var order []string
	yielding := func(name string, values ...float64) candidate {
		return candidate{name, func() ([]float64, error) {
			order = append(order, name)
			if len(values) == 0 {
				return nil, errors.New("broken")
			}
			sample := []float64{values[0]}
			values = values[1:]
			return sample, nil
		}}
	}
	l := &testbed{absent: []string{tinyproxy}}
	m, err := l.compare(3, yielding(sbx, 9000, 1200, 1000), yielding(squid, 2000, 1000, 900), yielding(srt, 5), yielding(tinyproxy))
	if err != nil {
		t.Fatal(err)
	}
	if want := []string{sbx, squid, srt, squid, srt, sbx, sbx, squid}; !slices.Equal(order, want) {
		t.Errorf("the turns were %v, want %v", order, want)
	}
	got := m.beside("work", sbx, baseline{squid, atLeast(1.25)}, baseline{squid, atLeast(1.15)}, baseline{srt, atLeast(5)})
	want := []line{
		{"work", "1,200", "Squid: 1,000", "1.20", "≥ 1.25", "**missed**"},
		{"", "", "Squid: 1,000", "1.20", "≥ 1.15", "met"},
		{"", "", "srt", "", "≥ 5", "not measured"},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if _, err := l.compare(1, yielding(sbx)); err == nil {
		t.Error("a failure of sbx was passed over")
	}
}

// A refusal is quicker than a page, and must never count as one.
func TestClientChecksReplies(t *testing.T) {
	for reply, good := range map[string]bool{
		string(response): true,
		strings.Replace(string(response), "200 OK", "403 No", 1): false,
		strings.Replace(string(response), "small", "wrong", 1):   false,
		string(response[:len(response)-1]):                       false,
	} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		go func() {
			if conn, err := listener.Accept(); err == nil {
				_, _, _ = readHead(bufio.NewReader(conn))
				_, _ = io.WriteString(conn, reply)
				conn.Close()
			}
		}()
		if err := plainClient(dialer{proxy: listener.Addr().String()})(); (err == nil) != good {
			t.Errorf("%q: got %v", reply, err)
		}
		listener.Close()
	}
}
