package launcher

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

var kinds = map[string]MountKind{
	"read": ReadOnly, "write": Writable, "private": Private, "scratch": Scratch, "link": Link,
	"protect": Protected, "hide": Hidden, "system": system, "pin": pin,
}

// mounts reads "kind path, kind path".
func mounts(text string) (list []Mount) {
	for item := range strings.SplitSeq(text, ", ") {
		kind, path, _ := strings.Cut(item, " ")
		list = append(list, Mount{Kind: kinds[kind], Path: path})
	}
	return list
}

func TestPlaceMounts(t *testing.T) {
	for _, c := range []struct{ name, given, want string }{
		{"parents come first", "write /h/p, private /h", "private /h, write /h/p"},
		{"directories above a protected path are pinned once",
			"write /p, protect /p/a/b/c, protect /p/a/d", "write /p, pin /p/a, pin /p/a/b, protect /p/a/b/c, protect /p/a/d"},
		{"so are those above a hidden one", "write /p, hide /p/a/b", "write /p, pin /p/a, hide /p/a/b"},
		{"a read-only directory needs no pins", "read /p, hide /p/a/b", "read /p, hide /p/a/b"},
		{"protecting and hiding reveal nothing", "private /h, protect /h/.ssh, hide /h/.aws, hide /else", "private /h"},
		{"nor does protecting below a hidden path", "write /p, hide /p/a, protect /p/a/b", "write /p, hide /p/a"},
		{"read-only below writable is kept up", "write /p, read /p/a/b", "write /p, pin /p/a, protect /p/a/b"},
		{"hiding beats showing, in any order", "write /p, hide /p/a, write /p/a", "write /p, hide /p/a"},
		{"a deeper grant shows through", "write /p, protect /p/a, write /p/a/b", "write /p, protect /p/a, write /p/a/b"},
		{"what is already shown is not mounted again",
			"system /usr, read /usr, read /usr/bin, write /p, write /p/a", "write /p, system /usr"},
		{"links are made only where the host shows nothing",
			"write /p, link /p/l, private /h, link /h/l", "private /h, link /h/l, write /p"},
	} {
		placed, err := placeMounts(mounts(c.given))
		same := slices.EqualFunc(placed, mounts(c.want), func(p placement, m Mount) bool { return p.Kind == m.Kind && p.Path == m.Path })
		if !same || err != nil {
			t.Errorf("%s: got %v, %v; want %s", c.name, placed, err, c.want)
		}
	}
}

func TestPlaceMountsCreatesMountPointsOnlyInTheSandboxsOwnDirectories(t *testing.T) {
	placed, _ := placeMounts(mounts("private /h, write /h/p, scratch /h/p/s"))
	if got := fmt.Sprint(placed[1].Create, placed[2].Create); got != "true false" {
		t.Errorf("in the private home and in the project: got %s", got)
	}
}

func TestPlaceMountsRefusesTheKernelsDirectories(t *testing.T) {
	for _, given := range []string{"read /", "read /proc", "write /proc/sys", "write /dev/sda", "write /sys/fs", "read a", "read /a/../b"} {
		if _, err := placeMounts(mounts(given)); err == nil {
			t.Errorf("%s was accepted", given)
		}
	}
}
