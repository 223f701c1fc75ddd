//go:build linux

package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"sbx/internal/attach"
	"sbx/internal/backend/wire"
	"sbx/launcher"
)

// guestCommand makes this program a simulated guest. That starts no sandbox, so a thousand fit on one machine.
const guestCommand = "guest"

// simulateGuest streams one reply for its command. It marks that in dir, and goes on while dir exists.
func simulateGuest(dir string) error {
	if _, err := bufio.NewReader(os.Stdin).ReadString('\n'); err != nil { // the shell's first line
		return err
	}
	fmt.Printf("sbx-shell Linux %s\n%s\n", map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH], wire.Greeting)
	session, err := wire.NewSession(wire.Pipes{ReadCloser: os.Stdin, WriteCloser: os.Stdout}, false)
	for err == nil {
		var s *wire.Stream
		if s, err = session.AcceptStream(); err == nil {
			go answerHost(session, s, dir)
		}
	}
	return nil // the host has hung up
}

func answerHost(session *wire.Session, s *wire.Stream, dir string) {
	defer wire.Finish(s)
	var op [1]byte
	_, _ = s.Read(op[:])
	var answer any = struct{}{} // which wants no file, and has no change
	switch wire.Op(op[0]) {
	case wire.OpStdio, wire.OpMirror:
		return
	case wire.OpRelease:
		answer = true
	case wire.OpStart:
		_, _ = wire.ReadOrder[wire.Start](s)
		_ = wire.Report(s, wire.Event{Started: new(launcher.Status)})
		if err := streamReply(session, dir); err != nil {
			_ = wire.Fail(s, err)
			return
		}
		answer = wire.Event{Exit: new(launcher.Exit)}
	}
	_ = wire.Report(s, answer)
	_, _ = io.Copy(io.Discard, s)
}

func streamReply(session *wire.Session, dir string) error {
	s, err := session.OpenStream(context.Background())
	if err != nil {
		return err
	}
	defer wire.Finish(s)
	err = wire.Report(s, wire.Arrival{Kind: attach.Proxy})
	fmt.Fprintf(s, "GET http://%s/stream?every=%v HTTP/1.1\r\nHost: %[1]s\r\n\r\n", host, time.Second)
	reply, readErr := http.ReadResponse(bufio.NewReader(s), nil) //nolint:bodyclose // which would read it to its end
	if err = cmp.Or(err, readErr); err != nil {
		return err
	} else if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("the origin answers %s", reply.Status)
	} else if err := os.WriteFile(filepath.Join(dir, strconv.Itoa(os.Getpid())), nil, 0o600); err != nil {
		return err
	}
	for lines := bufio.NewScanner(reply.Body); lines.Scan(); {
		if _, err := os.Stat(dir); err != nil {
			return nil // that is the signal
		}
	}
	return io.ErrUnexpectedEOF
}
