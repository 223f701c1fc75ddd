package main

import "testing"

func TestTheLoginLinkIsAQRCodeOnlyInATerminal(t *testing.T) {
	inTerminal(t, func(term *terminal) {
		term.send("sbx serve &\n", `#login=\S+\s+(\x1b\[97;40m[█▀▄ ]+\x1b\[0m\s+){15}`)
		term.send("echo lines: $(sbx serve login | wc -l); kill %1\n", "lines: 1")
	})
}
