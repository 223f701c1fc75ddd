package environ

import "testing"

func TestGet(t *testing.T) {
	env := []string{"A=first", "AB=other", "A=x=y", "B=set", "B=", "C"}
	for name, want := range map[string]string{"A": "x=y", "B": "", "C": "", "D": ""} {
		if got := Get(env, name); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
