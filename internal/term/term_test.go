package term

import (
	"context"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"
)

func TestLinesFitAnyWidth(t *testing.T) {
	for width := 1; width < 30; width++ {
		line := fitWidth("7 done "+strings.Repeat("界", 10), width)
		if cells := utf8.RuneCountInString(line) + strings.Count(line, "界"); cells > width || cells < min(width-1, 27) {
			t.Errorf("width %d: %q takes %d cells", width, line, cells)
		}
	}
}

func TestCounterShowsOnlyForLongWork(t *testing.T) {
	var out strings.Builder
	p, start := NewProgress(&out), time.Now()
	p.count("applying", 1, 8, start)
	p.count("applying", 2, 8, start)
	p.count("applying", 4, 8, start.Add(redrawEvery))
	p.count("applying", 5, 8, start.Add(redrawEvery))
	p.Counter("applying")(8, 8)
	p.Clear()
	want := "\r" + wrapOff + "sbx: applying: 4 of 8 (50%)" + eraseBelow + "\r" + wrapOn + "\r" + eraseBelow
	if out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func TestPauseDelaysWrites(t *testing.T) {
	var out strings.Builder
	p := NewProgress(&out)
	p.Pause()
	if _, err := p.Write([]byte("later")); err != nil || out.Len() > 0 {
		t.Errorf("while paused: %q, %v", &out, err)
	}
	if p.Resume(); out.String() != "later" {
		t.Errorf("after Resume: %q", &out)
	}
}

func TestCancelOnSignalNamesTheSignal(t *testing.T) {
	ctx, stop := CancelOnSignal(t.Context(), syscall.SIGUSR1)
	if err := syscall.Kill(os.Getpid(), syscall.SIGUSR1); err != nil {
		t.Fatal(err)
	}
	<-ctx.Done()
	if first, again := stop(), stop(); first != syscall.SIGUSR1 || again != first || !errors.Is(context.Cause(ctx), context.Canceled) {
		t.Errorf("stop gave %v and %v, and the cause is %v", first, again, context.Cause(ctx))
	}
	ctx, stop = CancelOnSignal(t.Context(), syscall.SIGUSR1)
	if sig := stop(); sig != 0 || ctx.Err() == nil {
		t.Errorf("without a signal: %v, %v", sig, ctx.Err())
	}
}
