package cli

import (
	"github.com/urfave/cli/v2"

	"sbx/internal/term"
)

// planProgress returns a function that shows how far long work has come, and one
// that erases that line.
func planProgress(c *cli.Context, doing string) (update func(done, total int), erase func()) {
	progress := term.NewProgress(c.App.ErrWriter)
	return progress.Counter(doing), progress.Clear
}
