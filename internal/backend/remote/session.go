package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"sbx/internal/backend/wire"
)

// A session is the host's side of the stream to one guest.
type session struct {
	*Link
	mux *wire.Session
}

func newSession(link *Link) (*session, error) {
	mux, err := wire.NewSession(link, true)
	if err != nil {
		return nil, errors.Join(err, link.Close())
	}
	return &session{link, mux}, nil
}

func (s *session) close() { _ = s.mux.Close() }

func (s *session) opening(name string) wire.Open {
	return wire.Open{Name: name, Sent: s.Sent, Enclosure: s.Enclosure, Isolating: s.Isolating, Filtered: s.Filter != nil}
}

// open begins an operation. order may be nil.
func (s *session) open(op wire.Op, order any) (*wire.Stream, error) {
	stream, err := s.mux.OpenStream(context.Background())
	if err != nil {
		return nil, err
	}
	first := bytes.NewBuffer([]byte{byte(op)})
	if order != nil {
		err = wire.Order(first, order)
	}
	if err == nil {
		_, err = stream.Write(first.Bytes())
	}
	if err != nil {
		return nil, errors.Join(err, stream.Reset())
	}
	return stream, nil
}

// answerTimeout bounds a guest's silence in an operation, though it may have a large tree to read.
const answerTimeout = 10 * time.Minute

// A timedStream is one whose every read and write has answerTimeout.
type timedStream struct{ *wire.Stream }

func (p timedStream) Read(data []byte) (int, error) {
	_ = p.SetReadDeadline(time.Now().Add(answerTimeout))
	return p.Stream.Read(data)
}

func (p timedStream) Write(data []byte) (int, error) {
	_ = p.SetWriteDeadline(time.Now().Add(answerTimeout))
	return p.Stream.Write(data)
}

// call is for an operation with one answer.
func call[T any](s *session, op wire.Op, order any) (answer T, err error) {
	stream, err := s.open(op, order)
	if err != nil {
		return answer, err
	}
	defer wire.Finish(stream)
	return wire.ReadReport[T](timedStream{stream})
}

// explain replaces an error that only says that the stream has ended. That ends the session.
func (s *session) explain(err error) error {
	if wire.IsFailure(err) || errors.Is(err, errPartial) || errors.Is(err, wire.ErrProtocol) || !s.mux.IsClosed() && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	s.close()
	if cause := s.Cause(); cause != nil {
		return fmt.Errorf("lost the sandbox: %w", cause)
	}
	return errors.New("lost the sandbox: the stream to it has ended")
}
