package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/urfave/cli/v2"

	"sbx/internal/config"
	"sbx/internal/gateway"
	"sbx/internal/term"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

func proxyCommand() *cli.Command {
	return &cli.Command{
		Name:  "proxy",
		Usage: "run the proxy as a service, for runs, containers and virtual machines",
		Description: `Runs attach with "sbx run --proxy SOCKET" and bring their own lists. Clients of
--listen share the service's. Beyond loopback, --listen needs --client or credentials.

Examples:
   sbx proxy
   sbx proxy --listen 172.30.0.1:3128 --client 172.30.0.0/24 --list docker`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "socket", Usage: "take runs at `PATH`, in place of proxy.sock in sbx's state folder"},
			&cli.StringSliceFlag{Name: "listen", Usage: "also take HTTP proxy clients at `ADDR`, such as 127.0.0.1:3128"},
			&cli.StringFlag{Name: "profile", Usage: "give those clients the lists and rules of the profile `NAME`"},
			&cli.StringSliceFlag{Name: "list", Usage: "give them the allowlist or preset `NAME` in place of \"default\"", KeepSpace: true},
			&cli.StringSliceFlag{Name: "client", Usage: "take them only from `RANGE`, such as 172.30.0.0/24"},
			&cli.StringFlag{Name: "user", Usage: "ask them for the user `NAME` and a password"},
			&cli.StringFlag{Name: "password-file", Usage: "read that password from `FILE`"},
			&cli.StringFlag{Name: "password-env", Usage: "read that password from the variable `NAME`"},
			&cli.StringFlag{
				Name: "drain", Usage: "when stopped, give open connections `DURATION` to finish",
				DefaultText: units.Duration(config.DefaultDrain),
			},
		},
		Action: withPaths(serveProxy),
	}
}

func serveProxy(c *cli.Context, paths config.Paths) error {
	options, err := gatewayOptions(c, paths)
	if err != nil {
		return err
	}
	// Before the socket exists, so that no signal leaves it behind.
	stops := make(chan struct{}, 2)
	stopCatching := term.OnSignal(func(syscall.Signal) {
		select {
		case stops <- struct{}{}:
		default:
		}
	}, syscall.SIGTERM, syscall.SIGINT)
	defer stopCatching()
	term.IgnoreSIGPIPE() // a reader may want only the first lines

	s, err := gateway.Listen(c.Context, options)
	if err != nil {
		return err
	}
	where := "listening on " + printable.Line(s.Socket()) + "\n"
	for _, addr := range s.Addresses() {
		where += fmt.Sprintf("listening on %s, as run %s\n", addr, s.Run())
	}
	fmt.Fprint(c.App.Writer, where)
	return s.Serve(c.Context, stops, stopCatching) // should the log hang, one more signal kills
}

func gatewayOptions(c *cli.Context, paths config.Paths) (o gateway.Options, err error) {
	o = gateway.Options{
		Paths: paths, Getenv: os.Getenv, Command: os.Args,
		Notice: func(text string) { notice(c, "%s", text) },
		Warn:   func(err error) { printError(c.App.ErrWriter, err) },
	}
	if c.Args().Present() {
		return o, usagef(c, "unexpected argument %q; a path goes after --socket, and an address after --listen", c.Args().First())
	}
	if c.IsSet("socket") && c.String("socket") == "" {
		return o, usagef(c, "--socket is empty")
	}
	o.Socket = cmp.Or(o.Paths.Expand(c.String("socket")), o.Paths.ProxySocket())
	flags, err := proxyFlags(c, o.Paths)
	if err != nil {
		return o, err
	}
	if o.Settings, err = config.Load(o.Paths.File()); err != nil {
		return o, err
	}
	o.Settings.Proxy.Override(flags)
	if o.Profile, err = o.Settings.Profile(c.String("profile")); err != nil {
		return o, err
	}
	if c.IsSet("list") {
		o.Profile.Lists = c.StringSlice("list")
	}
	for _, name := range []string{"profile", "list", "client", "user"} {
		if c.IsSet(name) && len(o.Settings.Proxy.Listen) == 0 {
			notice(c, "--%s applies only to clients of --listen; a run brings its own rules", name)
		}
	}
	return o, nil
}

// proxyFlags reads the flags that are also keys of [proxy].
func proxyFlags(c *cli.Context, paths config.Paths) (flags config.Proxy, err error) {
	for _, o := range []config.Option{
		{Name: "listen", Arity: config.Many}, {Name: "client", Arity: config.Many}, {Name: "drain"},
		{Name: "user"}, {Name: "password-file", Path: true}, {Name: "password-env"},
	} {
		for _, value := range flagValues(c, o) {
			if o.Path && value != "" {
				if value, err = filepath.Abs(paths.Expand(value)); err != nil {
					return flags, err
				}
			}
			if err := flags.Set(o.Name, value); err != nil {
				return flags, usagef(c, "--%s: %w", o.Name, err)
			}
		}
	}
	return flags, nil
}
