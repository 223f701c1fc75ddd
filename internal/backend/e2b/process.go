package e2b

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"sbx/internal/backend/wire"
)

// envd is the service in each sandbox. It speaks the Connect protocol, here in its JSON form.
const envdPort = "49983"

// Shell runs sh in s until that ends, or ctx or stdin does. A shell that has failed gives ErrExited.
func (c *Client) Shell(ctx context.Context, s Sandbox, stdin io.Reader, stdout, stderr io.Writer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	start, _ := json.Marshal(object{"process": object{"cmd": "/bin/sh"}, "stdin": true}) // it is plain data
	events, err := c.rpc(ctx, s, "Start", "application/connect+json", append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(start))), start...))
	if err != nil {
		return err
	}
	defer events.Close()
	for started := false; ; {
		e, err := readEvent(events)
		switch {
		case err != nil:
			return cmp.Or(context.Cause(ctx), err)
		case e.Start != nil && !started:
			started = true
			go func() { cancel(c.sendInput(ctx, s, object{"pid": e.Start.PID}, stdin)) }()
		case e.End != nil && e.End.ExitCode != 0:
			return ErrExited
		case e.End != nil:
			return nil
		}
		_, _ = stderr.Write(e.Data.Stderr)
		if _, err := stdout.Write(e.Data.Stdout); err != nil {
			return err
		}
	}
}

// ErrExited is an error of Shell.
var ErrExited = errors.New("the shell has failed")

type event struct {
	Start *struct{ PID uint32 }
	Data  struct{ Stdout, Stderr []byte }
	End   *struct{ ExitCode int }
}

// readEvent reads a byte of flags, a size in 32 bits, and a message of that size.
func readEvent(r io.Reader) (event, error) {
	var head struct {
		Flags uint8
		Size  uint32
	}
	var message struct {
		Event event
		Error struct{ Code, Message string }
	}
	if err := binary.Read(r, binary.BigEndian, &head); err != nil {
		return event{}, fmt.Errorf("E2B's stream has ended: %w", err)
	} else if head.Size > maxReply {
		return event{}, fmt.Errorf("%w: an event of %d bytes", wire.ErrProtocol, head.Size)
	}
	body := make([]byte, head.Size)
	if _, err := io.ReadFull(r, body); err != nil {
		return event{}, fmt.Errorf("E2B's stream has ended: %w", err)
	} else if json.Unmarshal(body, &message) != nil {
		return event{}, fmt.Errorf("%w: an event that is no JSON", wire.ErrProtocol)
	}
	const endOfStream = 2
	if head.Flags&endOfStream != 0 {
		return event{}, fmt.Errorf("E2B's stream has ended: %s", wire.Clean(cmp.Or(message.Error.Message, message.Error.Code)))
	}
	return message.Event, nil
}

// sendInput keeps the order by having one call under way, which takes all that has come meanwhile.
func (c *Client) sendInput(ctx context.Context, s Sandbox, process object, stdin io.Reader) error {
	const chunkSize, mostChunks = 32 << 10, 32
	chunks := make(chan []byte, mostChunks)
	go func() {
		defer close(chunks)
		for buffer := make([]byte, chunkSize); ; {
			n, err := stdin.Read(buffer)
			if err != nil {
				return
			}
			select {
			case chunks <- append([]byte(nil), buffer[:n]...):
			case <-ctx.Done():
			}
		}
	}()
	for data := range chunks {
		for range len(chunks) {
			data = append(data, <-chunks...)
		}
		if err := c.unary(ctx, s, "SendInput", object{"process": process, "input": object{"stdin": data}}); err != nil {
			return err
		}
	}
	return cmp.Or(c.unary(ctx, s, "CloseStdin", object{"process": process}), io.EOF)
}

func (c *Client) unary(ctx context.Context, s Sandbox, method string, request object) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	body, _ := json.Marshal(request) // it is plain data
	reply, err := c.rpc(ctx, s, method, "application/json", body)
	if err != nil {
		return err
	}
	_, _ = io.CopyN(io.Discard, reply, maxReply) // so that the connection is used again
	return reply.Close()
}

// rpc sends the sandbox's own token, and never the user's key.
func (c *Client) rpc(ctx context.Context, s Sandbox, method, contentType string, body []byte) (io.ReadCloser, error) {
	base := cmp.Or(strings.TrimSuffix(c.envd, "/"), "https://"+envdPort+"-"+s.ID+"."+cmp.Or(s.Domain, c.domain))
	return c.send(ctx, http.MethodPost, base+"/process.Process/"+method, http.Header{
		"Content-Type": {contentType}, "Connect-Protocol-Version": {"1"}, "Keepalive-Ping-Interval": {"50"},
		"E2b-Sandbox-Id": {s.ID}, "E2b-Sandbox-Port": {envdPort}, "X-Access-Token": {s.Token},
	}, body)
}
