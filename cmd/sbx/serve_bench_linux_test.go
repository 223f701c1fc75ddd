package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"sbx/internal/audit"
)

// servedPaths are what the pages ask for. Run r1 has 2 million requests over 90 days.
var servedPaths = []string{
	"health", "now", "questions", "plans", "forks", "flows",
	"report", "report?since=7d", "report?since=30d", "traffic?days=30", "traffic?india", "rules", "rules/undo", "tighten",
	"runs", "runs?cursor=100", "runs/r1", "runs/r2000",
	"requests?run=r1", "requests?run=r1&denied=true", "requests?run=r1&q=nowhere", "requests?q=nowhere", "requests?q=nowhere&denied=true",
}

func BenchmarkServeLargeLog(b *testing.B) {
	origin, token := serveLargeLog(b, largeLogHome(b))
	for _, path := range servedPaths {
		b.Run(path, func(b *testing.B) {
			path := strings.Replace(path, "traffic?india", "traffic?"+indianDays(30), 1)
			var slowest time.Duration
			// A route may answer that it is still computing, so this asks until it has the whole answer.
			fetch := func() time.Duration {
				for start := time.Now(); time.Since(start) < time.Minute; {
					asked := time.Now()
					body, err := getWithToken(origin+"/api/v1/"+path, token)
					if err != nil {
						b.Fatal(err)
					}
					slowest = max(slowest, time.Since(asked))
					if !bytes.Contains(body, []byte(`"ready":false`)) {
						return time.Since(start)
					}
				}
				b.Fatal("it was not ready within a minute")
				return 0
			}
			first := fetch()
			for b.Loop() {
				fetch()
			}
			b.ReportMetric(first.Seconds()*1000, "first-ms")
			b.ReportMetric(slowest.Seconds()*1000, "slowest-call-ms")
		})
	}
}

// indianDays is the query for a chart whose days are not those of the log's totals.
func indianDays(n int) string {
	starts := url.Values{}
	for i := range n {
		starts.Add("start", audit.Day(time.Now()).AddDate(0, 0, i-n+1).Add(-330*time.Minute).Format(time.RFC3339))
	}
	return starts.Encode()
}

func serveLargeLog(b *testing.B, home string) (origin, token string) {
	sbx, err := binary()
	if err != nil {
		b.Fatal(err)
	}
	command := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(b.Context(), sbx, args...)
		cmd.Env, cmd.Dir = []string{"HOME=" + home, "SBX_HOME=" + home}, b.TempDir()
		cmd.Stderr = os.Stderr
		return cmd
	}
	printed, err := command("serve", "token").Output()
	if err != nil {
		b.Fatal(err)
	}
	server := command("serve", "--listen", "127.0.0.1:0")
	out, err := server.StdoutPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = server.Wait() }) // the end of the context has killed it
	link, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		b.Fatalf("no login link: %v", err)
	}
	origin, _, _ = strings.Cut(link, "/#")
	return origin, strings.TrimSpace(string(printed))
}

func getWithToken(address, token string) ([]byte, error) {
	request, err := http.NewRequest(http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", response.Status, body)
	}
	return body, err
}
