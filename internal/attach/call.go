package attach

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"sync"
	"time"

	"sbx/internal/hint"
)

type reply[T any] struct {
	Value       T
	Error, Hint string
}

// Call sends request as JSON, and returns what the other side passes to Reply.
func Call[T any](conn *net.UnixConn, request any) (value T, err error) {
	if err := sendJSON(conn, request); err != nil {
		return value, err
	}
	r, err := ReadCall[reply[T]](conn)
	if err == nil && r.Error != "" {
		err = hint.With(errors.New(r.Error), r.Hint)
	}
	return r.Value, err
}

// ReadCall reads the request of a Call. It closes any descriptors that came with it.
func ReadCall[T any](conn *net.UnixConn) (request T, err error) {
	body, files, err := Receive(conn)
	if CloseAll(files); err != nil {
		return request, err
	}
	return request, json.Unmarshal(body, &request)
}

// Reply answers a Call with value, or with failure and its hint. A caller that has
// gone needs no answer.
func Reply(conn *net.UnixConn, value any, failure error) {
	r := reply[any]{Value: value}
	if failure != nil {
		r = reply[any]{Error: failure.Error(), Hint: hint.Of(failure)}
	}
	_ = sendJSON(conn, r)
}

func sendJSON(conn *net.UnixConn, v any) error {
	body, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return Send(conn, body)
}

// Serve calls handle for each connection, for at most so many at a time, and then
// closes it. stop closes the listener and the connections, and waits for handle.
func Serve(listener *net.UnixListener, most int, handle func(*net.UnixConn)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	slots := make(chan struct{}, most)
	serving.Go(func() {
		for ctx.Err() == nil {
			conn, err := listener.AcceptUnix()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil { // such as for want of descriptors
				time.Sleep(100 * time.Millisecond)
				continue
			}
			slots <- struct{}{}
			serving.Go(func() {
				defer func() { <-slots }()
				defer conn.Close()
				defer context.AfterFunc(ctx, func() { conn.Close() })()
				handle(conn)
			})
		}
	})
	return func() {
		cancel()
		listener.Close()
		serving.Wait()
	}
}
