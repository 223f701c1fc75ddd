package secrets

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

const maxCodings = 2 // each costs a window of memory

// An opener starts to decode a content coding.
type opener func(*bufio.Reader) (io.Reader, error)

// decodeBody undoes the codings that a Content-Encoding header lists.
func decodeBody(body io.Reader, header []string) (io.Reader, error) {
	codings := strings.FieldsFunc(strings.ToLower(strings.Join(header, ",")), func(c rune) bool { return c == ',' || c == ' ' || c == '\t' })
	codings = slices.DeleteFunc(codings, func(name string) bool { return name == "identity" })
	if len(codings) > maxCodings {
		return nil, fmt.Errorf("the response has more than %d content codings", maxCodings)
	}
	for _, name := range slices.Backward(codings) {
		open := openerOf(name)
		if open == nil {
			return nil, fmt.Errorf("the response has the content coding %.40q, so it cannot be searched for secrets", name)
		}
		body = &decoder{coded: bufio.NewReader(body), open: open}
	}
	return body, nil
}

func openerOf(coding string) opener {
	switch coding {
	case "gzip", "x-gzip":
		return func(r *bufio.Reader) (io.Reader, error) { return gzip.NewReader(r) }
	case "deflate":
		return openDeflate
	case "br": // its window is at most 16 MiB
		return func(r *bufio.Reader) (io.Reader, error) { return brotli.NewReader(r), nil }
	case "zstd":
		return openZstd
	}
	return nil
}

// openDeflate also takes the bare stream that some servers send in place of zlib's.
func openDeflate(r *bufio.Reader) (io.Reader, error) {
	if start, _ := r.Peek(2); len(start) == 2 && start[0]&0x0f == 8 && bytePair(start[0], start[1])%31 == 0 {
		return zlib.NewReader(r)
	}
	return flate.NewReader(r), nil
}

// openZstd starts no goroutine, so its decoder need not be closed.
func openZstd(r *bufio.Reader) (io.Reader, error) {
	const maxWindow = 8 << 20 // RFC 9659
	return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
}

// A decoder opens at the first Read, so that the header does not wait for the body.
type decoder struct {
	coded *bufio.Reader
	open  opener
	plain io.Reader
}

func (d *decoder) Read(p []byte) (int, error) {
	if d.plain == nil {
		if _, err := d.coded.Peek(1); err != nil {
			return 0, err // an empty body is empty in every coding
		}
		plain, err := d.open(d.coded)
		if err != nil {
			return 0, err
		}
		d.plain = plain
	}
	n, err := d.plain.Read(p)
	if errors.Is(err, io.EOF) { // read on to the trailer
		if _, err = d.coded.Peek(1); err == nil {
			err = errors.New("the response goes on after the end of its content coding")
		}
	}
	return n, err
}
