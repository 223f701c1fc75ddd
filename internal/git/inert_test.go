package git

import (
	"slices"
	"strings"
	"testing"
)

func TestConfigIsInert(t *testing.T) {
	for config, want := range map[string]bool{
		"[core]\nbare = false\n[remote \"origin\"]\nurl = https://a.test/x\nfetch = +refs/*:refs/*\n[user]\nname = A": true,
		"[core]\nworktree = ../inside":                 true,
		"[core]\nworktree = /elsewhere":                false,
		"[core]\nbare = false\n[Core] FSMonitor = ./x": false,
		"[remote \"origin\"]\nurl = ext::sh":           false,
		"[remote \"origin\"]\nuploadpack = ./x":        false,
		"[include]\npath = ../x":                       false,
		"[alias]\nst = !./x":                           false,
	} {
		if got := ConfigIsInert(config, "/p/.git", func(dir string) bool { return strings.HasPrefix(dir, "/p/") }); got != want {
			t.Errorf("%q: got %v", config, got)
		}
	}
}

func TestScriptsOfAHookCommand(t *testing.T) {
	for command, want := range map[string][]string{
		"./lint.sh src/":                       {"./lint.sh"},
		`"$(git rev-parse --show-toplevel)/a"`: {"./a"},
		"bash -o pipefail s/b.sh":              {"s/b.sh"},
		"if true; then cd s && ./c; fi":        {"s/./c"},
		`sh -c './a && bash b.sh'`:             {"./a", "b.sh"},
		"./a\n./b (":                           {"./a"},
		"eslint src/index.js":                  nil,
		`CI=1 /usr/bin/python3.12 -u "a b.py"`: {"a b.py"},
		"tools/a && sh b.sh | tee log":         {"tools/a", "b.sh"},
	} {
		if got := scriptsOf(command); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
}
