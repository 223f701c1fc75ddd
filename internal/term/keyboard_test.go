package term

import (
	"testing"
	"time"
)

func TestEscapeSequencesAreNotKeys(t *testing.T) {
	for _, sequence := range []string{"\x1b[A", "\x1b[a", "\x1bOd", "\x1b[1;5d", "\x1b[[A", "\x1ba", "\x1b]11;rgb:aa/dd\a", "\x1bPad\x1b\\"} {
		var d keyDecoder
		var keys string
		for _, c := range []byte(sequence + "s") {
			keys += d.keys([]byte{c}, time.Unix(1, 0))
		}
		if keys != "s" {
			t.Errorf("%q and s gave %q", sequence, keys)
		}
	}
	var d keyDecoder
	if keys := d.keys([]byte{0x1b}, time.Unix(1, 0)) + d.keys([]byte("s"), time.Unix(3, 0)); keys != "s" {
		t.Errorf("Escape, and s later, gave %q", keys)
	}
}
