package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/hint"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
	"sbx/launcher"
)

// A message is its size in 32 bits, and then that many bytes.
const (
	maxReport = 1 << 20
	maxOrder  = 1 << 30
	maxText   = 2000 // bytes of an error
)

// Order sends a message from the host.
func Order(w io.Writer, v any) error {
	message := bytes.NewBuffer(make([]byte, 4))
	if err := gob.NewEncoder(message).Encode(v); err != nil {
		return err
	}
	return send(w, message.Bytes())
}

// ReadOrder reads what Order has sent, and nothing after it.
func ReadOrder[T any](r io.Reader) (v T, err error) {
	body, err := receive(r, maxOrder)
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(body)).Decode(&v)
	}
	return v, err
}

type report[T any] struct {
	Value   T        `json:",omitzero"`
	Failure *failure `json:",omitempty"`
}

// Report sends a message from the guest.
func Report(w io.Writer, v any) error { return sendJSON(w, report[any]{Value: v}) }

// Fail sends an error in place of the next Report.
func Fail(w io.Writer, err error) error {
	f := &failure{Text: shorten(err.Error()), Hint: shorten(hint.Of(err))}
	if i := slices.IndexFunc(knownErrors, func(known error) bool { return errors.Is(err, known) }); i >= 0 {
		f.Is = knownErrors[i].Error()
	}
	return sendJSON(w, report[any]{Failure: f})
}

// ReadReport reads what Report or Fail has sent, and nothing after it. The error is
// io.EOF if the stream has ended instead.
func ReadReport[T any](r io.Reader) (v T, err error) {
	body, err := receive(r, maxReport)
	if err != nil {
		return v, err
	}
	var got report[T]
	if err := json.Unmarshal(body, &got); err != nil {
		return v, fmt.Errorf("%w: %s", ErrProtocol, Clean(err.Error()))
	} else if f := got.Failure; f != nil {
		f.Text = Clean(f.Text)
		return v, hint.With(f, printable.Text(shorten(f.Hint)))
	}
	return got.Value, nil
}

// ErrProtocol is the error for a message that no guest would send.
var ErrProtocol = errors.New("the far side broke the protocol")

// IsFailure reports whether err is one that the guest has sent.
func IsFailure(err error) bool {
	_, is := errors.AsType[*failure](err)
	return is
}

// Clean makes text from the far side short, and fit for a terminal.
func Clean(text string) string {
	return printable.Line(strings.ReplaceAll(strings.TrimSpace(shorten(text)), "\n", "; "))
}

func shorten(text string) string { return text[:min(len(text), maxText)] }

// knownErrors keep their meaning on the way.
var knownErrors = []error{launcher.ErrNotFound, launcher.ErrNotExecutable, launcher.ErrEnded, launcher.ErrWayOut}

type failure struct{ Text, Hint, Is string }

func (f *failure) Error() string { return f.Text }

func (f *failure) Unwrap() error {
	if i := slices.IndexFunc(knownErrors, func(known error) bool { return known.Error() == f.Is }); i >= 0 {
		return knownErrors[i]
	}
	return nil
}

// A Name is a path in a Report. It need not be UTF-8.
type Name string

// MarshalText implements encoding.TextMarshaler.
func (n Name) MarshalText() ([]byte, error) { return []byte(strconv.Quote(string(n))), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Name) UnmarshalText(text []byte) error {
	name, err := strconv.Unquote(string(text))
	*n = Name(name)
	return err
}

func sendJSON(w io.Writer, v any) error {
	body, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return send(w, append(make([]byte, 4, 4+len(body)), body...))
}

// send fills in the size, for which message has room at its start.
func send(w io.Writer, message []byte) error {
	binary.BigEndian.PutUint32(message, uint32(len(message)-4))
	_, err := w.Write(message)
	return err
}

func receive(r io.Reader, limit uint32) ([]byte, error) {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > limit {
		return nil, fmt.Errorf("%w: a message of %s", ErrProtocol, units.Bytes(int64(size)))
	}
	// It grows as it arrives, so that a size alone takes no memory.
	body, err := io.ReadAll(io.LimitReader(r, int64(size)))
	if err == nil && len(body) < int(size) {
		err = io.ErrUnexpectedEOF
	}
	return body, err
}
