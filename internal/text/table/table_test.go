package table

import (
	"strings"
	"testing"
)

func TestTableAlignsAndEscapes(t *testing.T) {
	var out strings.Builder
	table := New(&out, "ID", "NOTE")
	table.Row("k3f9", "a\tb\x1b")
	if err, want := table.Flush(), "ID    NOTE\nk3f9  a\\tb\\x1b\n"; err != nil || out.String() != want {
		t.Errorf("got %q, %v; want %q", &out, err, want)
	}
}

func TestOneLineKeepsBothEnds(t *testing.T) {
	for text, want := range map[string]string{"a\n  b": "a b", "123456789": "123456789", "12345678界0": "123…678界0"} {
		if got := OneLine(text, 9); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestClipEndKeepsTheStart(t *testing.T) {
	for text, want := range map[string]string{"1234": "1234", "界2345": "界23…"} {
		if got := ClipEnd(text, 4); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
