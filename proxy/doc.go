// Package proxy is a forward proxy that carries only what an allowlist admits,
// and records each request before anything leaves.
//
// A [Server] holds the way out. [Server.Serve] serves one [Session], which brings
// its own rules and log, on a listener. [Server.Attach] also serves the programs in
// a sandbox that know of no proxy: its name server gives each allowed name a fake
// IP address, and a connection to that is captured.
//
// A target that no rule settles is denied, unless [Session.Learn] lets it pass or
// [Session.Ask] holds it for a person. Neither lifts a deny rule, nor the address
// guard, which keeps an allowed name from leading to a private address. For as long
// as a request is open, it is decided again five times a second.
//
// A tunnel is opaque but for its TLS ClientHello, whose server name must be the
// tunnel's host or allowed itself. In a captured connection, the host of each plain
// HTTP request is checked too. Names inside the encryption go unseen.
//
// The exception is a tunnel to a host with request rules or one of
// [Session.Secrets], which is intercepted. The proxy ends its TLS with [Session.CA],
// and decides each request inside, for an origin whose certificate it verifies.
//
// # The path of a request
//
//	accept   accept.go      session.accept
//	parse    httpserver.go  session.ServeHTTP (capture.go for a captured connection)
//	decide   admit.go       session.admit, which also commits the row
//	dial     dial.go        transfer.dial, which puts each address to guard.go
//	relay    relay.go       transfer.relay
//	finish   transfer.go    transfer.finish completes the row
//
// From the decision on, serveTunnel in tunnel.go calls these steps for a tunnel.
// A plain or intercepted request takes them as goproxy handlers, which
// newHandlerChain in forward.go lists in order.
package proxy
