package rules

import "testing"

func TestRevertKeepsOtherEdits(t *testing.T) {
	const a, ab = "allow = [\n  \"a\",\n]\n", "allow = [\n  \"a\",\n  \"b\",\n]\n"
	for _, c := range []struct{ name, current, before, after, want string }{
		{"no other edit", ab, a, ab, a},
		{"a comment above", "# mine\n" + ab, a, ab, "# mine\n" + a},
		{"an entry after the added one", "allow = [\n  \"a\",\n  \"b\",\n  \"c\",\n]\n", a, ab, "allow = [\n  \"a\",\n  \"c\",\n]\n"},
		{"a removal", a + "deny = []\n", ab, a, ab + "deny = []\n"},
		{"the entry itself was edited", "allow = [\n  \"a\",\n  \"b:22\",\n]\n", a, ab, ""},
		{"only another array is left", "deny = [\n  \"x\",\n]\n", ab, a, ""},
	} {
		if got, ok := revert(c.current, c.before, c.after); got != c.want || ok != (c.want != "") {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, ok, c.want)
		}
	}
}
