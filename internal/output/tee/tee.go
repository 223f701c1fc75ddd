// Package tee copies what a command writes to its stdout and stderr, and changes as
// little as it can of what the command and its readers see. Start at [Start].
//
// A regular file stays the command's own, and is read back (file.go). A terminal
// is replaced by a pseudo-terminal, and most else by a pipe (pipe_linux.go).
package tee

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"sbx/internal/ptyrelay"
)

// A Sink takes the copy. Its writes never fail.
type Sink interface {
	io.Writer

	// Skip notes bytes of a flood that were not copied, since enough follows them.
	Skip(n int)
}

// floodTail is how much of the end of a flood is always copied.
const floodTail = 256 << 10

// Streams are a command's.
type Streams struct{ Stdin, Stdout, Stderr *os.File }

// A Tee has the streams to give to the command.
type Tee struct {
	Streams
	Terminal *ptyrelay.Relay // nil without one

	copiers []copier
}

// A copier copies one stream until the sandbox is gone.
type copier interface {
	finish() <-chan error
}

// Start copies the streams' output to sink, and that of a terminal to screen. What
// cannot be copied goes to the command as it is, and is named in the error.
func Start(s Streams, sink Sink, screen io.Writer) (t *Tee, err error) {
	t = &Tee{Streams: s}
	t.Terminal, err = ptyrelay.Interpose(&t.Stdin, &t.Stdout, &t.Stderr, screen)
	stdout, stdoutErr := t.copy(t.Stdout, sink)
	stderr, stderrErr := stdout, error(nil)
	switch {
	case !SameFile(t.Stdout, t.Stderr):
		stderr, stderrErr = t.copy(t.Stderr, sink)
	case stdout == t.Stdout:
		stderr = t.Stderr
	default: // one pipe keeps their order
	}
	t.Stdout, t.Stderr = stdout, stderr
	return t, errors.Join(err, stdoutErr, stderrErr)
}

// copy returns the file for the command to write to in place of dst.
func (t *Tee) copy(dst *os.File, sink Sink) (*os.File, error) {
	info, err := dst.Stat()
	if err != nil {
		return dst, nil //nolint:nilerr // there is no such stream
	}
	flags, _ := unix.FcntlInt(dst.Fd(), unix.F_GETFL, 0)
	switch null, _ := os.Stat(os.DevNull); {
	case flags&unix.O_ACCMODE == unix.O_RDONLY:
		return dst, nil
	case info.Mode().IsRegular() && flags&unix.O_APPEND == 0 && !parentWritesTo(info): // or it may get others' lines
		if f, err := readBack(dst, sink); err == nil {
			t.copiers = append(t.copiers, f)
			return dst, nil
		}
	case info.Mode()&fs.ModeDevice != 0 && !os.SameFile(info, null):
		return dst, nil
	}
	p, err := newPipe(dst, sink)
	if err != nil {
		return dst, err
	}
	t.copiers = append(t.copiers, p)
	return p.commandEnd, nil
}

func parentWritesTo(file fs.FileInfo) bool {
	return slices.ContainsFunc([]int{1, 2}, func(fd int) bool {
		theirs, err := os.Stat(fmt.Sprintf("/proc/%d/fd/%d", os.Getppid(), fd))
		return err == nil && os.SameFile(file, theirs)
	})
}

// SameFile reports whether two streams lead to the same place, so that their order matters.
func SameFile(a, b *os.File) bool {
	aInfo, aErr := a.Stat()
	bInfo, bErr := b.Stat()
	return aErr == nil && bErr == nil && os.SameFile(aInfo, bInfo)
}

// Close waits, once the sandbox is gone, until its output has been delivered or
// giveUp is closed. Its error is one that the command's own write would have met.
func (t *Tee) Close(giveUp <-chan struct{}) (delivered bool, err error) {
	delivered = true
	if t.Terminal != nil {
		t.Terminal.Close()
	}
	for _, c := range t.copiers {
		select {
		case copyErr := <-c.finish():
			err = errors.Join(err, copyErr)
		case <-giveUp:
			delivered = false
		}
	}
	return delivered, err
}
