package tee

import (
	"fmt"
	"io"
	"os"
	"time"

	"sbx/internal/output"
)

// A file copies what a command writes to a regular file, by reading it as it grows.
type file struct {
	reader        *os.File
	sink          Sink
	start, offset int64

	ended chan struct{}
	done  chan error
}

func readBack(written *os.File, sink Sink) (*file, error) {
	offset, err := written.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, err
	}
	reader, err := os.Open(fmt.Sprint("/proc/self/fd/", written.Fd()))
	if err != nil {
		return nil, err
	}
	f := &file{reader, sink, offset, offset, make(chan struct{}), make(chan error, 1)}
	go f.follow()
	return f, nil
}

func (f *file) follow() {
	for tick := time.Tick(100 * time.Millisecond); ; {
		select {
		case <-tick:
			f.catchUp()
		case <-f.ended:
			f.catchUp()
			f.done <- f.reader.Close()
			return
		}
	}
}

func (f *file) catchUp() {
	info, err := f.reader.Stat()
	if err != nil {
		return
	}
	end := info.Size()
	f.offset = min(f.offset, end)
	f.copyTo(min(end, f.start+output.HeadSize))
	if flood := end - f.offset - 4*floodTail; flood > 0 {
		f.sink.Skip(int(flood))
		f.offset += flood
	}
	f.copyTo(end)
}

func (f *file) copyTo(end int64) {
	if end > f.offset {
		n, _ := io.Copy(f.sink, io.NewSectionReader(f.reader, f.offset, end-f.offset)) // the next call tries again
		f.offset += n
	}
}

func (f *file) finish() <-chan error {
	close(f.ended)
	return f.done
}
