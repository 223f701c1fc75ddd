package main

import (
	"testing"

	"sbx/internal/dev/testnet"
)

func TestForksInATerminalKeepTheirWorkAfterInterrupts(t *testing.T) {
	testnet.Program(t, "git")
	inTerminal(t, func(term *terminal) {
		term.send("git init -q && git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m start; echo made $?\n", "made 0")
		// Otherwise the terminal drops unread output at the second Ctrl-C.
		term.send("stty noflsh; echo set $?\n", "set 0")
		term.send(`sbx fork . -f 2 --parallel 2 -b try -- sh -c 'echo "work $SBX_FORK" >f; printf "wrote\033[2J\n"; sleep 600'`+"\n", "FORK +STATUS")
		term.expect(`1 +running [^\n]*wrote\\x1b\[2J[^\n]*\n2 +running [^\n]*wrote`)
		term.send(ctrlC+ctrlC, "stopping the forks")
		term.expect(`1 +stopped +try-1 .*1 file \+1 -0\s+2 +stopped +try-2 `)
		term.expect("outer> ")
		term.send("echo $? $(git show try-1:f try-2:f)\n", "130 work 1 work 2")
		term.send("stty -a\n", " echo ") // and not "-echo"

		// The table waits for an editor, which gets the keys.
		term.send(`echo 'printf "editing %s: " $#; read key; echo "got $key"' >~/edit`+"\n", "outer> ")
		term.send(`VISUAL='sh ~/edit' sbx fork . -f 2 --open -- true`+"\n", "editing 2: ")
		term.send("q\n", `^q\s+got q\s`)
		term.expect(`2 done`)
	})
}
