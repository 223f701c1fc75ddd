package job

import (
	"errors"
	"io"
	"os"
	"sync"
)

// pipes are a sandbox's streams, so that it holds no file of the host's. After a
// failure, err is set.
type pipes struct {
	err         error
	sandboxEnds []*os.File
	copying     sync.WaitGroup
}

// from returns a stream that holds text.
func (p *pipes) from(text string) *os.File {
	if text == "" {
		return nil
	}
	r, w, err := os.Pipe()
	if err != nil {
		p.err = err
		return nil
	}
	p.sandboxEnds = append(p.sandboxEnds, r)
	p.copying.Go(func() {
		defer w.Close()
		_, _ = io.WriteString(w, text) // the command need not read it
	})
	return r
}

// into returns a stream that is copied to w.
func (p *pipes) into(w io.Writer) *os.File {
	return p.readBy(func(r io.Reader) { _, _ = io.Copy(w, r) })
}

// readBy returns a stream that leads to read. What that leaves is dropped, so
// that the command never waits for it.
func (p *pipes) readBy(read func(io.Reader)) *os.File {
	r, w, err := os.Pipe()
	if err != nil {
		p.err = err
		return nil
	}
	p.sandboxEnds = append(p.sandboxEnds, w)
	p.copying.Go(func() {
		defer r.Close()
		read(r)
		_, _ = io.Copy(io.Discard, r)
	})
	return w
}

// close returns once all output has arrived. The sandbox must be gone.
func (p *pipes) close() error {
	for _, f := range p.sandboxEnds {
		p.err = errors.Join(p.err, f.Close())
	}
	p.copying.Wait()
	return p.err
}
