// Bench measures sbx beside Squid, tinyproxy, bubblewrap and srt, in a closed
// network, and prints a Markdown table. docs/performance.md has the method.
//
//	go run ./internal/dev/bench -h
//
// The one program plays three parts. Outside, it builds sbx and starts itself
// again as an unprivileged user. In the closed network it is the origin, and
// runs the rows of rows.go. And behind each proxy it is the client of load.go.
package main
