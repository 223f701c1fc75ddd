//go:build linux

package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"net"
	"strings"

	"sbx/internal/dev/testnet"
)

// The closed network's own origins serve downloads and TLS. These two cost far
// less, which leaves the cores to the proxy.
const (
	host        = "a.test"
	helloOrigin = host + ":7001" // answers one TLS record with pong, and closes
	plainOrigin = host + ":7002" // answers each HTTP request with page

	pong = "pong"
	page = "a small page, such as an API might send, from the benchmark's origin\n"
)

func serveOrigins() error {
	for origin, serve := range map[string]func(net.Conn){helloOrigin: answerHello, plainOrigin: answerRequests} {
		listener, err := testnet.Listen(strings.Replace(origin, host, testnet.AddrA.String(), 1))
		if err != nil {
			return err
		}
		go func() {
			for {
				conn, err := listener.Accept()
				if err != nil {
					return // and the clients will fail
				}
				go func() {
					defer conn.Close()
					serve(conn)
				}()
			}
		}()
	}
	return nil
}

// answerHello closes first, so that the proxy does not run out of ports in TIME_WAIT.
func answerHello(conn net.Conn) {
	const headerSize = 5
	r := bufio.NewReaderSize(conn, 2048)
	header, err := r.Peek(headerSize)
	if err != nil {
		return
	}
	if _, err := r.Discard(headerSize + int(binary.BigEndian.Uint16(header[3:]))); err == nil {
		_, _ = conn.Write([]byte(pong)) // the client checks
	}
}

var response = fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n%s", len(page), page)

func answerRequests(conn net.Conn) {
	for r := bufio.NewReader(conn); ; {
		_, h, err := readHead(r)
		if err != nil {
			return
		}
		if _, err := conn.Write(response); err != nil || h.closes {
			return
		}
	}
}
