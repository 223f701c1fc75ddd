package proxy

import (
	"errors"
	"io"
	"net"
	"slices"
	"testing"
)

// A recordingConn records each write, and answers it with err.
type recordingConn struct {
	net.Conn
	writes []string
	err    error
}

func (c *recordingConn) Write(p []byte) (int, error) {
	c.writes = append(c.writes, string(p))
	return len(p), c.err
}

func TestBatchIsOneWrite(t *testing.T) {
	socket := new(recordingConn)
	conn := &batchConn{Conn: socket}
	chunk := func() error {
		for _, record := range []string{"2\r\n", "hi", "\r\n"} {
			if _, err := io.WriteString(conn, record); err != nil {
				return err
			}
		}
		return nil
	}
	if err := errors.Join(conn.batch(chunk), chunk()); err != nil {
		t.Fatal(err)
	}
	if want := []string{"2\r\nhi\r\n", "2\r\n", "hi", "\r\n"}; !slices.Equal(socket.writes, want) {
		t.Errorf("the socket got %q, want %q", socket.writes, want)
	}

	socket.err = net.ErrClosed
	if err := conn.batch(chunk); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a batch on a closed socket returned %v", err)
	}
}
