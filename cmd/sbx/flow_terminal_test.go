package main

import (
	"os"
	"testing"

	"sbx/internal/dev/testnet"
)

const gatedFlow = `over = "repo"

[[stage]]
name = "first"
role = "command"
command = 'printf "wrote\033[2J\n" | tee note'
gate = true

[[stage]]
name = "second"
role = "command"
command = 'echo "$WORD" >word; cat "$EXTRA" >>word'
gate = true
`

func TestFlowAsksAtAGateInATerminal(t *testing.T) {
	testnet.Program(t, "git")
	inTerminal(t, func(term *terminal) {
		const question = `digest \w+\s+\[a\]pprove, \[r\]eject or \[l\]ater\? `
		term.check(os.WriteFile(term.home+"/gated.toml", []byte(gatedFlow), 0o600))
		term.check(os.WriteFile(term.home+"/extra", []byte("shown\n"), 0o600))
		term.send("git init -q && git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m start; echo made $?\n", "made 0")

		// The key that is typed ahead does not approve.
		term.send("sbx flow run ../gated.toml goal -b work --env WORD=kept --env EXTRA=$HOME/extra --read ../extra\na", `flow \w+, first: `)
		term.expect(`(?s)gate of first:.*\| [^\n]*wrote\\(x1b|u001b)\[2J.*` + question)
		term.send("l", `(?s)^later\s.*waits at the gate of first.*sbx flow approve \w+ --digest \w+.*outer> `)
		term.send("echo code $? $(git branch --list work).\n", `code 4 \.`)

		// Ctrl-C at a gate leaves the terminal and the flow as they were.
		term.send("sbx flow resume\n", question)
		term.send(ctrlC, "outer> ")
		term.send("stty -a\n", " echo ") // and not "-echo"

		// The flags apply again in another directory.
		term.send("(cd / && sbx flow resume last)\n", question)
		term.send("a", `(?s)gate of second:.*`+question)
		term.send("a", `(?s)branch: work.*outer> `)
		term.send("echo code $? $(git show work:word)\n", "code 0 kept shown")

		term.send("sbx flow run ../gated.toml goal -b unwanted\n", question)
		term.send("r", `(?s)was rejected in stage first.*outer> `)
		term.send("echo code $? $(git branch --list unwanted) $(sbx flow resume --all 2>&1).\n", `code 1 \.`)
	})
}

func TestAGateThatCronPrintedWasNotShownToAPerson(t *testing.T) {
	testnet.Program(t, "git")
	testnet.Program(t, "setsid")
	inTerminal(t, func(term *terminal) {
		term.check(os.WriteFile(term.home+"/gated.toml", []byte(gatedFlow), 0o600))
		term.send("git init -q && git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m start; echo made $?\n", "made 0")
		term.send("setsid -w sh -c 'sbx flow run ../gated.toml goal; sbx flow show' </dev/null >../log 2>&1; echo logged $(grep -c 'To approve' ../log)\n", "logged 1")
		term.send("sbx flow approve last; echo code $?\n", `(?s)not been shown.*code 1`)
		term.send("sbx flow show | cat; sbx flow approve last; echo code $?\n", `(?s)approved flow.*code 0`)
	})
}
