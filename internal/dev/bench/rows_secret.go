//go:build linux

package main

import (
	"bufio"
	"cmp"
	"fmt"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// reverseCommand makes this program a plain TLS reverse proxy, which runs the rest of its arguments.
const reverseCommand = "reverse"

func serveReverse(args []string) error {
	origin := &url.URL{Scheme: "https", Host: host}
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(origin) }})
	server.EnableHTTP2 = true
	server.StartTLS()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdin, os.Stdout, os.Stderr, append(os.Environ(), "SITE="+server.URL)
	return cmd.Run()
}

// secretRow measures the processor time of the proxy's own process.
func (l *testbed) secretRow() (lines []line, _ error) {
	const reverse, size = "a Go reverse proxy", 1_000_000_000
	if _, err := exec.LookPath("curl"); err != nil {
		return notMeasured("a download from a host with a secret", "curl"), nil //nolint:nilerr // the table says so
	}
	viaReverse := func(args ...string) (*proxiedCommand, error) {
		return l.direct(slices.Concat([]string{l.client(), reverseCommand}, args)...)
	}
	for _, protocol := range []string{"1.1", "2"} {
		script := fmt.Sprintf(`echo 0; read _; curl -fksS --http%s -o /dev/null -w '%%{size_download}\n' "${SITE:-https://%s}/bytes/%d?as=noise"; read _`, protocol, host, size)
		downloading := func(name string, via route) candidate {
			return candidate{name, func() ([]float64, error) {
				p, err := via("sh", "-c", script)
				if err != nil {
					return nil, err
				} else if p.close != nil {
					defer p.close()
				}
				p.cmd.Env = slices.Concat(p.cmd.Env, l.network.Env(), []string{secretSetting})
				spent, err := processorTimeBetween(p.cmd, "0", strconv.Itoa(size))
				return []float64{milliseconds(spent)}, err
			}}
		}
		m, err := l.compare(l.rounds, downloading(sbx, l.viaSbx(hostRules, "--secret", secretVariable+"="+host)), downloading(reverse, viaReverse))
		if err != nil {
			return lines, err
		}
		lines = append(lines, m.beside("processor time for 1 GB from a host with a secret, by HTTP/"+protocol+", ms", sbx, baseline{reverse, atMost(1.5)})...)
	}
	return lines, nil
}

// processorTimeBetween runs cmd, which prints the two lines and waits for one after each.
func processorTimeBetween(cmd *exec.Cmd, first, last string) (spent time.Duration, err error) {
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := cmp.Or(inErr, outErr, cmd.Start()); err != nil {
		return 0, err
	}
	defer time.AfterFunc(sampleTimeout, func() { kill(cmd) }).Stop()
	lines := bufio.NewScanner(stdout)
	for _, want := range []string{first, last} {
		if lines.Scan(); lines.Text() != want {
			err = cmp.Or(err, fmt.Errorf("the command printed %q, not %q", lines.Text(), want))
		}
		spent = processorTime(cmd.Process.Pid) - spent
		fmt.Fprintln(stdin)
	}
	return spent, cmp.Or(err, cmd.Wait())
}

// processorTime leaves out the children's.
func processorTime(pid int) time.Duration {
	const tick = 10 * time.Millisecond
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // or it has failed
	var user, system time.Duration
	if fields := strings.Fields(string(stat)); len(fields) > 14 {
		_, _ = fmt.Sscan(fields[13]+" "+fields[14], &user, &system)
	}
	return (user + system) * tick
}
