package guest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"sbx/internal/attach"
	"sbx/internal/backend/wire"
)

// A pod's stream may break at any time. So the guest there is the container's own program, which
// holds the session, and each `kubectl exec` only joins it.

const (
	firstJoinTimeout = time.Minute
	keepWork         = 24 * time.Hour // for `sbx fetch`
)

// holdSocket is beside sbx itself.
func holdSocket() string { return filepath.Join(kitDir(), "guest.sock") }

// hold serves one session after the other, until one leaves no work behind.
func hold(explain func(error) error) error {
	listener, err := attach.Listen(holdSocket())
	if err != nil {
		return err
	}
	joined := make(chan joiner)
	attach.Serve(listener, 8, func(conn *net.UnixConn) {
		j := joiner{conn: conn, token: make([]byte, wire.TokenSize), done: make(chan struct{})}
		if _, err := io.ReadFull(conn, j.token); err == nil {
			joined <- j
			<-j.done
		}
	})
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)

	var (
		current joiner
		stream  *wire.Resumable // nil between sessions
		ended   = make(chan bool)
	)
	for idle := time.After(firstJoinTimeout); ; {
		select {
		case j := <-joined:
			if resumes := bytes.Equal(j.token, current.token); resumes && stream == nil {
				close(j.done)
				continue
			} else if !resumes {
				if stream != nil { // its host has died
					_ = stream.Close()
					<-ended
				}
				stream, idle = wire.NewResumable(), nil
				go func(stream *wire.Resumable) {
					kept, _ := serve(stream, explain) // the host has been told
					ended <- kept
				}(stream)
			}
			if current.conn != nil {
				_ = current.conn.Close()
			}
			current = j
			go j.carry(stream)
		case kept := <-ended:
			if stream, idle = nil, time.After(keepWork); !kept {
				return nil
			}
		case <-idle:
			return nil
		case <-terminated:
			return errors.New("the guest was told to end")
		}
	}
}

type joiner struct {
	conn  *net.UnixConn
	token []byte
	done  chan struct{}
}

func (j joiner) carry(stream *wire.Resumable) {
	defer close(j.done)
	_ = stream.Carry(j.conn) // the host joins again
}

func join(stdio wire.Pipes) error {
	conn, err := attach.Connect(holdSocket())
	for deadline := time.Now().Add(20 * time.Second); err != nil && time.Now().Before(deadline); conn, err = attach.Connect(holdSocket()) {
		time.Sleep(10 * time.Millisecond) // it is starting
	}
	if err != nil {
		return fmt.Errorf("the guest does not answer: %w", err)
	}
	if _, err := fmt.Fprintf(stdio, "\n%s\n", wire.Greeting); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(conn, stdio.ReadCloser)
		_ = conn.CloseWrite()
	}()
	_, err = io.Copy(stdio.WriteCloser, conn)
	return err
}
