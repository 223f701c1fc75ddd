package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/skip2/go-qrcode"
	"github.com/urfave/cli/v2"

	"sbx/internal/config"
	"sbx/internal/term"
	"sbx/internal/text/table"
	"sbx/internal/web/access"
)

func serveLoginCommand() *cli.Command {
	return &cli.Command{
		Name:        "login",
		Usage:       "print another login link",
		Description: "Example:\n   sbx serve login",
		Action:      withAccess(printLoginLink),
	}
}

func serveTokenCommand() *cli.Command {
	return &cli.Command{
		Name:  "token",
		Usage: "print a new token for the JSON API",
		Description: `The token is shown only once, and lasts until it is revoked.

Example:
   sbx serve token --submit-only --name ci`,
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "submit-only", Usage: "let it propose plans, and decide nothing", DisableDefaultText: true},
			&cli.StringFlag{Name: "name", Usage: "list it as `NAME`"},
		},
		Action: withAccess(printToken),
	}
}

func serveListCommand() *cli.Command {
	return &cli.Command{
		Name:        "list",
		Usage:       "list the tokens, browser sessions and unused login links",
		Description: "Example:\n   sbx serve list",
		Flags:       []cli.Flag{jsonFlag()},
		Action:      withAccess(listCredentials),
	}
}

func serveRevokeCommand() *cli.Command {
	return &cli.Command{
		Name:      "revoke",
		Usage:     "revoke tokens and sessions, at once",
		ArgsUsage: "ID|NAME...",
		Description: `Examples:
   sbx serve revoke ci
   sbx serve revoke --all`,
		Flags:  []cli.Flag{&cli.BoolFlag{Name: "all", Usage: "revoke every token, session and login link", DisableDefaultText: true}},
		Action: withAccess(revokeCredentials),
	}
}

// withAccess makes an action, which takes arguments only if its help names some.
func withAccess(action func(*cli.Context, access.Store) error) cli.ActionFunc {
	return withPaths(func(c *cli.Context, paths config.Paths) error {
		if c.Args().Present() && c.Command.ArgsUsage == "" {
			return usagef(c, "unexpected argument %q", c.Args().First())
		}
		return action(c, access.At(paths))
	})
}

func printLoginLink(c *cli.Context, store access.Store) error {
	link, err := store.NewLink()
	if err != nil {
		return err
	}
	notice(c, "this link logs one browser in, within %.0f minutes; `sbx serve login` prints another", access.CodeLife.Minutes())
	if _, err = fmt.Fprintln(c.App.Writer, link); err != nil || !term.IsTerminal(c.App.Writer) {
		return err
	}
	return printQRCode(c.App.Writer, link)
}

// printQRCode sets both colours, since a camera may not read a code that a theme has inverted.
func printQRCode(w io.Writer, text string) error {
	code, err := qrcode.New(text, qrcode.Low)
	if err != nil {
		return err
	}
	var out strings.Builder
	for line := range strings.Lines(code.ToSmallString(false)) {
		out.WriteString("\x1b[97;40m" + strings.TrimSuffix(line, "\n") + "\x1b[0m\n")
	}
	_, err = io.WriteString(w, out.String())
	return err
}

func printToken(c *cli.Context, store access.Store) error {
	scope := access.Full
	if c.Bool("submit-only") {
		scope = access.Submit
	}
	token, err := store.NewToken(c.String("name"), scope)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(c.App.Writer, token)
	return err
}

func listCredentials(c *cli.Context, store access.Store) error {
	all, unreadable := store.List()
	if c.Bool("json") {
		type listed struct {
			ID string `json:"id"`
			access.Credential
		}
		rows := make([]listed, len(all))
		for i, cred := range all {
			rows[i] = listed{cred.ID(), cred}
		}
		return errors.Join(unreadable, printJSON(c.App.Writer, rows))
	}
	if len(all) == 0 {
		notice(c, "there are no tokens or sessions; `sbx serve token` makes a token")
		return unreadable
	}
	t := table.New(c.App.Writer, "ID", "KIND", "NAME", "SCOPE", "CREATED", "EXPIRES")
	for _, cred := range all {
		expires := "never"
		if !cred.Expires.IsZero() {
			expires = cred.Expires.Local().Format(time.DateTime)
		}
		t.Row(cred.ID(), string(cred.Kind), cmp.Or(cred.Name, "-"), string(cred.Scope), cred.Created.Local().Format(time.DateTime), expires)
	}
	return errors.Join(unreadable, t.Flush())
}

func revokeCredentials(c *cli.Context, store access.Store) (err error) {
	var revoked []access.Credential
	switch {
	case c.Bool("all") == c.Args().Present():
		return usagef(c, "name what to revoke, or give --all")
	case c.Bool("all"):
		revoked, err = store.RevokeAll()
	default:
		revoked, err = store.Revoke(c.Args().Slice()...)
	}
	for _, cred := range revoked {
		fmt.Fprintln(c.App.Writer, "revoked", cred.Kind, cred.ID())
	}
	return err
}
