package printable

import (
	"strings"
	"testing"
)

func TestWriterTakesAnySplit(t *testing.T) {
	const text, want = "+\tnaïve \x1b[2J\r\n-\u202eend", "+\tnaïve " + `\x1b[2J\r` + "\n" + `-\u202eend`
	for size := 1; size <= len(text); size++ {
		var out strings.Builder
		w := NewWriter(&out)
		for start := 0; start < len(text); start += size {
			if _, err := w.Write([]byte(text[start:min(len(text), start+size)])); err != nil {
				t.Fatal(err)
			}
		}
		if err := w.Flush(); err != nil || out.String() != want {
			t.Errorf("in writes of %d bytes: %q, %v", size, &out, err)
		}
	}
}
