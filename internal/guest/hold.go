package guest

import (
	"bytes"
	"context"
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
	"sbx/internal/statefile"
)

// A pod's stream may break at any time. So the guest there is the container's own program, which
// holds the session, and each `kubectl exec` only joins it.

const (
	firstJoinTimeout = time.Minute
	keepWork         = 24 * time.Hour // for `sbx fetch`
)

// holdDir is above the kit, which a sandbox can see.
func holdDir() string { return filepath.Dir(kitDir()) }

func holdSocket() string { return filepath.Join(holdDir(), "guest.sock") }

// hold serves one session after the other, until one leaves no work behind.
func hold(explain func(error) error) error {
	lock, err := statefile.TryLock(holdDir(), statefile.Exclusive)
	if errors.Is(err, statefile.ErrLocked) { // another guest holds
		return nil
	} else if err != nil {
		return err
	}
	defer lock.Unlock()
	_ = os.Remove(holdSocket()) // of one that has crashed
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
	evicted, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()

	var (
		current joiner
		stream  *wire.Resumable // nil between sessions
		ended   = make(chan struct{})
		idle    = time.After(firstJoinTimeout)
		leaving = evicted.Done()
		checks  <-chan time.Time
	)
	if hasWork() {
		idle = time.After(keepWork)
	}
	for {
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
					_ = serve(evicted, stream, explain) // the host has been told
					ended <- struct{}{}
				}(stream)
			}
			if current.conn != nil {
				_ = current.conn.Close()
			}
			current = j
			go j.carry(stream)
		case <-ended:
			if stream, idle = nil, time.After(keepWork); !hasWork() || evicted.Err() != nil {
				return nil
			}
		case <-idle:
			return nil
		case <-leaving: // the host has until the pod is killed to take the work
			if leaving, checks = nil, time.Tick(2*time.Second); stream == nil {
				return nil
			}
		case <-checks:
			if !hasWork() {
				return nil
			}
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
