package fork

import (
	"strings"
	"testing"
	"time"
)

func TestLogName(t *testing.T) {
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	if got := logName("fix/a$b", 7, at); got != "fix-a-b-fork-7-20260102-030405.log" {
		t.Errorf("got %s", got)
	}
	if got := logName(strings.Repeat("é/", 200), 100, at); len(got) > 250 {
		t.Errorf("a name of %d bytes", len(got))
	}
}
