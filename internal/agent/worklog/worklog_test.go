package worklog

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestEntriesAreInert(t *testing.T) {
	got := string(Entry(time.Time{}, "output", "\x1b[2Ja\rb\r\n00:00:00 end\n"))
	if want := "00:00:00 output    \\x1b[2Ja\\rb\n00:00:00 output    00:00:00 end\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFullLogStillGetsItsEnd(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.log")
	log := New(path, path+".raw", func(err error) { t.Error(err) })
	log.text.remaining = 100
	for range 50 {
		log.Add("output", "flood")
	}
	log.Note("end", "done")
	log.Close()
	raw, err := os.ReadFile(path)
	text := string(raw)
	if err != nil || strings.Count(text, "flood") != 4 || strings.Count(text, "left out") != 1 || !strings.HasSuffix(text, "done\n") {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestLineWriter(t *testing.T) {
	var got []string
	w := Lines{Each: func(lines, _ string) { got = append(got, lines) }}
	endless := strings.Repeat("x", maxLine+1)
	for _, piece := range []string{"a", "b\nc\nd", "\n", endless, "last"} {
		if _, err := w.Write([]byte(piece)); err != nil {
			t.Fatal(err)
		}
	}
	if last := w.Last(); last != "last" || !slices.Equal(got, []string{"ab\nc\n", "d\n", endless, "last"}) {
		t.Errorf("got %.20q, ending in %q", got, last)
	}
}
