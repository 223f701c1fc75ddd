package testplace

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"sbx/internal/fstree"
)

// E2BKey is the one key that the mock takes.
const E2BKey = "e2b_0123456789abcdef0123456789abcdef01234567"

// e2bMock is E2B's API, and in e2b_process.go its service in a sandbox. A sandbox is namespaces
// with no network. Its home is a folder of e2b/, and beside that is the request that made it.
//
// While e2b.limit has a number, no more sandboxes than that are made. POST /mock/expire ends
// the time of all. A paused one loses its streams and takes no call, but its processes go on.
type e2bMock struct {
	dir string

	mu        sync.Mutex
	sandboxes map[string]*e2bSandbox
}

type e2bSandbox struct {
	ID         string            `json:"sandboxID"`
	Template   string            `json:"templateID"`
	Metadata   map[string]string `json:"metadata"`
	State      string            `json:"state"`
	Token      string            `json:"envdAccessToken"`
	Version    string            `json:"envdVersion"`
	Extensions int               `json:"extensions"` // for tests

	home      string
	holder    *exec.Cmd
	expiry    *time.Timer
	paused    chan struct{} // closed when its streams end
	processes sync.Map      // the stdin of each, by its ID
}

func (p *Place) startE2B() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err = cmp.Or(err, need("unshare", "nsenter"), os.Mkdir(p.file("e2b"), 0o700)); err != nil {
		return err
	}
	m := &e2bMock{dir: p.file("e2b"), sandboxes: map[string]*e2bSandbox{}}
	routes := http.NewServeMux()
	for pattern, handle := range map[string]e2bHandler{
		"POST /v2/sandboxes": m.create, "GET /v2/sandboxes": m.list, "DELETE /sandboxes/{id}": m.kill,
		"POST /v2/sandboxes/{id}/connect": m.connect, "POST /sandboxes/{id}/timeout": m.extend, "POST /mock/expire": m.expire,
	} {
		routes.Handle(pattern, m.api(handle))
	}
	routes.HandleFunc("POST /process.Process/{method}", m.serveProcess)
	server := &http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}
	go server.Serve(listener) //nolint:errcheck // it ends at Close
	p.cleanups = append(p.cleanups, func() {
		_ = server.Close()
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, s := range m.sandboxes {
			m.remove(s)
		}
	})
	address := "http://" + listener.Addr().String()
	p.Env = append(p.Env, "E2B_API_KEY="+E2BKey, "E2B_API_URL="+address, "E2B_SANDBOX_URL="+address, "FAR="+m.dir)
	return nil
}

// An e2bRequest has the fields of all the API's.
type e2bRequest struct {
	TemplateID string
	Metadata   map[string]string
	Timeout    int32
	AutoPause  bool

	raw     json.RawMessage
	query   url.Values
	sandbox *e2bSandbox
}

func (r e2bRequest) life() time.Duration { return time.Duration(cmp.Or(r.Timeout, 300)) * time.Second }

// An e2bHandler runs under the mock's lock. The body of a failure is its message.
type e2bHandler func(e2bRequest) (status int, body any)

func (m *e2bMock) api(handle e2bHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		request := e2bRequest{query: r.URL.Query()}
		_ = json.NewDecoder(r.Body).Decode(&request.raw) // some have none
		m.mu.Lock()
		defer m.mu.Unlock()
		var status int
		var body any
		switch request.sandbox = m.sandboxes[r.PathValue("id")]; {
		case r.Header.Get("X-Api-Key") != E2BKey:
			status, body = http.StatusUnauthorized, "Invalid API key"
		case request.raw != nil && json.Unmarshal(request.raw, &request) != nil:
			status, body = http.StatusBadRequest, "malformed request"
		case r.PathValue("id") != "" && request.sandbox == nil:
			status, body = http.StatusNotFound, "no such sandbox"
		default:
			status, body = handle(request)
		}
		if status >= http.StatusBadRequest {
			body = map[string]any{"code": status, "message": body}
		}
		writeJSON(w, status, body)
	}
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	if w.WriteHeader(status); body != nil {
		_ = json.NewEncoder(w).Encode(body) // or the client has gone
	}
}

