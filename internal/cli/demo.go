package cli

import (
	"os"
	"syscall"

	"github.com/urfave/cli/v2"

	"sbx/internal/demo"
	"sbx/internal/doctor"
	"sbx/internal/term"
)

func demoCommand() *cli.Command {
	return &cli.Command{
		Name:  "demo",
		Usage: "see a host denied, logged, allowed and expired, offline and in scratch files",
		Description: `Example:
   sbx demo`,
		Action: func(c *cli.Context) error {
			self, err := os.Executable()
			if err != nil {
				return err
			}
			ctx, stop := term.CancelOnSignal(c.Context, syscall.SIGINT, syscall.SIGTERM)
			defer stop()
			return doctor.Explain(demo.Demo{
				Out:    c.App.Writer,
				Client: []string{self, demoClient},
				Sbx: func(args ...string) error {
					if code := Main(append([]string{"sbx"}, args...), c.App.Writer, c.App.ErrWriter); code != 0 {
						return exitCode(code)
					}
					return nil
				},
			}.Run(ctx))
		},
	}
}

// demoClient is the command that the demo runs in its sandbox.
const demoClient = "demo-client"

func demoClientCommand() *cli.Command {
	return &cli.Command{Name: demoClient, Hidden: true, Action: func(c *cli.Context) error { return demo.Client(os.Stdin, c.App.Writer) }}
}
