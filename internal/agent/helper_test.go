package agent

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestHelperRenewsItsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs, failure := 0, error(nil)
		host := Host{Conceal: func(string) string { return "placeholder" }}
		host.RunHelper = func([]string, map[string]string) (string, error) {
			runs++
			return fmt.Sprint("made-up-", runs), failure
		}
		c := mustPrepare(t, "claude", host, files{"~/.claude/settings.json": `{"apiKeyHelper": "key"}`}).Credentials[0]
		after := func(wait time.Duration, want string) {
			t.Helper()
			time.Sleep(wait)
			if got, err := c.Value(); got != want || err != nil {
				t.Fatalf("got %q, %v; want %s", got, err, want)
			}
		}
		after(4*time.Minute, "made-up-1")
		after(2*time.Minute, "made-up-2")

		c.Refused()
		after(0, "made-up-3")
		c.Refused()
		after(time.Second, "made-up-3")
		after(helperRetry, "made-up-4")

		failure = errors.New("locked")
		after(time.Hour, "made-up-4")
		failure = nil
		after(helperRetry, "made-up-6")
	})
}
