//go:build linux

package main

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
)

// caFile, in the project, has the certificate of the origins' CA.
const caFile = "ca.pem"

// A dialer speaks just enough HTTP for the clients. That of net/http would cost
// as much as the proxy under test.
type dialer struct {
	proxy       string // an address; with none, origins are dialled directly
	credentials string // a header line
}

func newDialer(unproxied bool) (dialer, error) {
	variable := os.Getenv("http_proxy")
	if unproxied || variable == "" {
		return dialer{}, nil
	}
	u, err := url.Parse(variable)
	if err != nil {
		return dialer{}, err
	}
	d := dialer{proxy: "127.0.0.1:" + u.Port()}
	if password, ok := u.User.Password(); ok {
		d.credentials = "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)) + "\r\n"
	}
	return d, awaitListener(d.proxy) // srt may start its command first
}

// A bufferedConn is a connection and its reader.
type bufferedConn struct {
	net.Conn
	r *bufio.Reader
}

// dial connects to the proxy or, with none, to the origin.
func (d dialer) dial(origin string) (bufferedConn, error) {
	if d.proxy != "" {
		origin = d.proxy
	}
	conn, err := (&net.Dialer{KeepAlive: -1}).Dial("tcp4", origin)
	return bufferedConn{conn, bufio.NewReaderSize(conn, 1024)}, err
}

func (d dialer) tunnel(origin string) (bufferedConn, error) {
	l, err := d.dial(origin)
	if err != nil || d.proxy == "" {
		return l, err
	}
	if _, err := l.ask([]byte("CONNECT " + origin + " HTTP/1.1\r\nHost: " + origin + "\r\n" + d.credentials + "\r\n")); err != nil {
		l.Close()
		return bufferedConn{}, err
	}
	return l, nil
}

// secure is a tunnel with TLS in it.
func (d dialer) secure(config *tls.Config) (bufferedConn, error) {
	l, err := d.tunnel(host + ":443")
	if err != nil {
		return l, err
	}
	conn := tls.Client(l.Conn, config)
	return bufferedConn{conn, bufio.NewReaderSize(conn, 1024)}, conn.Handshake()
}

// trust accepts the origin's own certificate, or only one from sbx.
func trust(intercepted bool) (*tls.Config, error) {
	pem, err := os.ReadFile(caFile)
	if err != nil {
		return nil, err
	}
	origins := x509.NewCertPool()
	origins.AppendCertsFromPEM(pem)
	if !intercepted {
		return &tls.Config{ServerName: host, RootCAs: origins}, nil
	}
	return &tls.Config{ServerName: host, VerifyConnection: func(s tls.ConnectionState) error {
		if _, err := s.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: origins}); err == nil {
			return fmt.Errorf("%s is not intercepted", host)
		}
		return nil
	}}, nil
}

func get(target, authority, headers string) []byte {
	return []byte("GET " + target + " HTTP/1.1\r\nHost: " + authority + "\r\nUser-Agent: bench\r\nAccept: */*\r\n" + headers + "\r\n")
}

// A head is what matters here of a request's or response's header.
type head struct {
	length int
	closes bool
}

// ask sends a request, and reads the header of a response with status 200.
func (l bufferedConn) ask(request []byte) (head, error) {
	if _, err := l.Write(request); err != nil {
		return head{}, err
	}
	first, h, err := readHead(l.r)
	if err == nil && (len(first) < 12 || first[8:12] != " 200") {
		err = fmt.Errorf("the reply is %q", first)
	}
	return h, err
}

func readHead(r *bufio.Reader) (first string, h head, err error) {
	if first, err = r.ReadString('\n'); err != nil {
		return first, h, err
	}
	for {
		field, err := r.ReadSlice('\n')
		if err != nil || len(field) <= len("\r\n") {
			return first, h, err
		}
		name, value, _ := bytes.Cut(bytes.TrimSpace(field), []byte(": "))
		switch {
		case bytes.EqualFold(name, []byte("Content-Length")):
			if h.length, err = strconv.Atoi(string(value)); err != nil {
				return first, h, err
			}
		case bytes.EqualFold(name, []byte("Connection")):
			h.closes = bytes.EqualFold(value, []byte("close"))
		}
	}
}

// expect reads the given text.
func (l bufferedConn) expect(text string) error {
	got, err := l.r.Peek(len(text))
	if string(got) != text {
		return fmt.Errorf("got %q (%v), want %q", got, err, text) //nolint:errorlint // it may be nil
	}
	_, err = l.r.Discard(len(text))
	return err
}

// clientHello is the first record of a real handshake with the host.
func clientHello() []byte {
	ours, theirs := net.Pipe()
	defer theirs.Close()
	go func() { _ = tls.Client(ours, &tls.Config{ServerName: host}).Handshake() }()
	record := make([]byte, 16<<10)
	n, _ := theirs.Read(record)
	return record[:n]
}
