package tomlfile

import (
	"fmt"
	"strings"
	"testing"
)

// outline lists every item below it as PATH:LINE.
func outline(it Item, path string) (all []string) {
	for i, child := range it.Children {
		name := path + "/" + child.Key
		if !it.IsTable() {
			name = fmt.Sprint(path, "/", i)
		}
		all = append(append(all, fmt.Sprintf("%s:%d", name, child.Line)), outline(child, name)...)
	}
	return all
}

var documents = map[string]string{
	"z = 1\n# a = [\n\na = 2":                                   "/z:1 /a:4",
	"s = '''\n[t]\n'''\nt = \"\"\"\\\"\"\"\n\"\"\"\"\nu = 1":    "/s:1 /t:4 /u:6",
	"a = [\r\n 1, # ]\r\n { k = 2,\r\n l = [[3]] },\r\n]":       "/a:1 /a/0:2 /a/1:3 /a/1/k:3 /a/1/l:4 /a/1/l/0:4 /a/1/l/0/0:4",
	"\n[b.c]\nk = 1\n[a]\n[ b . d ]":                            "/b:2 /b/c:2 /b/c/k:3 /b/d:5 /a:4",
	"[[s]]\nk = 1\n[[s]]\nk = 2\n[s.t]\nk = 3":                  "/s:1 /s/0:1 /s/0/k:2 /s/1:3 /s/1/k:4 /s/1/t:5 /s/1/t/k:6",
	"\n\"a.b\" = 1\na.'b]=' = 2\n\"\\u0063\" = 3\n\"\" = 4":     "/a.b:2 /a:3 /a/b]=:3 /c:4 /:5",
	"t = 2030-01-07 00:00:00Z # x\nf = 1.5\nx.y = 1\nx.a = 'z'": "/t:1 /f:2 /x:3 /x/y:3 /x/a:4",
}

func TestParseGivesLinesAndOrder(t *testing.T) {
	for text, want := range documents {
		root, err := Parse(text)
		if got := strings.Join(outline(root, ""), " "); err != nil || got != want {
			t.Errorf("%q\n got %s, %v\nwant %s", text, got, err, want)
		}
	}
}

func TestSyntaxErrorHasItsLine(t *testing.T) {
	if _, err := Parse("a = 1\n\nb = word"); err == nil || !strings.HasPrefix(err.Error(), "line 3: ") {
		t.Errorf("got %v", err)
	}
}

func FuzzParse(f *testing.F) {
	for text := range documents {
		f.Add(text)
	}
	f.Add("\uFEFF[a]\nb = 1")
	f.Fuzz(func(t *testing.T, text string) {
		root, _ := Parse(text)
		values, _ := root.Value.(map[string]any)
		if len(root.Children) != len(values) {
			t.Errorf("%d items for %d values", len(root.Children), len(values))
		}
		for _, it := range root.Children {
			if it.Line < 1 || it.Line > 1+strings.Count(text, "\n") {
				t.Errorf("%q is on line %d", it.Key, it.Line)
			}
		}
	})
}
