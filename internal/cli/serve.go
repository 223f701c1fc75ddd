package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/serveaddr"
	"sbx/internal/term"
	"sbx/internal/web"
	"sbx/internal/web/access"
)

func serveCommand() *cli.Command {
	return &cli.Command{
		Name:  "serve",
		Usage: "watch, approve and review in a browser, or from a phone",
		Description: `Serves a page and a JSON API, and prints a link that logs one browser in.

Examples:
   sbx serve
   sbx serve --url https://box.example.ts.net`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "listen", Value: fmt.Sprintf("127.0.0.1:%d", serveaddr.DefaultPort), Usage: "listen at `ADDR`"},
			&cli.StringFlag{Name: "url", Usage: "go by the address `URL`, in links and behind a proxy"},
			&cli.StringFlag{Name: "tls-cert", Usage: "serve HTTPS with the PEM certificate in `FILE`"},
			&cli.StringFlag{Name: "tls-key", Usage: "read that certificate's key from `FILE`"},
		},
		Subcommands: []*cli.Command{serveLoginCommand(), serveTokenCommand(), serveListCommand(), serveRevokeCommand()},
		Action:      withPaths(servePage),
	}
}

func servePage(c *cli.Context, paths config.Paths) error {
	if c.Args().Present() {
		return usagef(c, "there is no command %q; an address goes after --listen", c.Args().First())
	}
	addr, err := netip.ParseAddrPort(strings.Replace(c.String("listen"), "localhost:", "127.0.0.1:", 1))
	if err != nil {
		return usagef(c, "--listen: %q is not an IP address and a port, such as 127.0.0.1:7878", c.String("listen"))
	}
	var address *url.URL
	if c.IsSet("url") {
		if address, err = web.ParseURL(c.String("url")); err != nil {
			return usagef(c, "--url: %w", err)
		}
	}
	cert, err := serveCertificate(c, paths)
	if err != nil {
		return err
	}
	s, err := web.Open(paths, os.Environ(), address)
	if err != nil {
		return err
	}
	return errors.Join(serveUntilStopped(c, s, addr, cert), s.Close())
}

func serveUntilStopped(c *cli.Context, s *web.Server, addr netip.AddrPort, cert *tls.Certificate) error {
	ctx, stop := term.CancelOnSignal(c.Context, syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	context.AfterFunc(ctx, func() { stop() }) // so that a second signal kills
	term.IgnoreSIGPIPE()                      // a reader may want only the link

	l, release, err := s.Listen(addr, cert)
	if err != nil {
		return err
	}
	defer release()
	notice(c, "listening on %s", l.Addr())
	if cert == nil && !addr.Addr().IsLoopback() {
		notice(c, "warning: listening beyond loopback without TLS, so whoever can watch the network can take a login; use --tls-cert and --tls-key, or `tailscale serve`")
	}
	if err := printLoginLink(c, access.At(s.Paths)); err != nil {
		return err
	}
	return s.Serve(ctx, l, log.New(c.App.ErrWriter, "sbx: ", 0))
}

// serveCertificate returns nil if TLS was not asked for.
func serveCertificate(c *cli.Context, paths config.Paths) (*tls.Certificate, error) {
	if !c.IsSet("tls-cert") && !c.IsSet("tls-key") {
		return nil, nil
	}
	if c.String("tls-cert") == "" || c.String("tls-key") == "" {
		return nil, usagef(c, "TLS takes both --tls-cert and --tls-key")
	}
	cert, err := tls.LoadX509KeyPair(paths.Expand(c.String("tls-cert")), paths.Expand(c.String("tls-key")))
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot load the certificate: %w", err), "give a certificate and its key as PEM files, such as `tailscale cert` writes")
	}
	return &cert, nil
}
