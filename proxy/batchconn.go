package proxy

import (
	"bufio"
	"net"
	"sync"
)

// batchSize holds a buffer's worth of a body, with its HTTP and TLS framing.
const batchSize = bufferSize + 1<<10

var batchWriters = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, batchSize) }}

// A batchConn lies below TLS, and can send several records in one system call.
// net/http makes three records of each chunk of a response.
type batchConn struct {
	net.Conn

	mu      sync.Mutex    // TLS also writes while it reads
	pending *bufio.Writer // nil outside of batch
}

func (c *batchConn) NetConn() net.Conn { return c.Conn }

func (c *batchConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pending != nil {
		return c.pending.Write(p)
	}
	return c.Conn.Write(p)
}

// batch calls write, and then sends what was written to c meanwhile. Calls must
// not overlap. A nil c only calls write.
func (c *batchConn) batch(write func() error) error {
	if c == nil {
		return write()
	}
	pending := batchWriters.Get().(*bufio.Writer)
	defer batchWriters.Put(pending)
	defer pending.Reset(nil)
	pending.Reset(c.Conn)

	c.mu.Lock()
	c.pending = pending
	c.mu.Unlock()

	err := write()

	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending = nil
	if err != nil {
		return err
	}
	return pending.Flush()
}