func (m *e2bMock) create(r e2bRequest) (int, any) {
	limit, _ := os.ReadFile(m.dir + ".limit")
	if most, err := strconv.Atoi(strings.TrimSpace(string(limit))); err == nil && len(m.sandboxes) >= most {
		return http.StatusTooManyRequests, fmt.Sprintf("the plan allows %d concurrent sandboxes", most)
	} else if r.TemplateID != "base" {
		return http.StatusNotFound, fmt.Sprintf("template %q not found", r.TemplateID)
	}
	id := strings.ToLower(rand.Text())
	s := &e2bSandbox{
		ID: id, Template: r.TemplateID, Metadata: r.Metadata, State: "running", Token: rand.Text(), Version: "0.5.8",
		home: filepath.Join(m.dir, id), paused: make(chan struct{}),
	}
	if err := cmp.Or(os.Mkdir(s.home, 0o700), os.WriteFile(s.home+".json", r.raw, 0o600), s.boot()); err != nil {
		return http.StatusInternalServerError, err.Error()
	}
	m.sandboxes[id], s.expiry = s, time.AfterFunc(r.life(), func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if r.AutoPause {
			s.pause()
		} else {
			m.remove(s)
		}
	})
	return http.StatusCreated, s
}

// boot makes the namespaces, which end with the mock's process.
func (s *e2bSandbox) boot() error {
	s.holder = exec.Command("unshare", "--map-current-user", "--pid", "--net", "--mount-proc", "--kill-child", "sh", "-c", "echo; cat; exit")
	_, inErr := s.holder.StdinPipe()
	ready, outErr := s.holder.StdoutPipe()
	if err := cmp.Or(inErr, outErr, s.holder.Start()); err != nil {
		return err
	}
	_, err := bufio.NewReader(ready).ReadByte()
	return err
}

func (s *e2bSandbox) command(args ...string) *exec.Cmd {
	ns := fmt.Sprintf("/proc/%d/ns/", s.holder.Process.Pid)
	cmd := exec.Command("nsenter", append([]string{
		"--preserve-credentials", "--user=" + ns + "user", "--mount=" + ns + "mnt", "--net=" + ns + "net", "--pid=" + ns + "pid_for_children", "--wd=" + s.home,
	}, args...)...)
	cmd.Env = []string{"HOME=" + s.home, "PATH=/usr/local/bin:/usr/bin:/bin"}
	return cmd
}

func (s *e2bSandbox) pause() {
	if s.State == "running" {
		s.State = "paused"
		close(s.paused)
	}
}

func (m *e2bMock) remove(s *e2bSandbox) {
	s.expiry.Stop()
	s.pause()
	_ = s.holder.Process.Kill()
	_ = s.holder.Wait()
	_, _ = fstree.Remove(s.home), os.Remove(s.home+".json") // or they go with the place
	delete(m.sandboxes, s.ID)
}

func (m *e2bMock) list(r e2bRequest) (int, any) {
	wanted, _ := url.ParseQuery(r.query.Get("metadata"))
	found := []*e2bSandbox{}
	for _, s := range m.sandboxes {
		matches := true
		for key := range wanted {
			matches = matches && s.Metadata[key] == wanted.Get(key)
		}
		if matches {
			found = append(found, s)
		}
	}
	return http.StatusOK, found
}

func (m *e2bMock) kill(r e2bRequest) (int, any) {
	m.remove(r.sandbox)
	return http.StatusNoContent, nil
}

func (m *e2bMock) connect(r e2bRequest) (int, any) {
	s := r.sandbox
	if s.expiry.Reset(r.life()); s.State == "running" {
		return http.StatusOK, s
	}
	s.State, s.paused = "running", make(chan struct{})
	return http.StatusCreated, s
}

func (m *e2bMock) extend(r e2bRequest) (int, any) {
	if r.sandbox.State != "running" {
		return http.StatusNotFound, "the sandbox is paused"
	}
	r.sandbox.Extensions++
	r.sandbox.expiry.Reset(r.life())
	return http.StatusNoContent, nil
}

func (m *e2bMock) expire(e2bRequest) (int, any) {
	for _, s := range m.sandboxes {
		s.expiry.Reset(0)
	}
	return http.StatusNoContent, nil
}
