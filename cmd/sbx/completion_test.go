package main

import (
	"os"
	"regexp"
	"testing"

	"sbx/internal/dev/testnet"
)

// TestCompletionInShells presses Tab in each shell, under another name for sbx.
func TestCompletionInShells(t *testing.T) {
	for shell, c := range map[string]struct{ flags, load string }{
		"bash": {"--norc", "source <(box-2 completion bash)"},
		"zsh":  {"-f", "autoload compinit; compinit -u -D; source <(box-2 completion zsh)"},
		"fish": {"--no-config", "box-2 completion fish | source"},
	} {
		t.Run(shell, func(t *testing.T) {
			inTerminal(t, func(term *terminal) {
				term.check(os.Rename(term.home+"/bin/sbx", term.home+"/bin/box-2"))
				term.check(os.MkdirAll(term.home+"/.config/sbx", 0o700))
				term.check(os.WriteFile(term.home+"/.config/sbx/config.toml", []byte("[profile.nightly]\n"), 0o600))
				term.check(os.WriteFile(term.home+"/project/hosts.txt", nil, 0o600))
				term.send("box-2 run -- "+testnet.Program(t, "curl")+" -so /dev/null http://a.test:8080/; echo ran$?\n", `ran\d`)
				term.send("TERM=dumb exec "+testnet.Program(t, shell)+" "+c.flags+" -ic 'echo started'$$'; exec "+shell+" "+c.flags+" -i'\n", `started\d`)
				term.send(c.load+"; printf 'load%s\\n' ed\n", "loaded")
				for typed, want := range map[string]string{
					"box-2 al\timp\thos\t--dr\t":    "box-2|allow|import|hosts.txt|--dry-run|",
					"box-2 allow add \t":            "box-2|allow|add|a.test:8080|",
					"box-2 allow add a.test:8\t":    "box-2|allow|add|a.test:8080|",
					"box-2 allow add @py\t":         "box-2|allow|add|@pypi|",
					"box-2 run --profile=ni\t":      "box-2|run|--profile=nightly|",
					"box-2 run --env-file=hos\t":    "box-2|run|--env-file=hosts.txt|",
					"box-2 log --run las\t--deni\t": "box-2|log|--run|last|--denied|",
				} {
					// Ctrl-A goes to the line's start, where printf shows the words.
					term.send(typed+"\x01printf '%s|' \n", regexp.QuoteMeta(want))
				}
			})
		})
	}
}
