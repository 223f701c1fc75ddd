package printable

import (
	"os/exec"
	"testing"
)

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		"plain é text":   "plain é text",
		"a\x1b[2Jb\r\n":  `a\x1b[2Jb\r\n`,
		"\u202egnp.\xff": `\u202egnp.\xff`,
		"\u009b31m":      `\u009b31m`,
	} {
		if got := Line(text); got != want {
			t.Errorf("Line(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestAShellReadsWordBack(t *testing.T) {
	for _, text := range []string{"", "a.test:22", "*.a.test", "it's $(id) `id`", "a\n'\\\x1b\xff", "~", "[::1]"} {
		word := Word(text)
		out, err := exec.Command("bash", "-c", "printf %s "+word).Output()
		if string(out) != text || err != nil {
			t.Errorf("bash read %s as %q, %v; want %q", word, out, err, text)
		}
		if Line(word) != word {
			t.Errorf("%q is not safe to print", word)
		}
	}
}

func TestLineSpellsOutInvisibleCharacters(t *testing.T) {
	if got, want := Line("é\u3164\ufe0f\U000e0100"), `é\u3164\ufe0f\U000e0100`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
