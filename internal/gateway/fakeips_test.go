package gateway

import (
	"slices"
	"testing"

	"sbx/allowlists"
)

func TestFakeIPFileSurvivesAKillInMidLine(t *testing.T) {
	file := must(anonymousFile())
	defer file.Close()
	must(file.WriteString("a.test\na-long-name-that-was-cut.te"))
	var want []allowlists.Target
	for _, host := range []string{"a.test", "b.test", "c.test"} {
		want = append(want, must(allowlists.ParseName(host)))
	}
	for known := 1; known < len(want); known++ {
		f := fakeIPFile{file: file}
		if got := must(f.read()); !slices.Equal(got, want[:known]) {
			t.Fatalf("got %v, want %v", got, want[:known])
		}
		check(f.add(want[known]))
	}
}
