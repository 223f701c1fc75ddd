package main

import "testing"

func TestTheLoginLinkIsAQRCodeOnlyInATerminal(t *testing.T) {
	inTerminal(t, func(term *terminal) {
		term.send("sbx serve &\n", `#login=\S+\s+(\x1b\[97;40m[█▀▄ ]+\x1b\[0m\s+){15}`)
		term.send("n=$(sbx serve login | wc -l); kill %1; wait; echo lines: $n\n", "lines: 1")
	})
}
