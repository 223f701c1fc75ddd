// Package gateway connects a sandbox to a proxy, and that proxy to the log.
//
// A run calls [OpenLink], which starts a proxy in the run's own process or
// attaches to a shared one. A [Service] is the shared one, `sbx proxy`, which
// also serves containers and virtual machines over TCP. protocol.go has what a
// run and a service say to each other.
package gateway
