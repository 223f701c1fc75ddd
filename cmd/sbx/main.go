// Sbx runs a coding agent in a sandbox whose only way out is a logged allowlist.
package main

import (
	"io"
	"log"
	"os"

	"sbx/internal/cli"
	"sbx/launcher"
)

func main() {
	launcher.Init()
	go tuneWhileBusy()
	log.SetOutput(io.Discard) // net/http would quote an origin's stray bytes on the command's stderr
	os.Exit(cli.Main(os.Args, os.Stdout, os.Stderr))
}
