package main

import (
	"os"
	"regexp"
	"strconv"
	"syscall"
	"testing"

	"sbx/internal/dev/testnet"
)

// deny has a real run ask for hosts, none of which is allowed.
func (term *terminal) deny(hosts string) {
	testnet.Program(term.t, "curl")
	term.send("sbx run -- sh -c 'for h in "+hosts+"; do curl -s http://$h/; done' >/dev/null\n", "(?s)denied in run.*outer> ")
}

// asks matches the question about host, to its end.
func asks(host string) string { return `(?s)/\d  ` + regexp.QuoteMeta(host) + `.*?\[q\] quit\s+> ` }

func TestReviewTakesOneKeyEach(t *testing.T) {
	inTerminal(t, func(term *terminal) {
		term.deny("a.test b.test c.test d.test e.test github.com.f.test")
		term.send("sbx review --ttl 2h\n", asks("a.test"))
		term.send("d", asks("b.test"))
		term.send("u", asks("a.test"))
		term.send("a", asks("b.test"))
		term.send("t", "(?s)for 2h.*"+asks("c.test"))
		term.send("d", asks("d.test"))
		term.send("x", asks("e.test"))
		term.send("s", `(?s)be careful: it has "github.com".*\[q\] quit\s+> `)
		term.send("q", "(?s)1 question to go.*outer> ")
		term.send("sbx run -- curl -s http://a.test/\n", "(?s)hello from a.test.*outer> ")
		term.send("sbx report\n", `(?s)2 denied hosts need.*about to expire.*b.test.*Allowed since \(2\).*Settled \(1\).*c.test.*Hidden \(1\).*outer> `)
		term.send("sbx allow history\n", "(?s)sbx review.*outer> ")
		term.send("sbx review --show-again d.test; sbx review\n", asks("d.test"))
		term.send("\x04", "outer> ")
	})
}

func TestReviewIgnoresStrayKeys(t *testing.T) {
	inTerminal(t, func(term *terminal) {
		term.deny("a.test b.test")
		// The key is typed, and echoed, before sbx starts.
		term.send("echo $((1+1))nd; until [ -e go ]; do sleep 0.01; done; sbx review\n", "2nd")
		term.send("a", "a")
		term.check(os.WriteFile(term.home+"/project/go", nil, 0o644))
		term.expect(asks("a.test"))
		term.send("\x1b[A\x1b[a\x1bOds", "(?s)^skipped.*"+asks("b.test"))
		term.send("q", "outer> ")
		term.send("sbx report\n", "2 denied hosts need")
	})
}

func TestReviewRestoresTheTerminal(t *testing.T) {
	inTerminal(t, func(term *terminal) {
		term.deny("a.test")
		// An interactive shell would restore the modes itself, so a script compares them.
		const script = `trap : INT; before=$(stty -g); sh -c 'echo $$ >pid; exec sbx review'; echo "code $?"; [ "$before" = "$(stty -g)" ] && echo restored`
		term.check(os.WriteFile(term.home+"/project/check.sh", []byte(script), 0o644))
		for key, code := range map[string]string{"q": "0", "s": "0", ctrlC: "130"} {
			term.send("sh check.sh\n", asks("a.test"))
			term.send(key, `(?s)code `+code+`\s+restored.*outer> `)
		}
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
			term.send("sh check.sh\n", asks("a.test"))
			text, err := os.ReadFile(term.home + "/project/pid")
			term.check(err)
			pid, err := strconv.Atoi(string(text[:len(text)-1]))
			term.check(err)
			term.check(syscall.Kill(pid, signal))
			term.expect(`(?s)code ` + strconv.Itoa(128+int(signal)) + `\s+restored.*outer> `)
		}
		term.send("sbx review\n", asks("a.test"))
		term.send(ctrlZ, "(?s)Stopped.*outer> ")
		term.send("fg\n", asks("a.test"))
		term.send("s", "(?s)skipped.*outer> ")
	})
}

func TestReviewDecidesForEachProjectOrForAll(t *testing.T) {
	inTerminal(t, func(term *terminal) {
		for _, project := range []string{"blog", "shop"} {
			term.send("mkdir ~/"+project+"; cd ~/"+project+"; sbx init\n", "(?s)next: .*outer> ")
			term.deny("a.test b.test")
		}
		term.send("sbx review\n", `(?s)a.test.*in \S+/blog.*\[e\] allow for every project.*> `)
		term.send("a", `(?s)allowed a.test in blog.toml.*a.test.*in \S+/shop.*> `)
		term.send("s", asks("b.test"))
		term.send("e", "(?s)allowed b.test in default.toml.*All done.*outer> ")
		term.send("sbx check a.test; sbx check b.test\n", "(?s)a.test:443 is denied.*b.test:443 is allowed.*outer> ")
	})
}

func TestDenyingAnAgentsAPIAsksFirst(t *testing.T) {
	inTerminal(t, func(term *terminal) {
		term.deny("api.anthropic.com")
		term.send("sbx review\n", asks("api.anthropic.com"))
		term.send("d", `(?s)no run of claude.*go back\s+> `)
		term.send("n", asks("api.anthropic.com"))
		term.send("q", "outer> ")
		term.send("sbx deny add '*.anthropic.com'\n", `all the same\? \[y/N\] `)
		term.send("\n", "(?s)nothing was changed.*outer> ")
		term.send("sbx allow history\n", "(?s)changed no such list.*outer> ")
	})
}
