package testplace

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"slices"
)

type object = map[string]any

// A processRequest has the fields of all the calls of process.Process.
type processRequest struct {
	Process struct {
		Cmd  string
		Args []string
		PID  int
	}
	Input struct{ Stdin []byte }
	Stdin bool
}

func (m *e2bMock) serveProcess(w http.ResponseWriter, r *http.Request) {
	fail := func(status int, code string) { writeJSON(w, status, object{"code": code, "message": code}) }
	m.mu.Lock()
	s := m.sandboxes[r.Header.Get("E2b-Sandbox-Id")]
	var paused <-chan struct{}
	if s != nil && s.State == "running" {
		paused = s.paused
	}
	m.mu.Unlock()

	method, contentType := r.PathValue("method"), "application/json"
	body, _ := io.ReadAll(r.Body) // what is cut off is no JSON
	if method == "Start" && len(body) >= 5 && int(binary.BigEndian.Uint32(body[1:])) == len(body)-5 {
		body, contentType = body[5:], "application/connect+json"
	}
	var request processRequest
	switch {
	case paused == nil || r.Header.Get("E2b-Sandbox-Port") != "49983":
		fail(http.StatusBadGateway, "unavailable")
	case r.Header.Get("X-Access-Token") != s.Token || r.Header.Get("X-Api-Key") != "":
		fail(http.StatusUnauthorized, "unauthenticated")
	case r.Header.Get("Content-Type") != contentType || json.Unmarshal(body, &request) != nil:
		fail(http.StatusBadRequest, "invalid_argument")
	case method == "Start":
		s.start(w, r, request, paused)
	case !s.feed(method, request):
		fail(http.StatusNotFound, "not_found")
	default:
		writeJSON(w, http.StatusOK, object{})
	}
}

func (s *e2bSandbox) feed(method string, request processRequest) bool {
	stdin, ok := s.processes.Load(request.Process.PID)
	if !ok {
		return false
	} else if method == "CloseStdin" {
		return stdin.(io.Closer).Close() == nil
	}
	_, err := stdin.(io.Writer).Write(request.Input.Stdin)
	return method == "SendInput" && err == nil
}

// start streams the events of a process, which outlasts the request.
func (s *e2bSandbox) start(w http.ResponseWriter, r *http.Request, request processRequest, paused <-chan struct{}) {
	events := make(chan object)
	emit := func(e object) {
		select {
		case events <- e:
		case <-r.Context().Done():
		}
	}
	cmd := s.command(append([]string{request.Process.Cmd}, request.Process.Args...)...)
	cmd.Stdout, cmd.Stderr = eventWriter{"stdout", emit}, eventWriter{"stderr", emit}
	stdin, err := cmd.StdinPipe()
	if err = cmp.Or(err, cmd.Start()); err != nil {
		writeJSON(w, http.StatusInternalServerError, object{"code": "internal", "message": err.Error()})
		return
	} else if s.processes.Store(cmd.Process.Pid, stdin); !request.Stdin {
		_ = stdin.Close()
	}
	go func() {
		_ = cmd.Wait() // the event has the code
		emit(object{"end": object{"exited": true, "exitCode": cmd.ProcessState.ExitCode(), "status": cmd.ProcessState.String()}})
	}()

	w.Header().Set("Content-Type", "application/connect+json")
	send := func(flags byte, message object) {
		data, _ := json.Marshal(message)
		_, _ = w.Write(append(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(data))), data...))
		_ = http.NewResponseController(w).Flush()
	}
	for e := (object{"start": object{"pid": cmd.Process.Pid}}); ; {
		if send(0, object{"event": e}); e["end"] != nil {
			send(2, object{})
			return
		}
		select {
		case e = <-events:
		case <-paused:
			panic(http.ErrAbortHandler)
		case <-r.Context().Done():
			return
		}
	}
}

type eventWriter struct {
	stream string
	emit   func(object)
}

func (w eventWriter) Write(data []byte) (int, error) {
	w.emit(object{"data": object{w.stream: slices.Clone(data)}})
	return len(data), nil
}
