// Sbx-guest is the part of sbx that runs on the far side of --on. It is less than half
// as much to send as sbx, which can also be its own guest.
package main

import (
	"os"

	"sbx/internal/cli"
	"sbx/launcher"
)

func main() {
	launcher.Init()
	os.Exit(cli.GuestMain(os.Args, os.Stdout, os.Stderr))
}
