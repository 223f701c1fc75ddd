package place

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"sbx/internal/attach"
	"sbx/internal/backend/local"
	"sbx/internal/backend/wire"
	"sbx/internal/hint"
	"sbx/internal/sandbox"
)

// A kubeAPI reaches one namespace through one `kubectl proxy`, which has the user's logins.
// A kubectl for each call would take more processor time than the cluster does.
type kubeAPI struct {
	kubectl   program
	namespace string
	transport http.Transport

	mu        sync.Mutex
	socket    string
	stopProxy func()
	closed    bool
}

// A resource is a kind of object.
type resource struct{ group, name string }

var (
	pods            = resource{"/api/v1", "pods"}
	events          = resource{"/api/v1", "events"}
	jobs            = resource{"/apis/batch/v1", "jobs"}
	networkPolicies = resource{"/apis/networking.k8s.io/v1", "networkpolicies"}
)

func newKubeAPI(kubectl program, namespace string) *kubeAPI {
	api := &kubeAPI{kubectl: kubectl, namespace: namespace, stopProxy: func() {}}
	api.transport.DialContext, api.transport.MaxConnsPerHost, api.transport.MaxIdleConnsPerHost = api.dial, 8, 8
	return api
}

// dial starts the proxy, and again if it has died.
func (a *kubeAPI) dial(context.Context, string, string) (net.Conn, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed { // a poller may wake late
		return nil, net.ErrClosed
	} else if a.socket != "" {
		if conn, err := attach.Connect(a.socket); err == nil {
			return conn, nil
		}
	}
	if err := a.startProxy(); err != nil {
		return nil, err
	}
	return attach.Connect(a.socket)
}

// startProxy puts the socket in sbx's state, which no sandbox sees. The proxy ends with its stdin, and so with sbx.
func (a *kubeAPI) startProxy() error {
	const socket, untilEOF = "api.sock", `cd "$0" || exit; exec 3<&0; { read -r _ <&3; kill 0; } >&- 2>&- & exec "$@"`
	a.stopProxy()
	files, err := local.PrepareFiles(context.Background(), filepath.Join(a.kubectl.Paths.State, "tmp"), sandbox.Spec{})
	if err != nil {
		return err
	}
	wrapped := a.kubectl
	wrapped.path, wrapped.args = "/bin/sh", slices.Concat([]string{"-c", untilEOF, files.Dir, a.kubectl.path}, a.kubectl.args)
	proxy, err := wrapped.start("proxy", "--unix-socket", socket, "--append-server-path")
	if err != nil {
		files.Release()
		return err
	}
	a.socket, a.stopProxy = filepath.Join(files.Dir, socket), sync.OnceFunc(func() {
		_ = proxy.Close()
		files.Release()
	})
	defer time.AfterFunc(time.Minute, proxy.kill).Stop()
	for lines := bufio.NewScanner(proxy); lines.Scan(); {
		if strings.HasSuffix(lines.Text(), socket) { // it says where it serves
			return nil
		}
	}
	a.stopProxy()
	return cmp.Or(proxy.cause(), errors.New("kubectl proxy has ended"))
}

// stop ends the proxy. Unless that is for good, the next call starts another.
func (a *kubeAPI) stop(forGood bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = a.closed || forGood
	a.stopProxy()
	a.transport.CloseIdleConnections()
}

// An apiError is the API server's answer to a call that failed, or the proxy's.
type apiError struct {
	Code    int
	Message string
}

func (e *apiError) Error() string { return wire.Clean(e.Message) }

// call returns the answer to a request for r, or for what rest names in it. body may be nil.
func (a *kubeAPI) call(ctx context.Context, method string, r resource, rest string, body object) (answer []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	address := "http://localhost" + r.group + "/namespaces/" + url.PathEscape(a.namespace) + "/" + r.name + rest
	for restarted := false; ; {
		answer, err = a.request(ctx, method, address, body)
		switch failure, _ := errors.AsType[*apiError](err); {
		case failure != nil && failure.Code == http.StatusTooManyRequests && sleep(ctx, time.Second) == nil:
		case failure != nil && failure.Code == http.StatusUnauthorized && !restarted:
			restarted = true
			a.stop(false) // kubectl reads its config once, and the login there may have been renewed
		case failure != nil && failure.Code == http.StatusForbidden && strings.Contains(failure.Message, " cannot "):
			return nil, hint.With(err, "docs/reference/places.md has the Role that sbx needs")
		default:
			return answer, hint.With(err, "check that `kubectl get jobs` works with that context and namespace")
		}
	}
}

func (a *kubeAPI) request(ctx context.Context, method, address string, body object) (answer []byte, err error) {
	var content []byte
	if body != nil {
		if content, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := a.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if answer, err = io.ReadAll(response.Body); err != nil || response.StatusCode < http.StatusMultipleChoices {
		return answer, err
	}
	failure := &apiError{Code: response.StatusCode, Message: cmp.Or(string(answer), response.Status)}
	_ = json.Unmarshal(answer, failure) // the proxy's own is plain text
	return nil, failure
}

func (a *kubeAPI) create(ctx context.Context, r resource, manifest object) error {
	_, err := a.call(ctx, http.MethodPost, r, "", manifest)
	return err
}

// delete leaves what the object owns to the cluster's garbage collector. It need not exist.
func (a *kubeAPI) delete(ctx context.Context, r resource, name string) error {
	_, err := a.call(ctx, http.MethodDelete, r, "/"+url.PathEscape(name), object{"propagationPolicy": "Background"})
	if failure, ok := errors.AsType[*apiError](err); ok && failure.Code == http.StatusNotFound {
		return nil
	}
	return err
}

// A selector picks the objects of a list. The zero one picks all.
type selector = url.Values

func withLabel(key, value string) selector { return selector{"labelSelector": {key + "=" + value}} }
func withField(key, value string) selector { return selector{"fieldSelector": {key + "=" + value}} }

func list[T any](ctx context.Context, a *kubeAPI, r resource, s selector) ([]T, error) {
	var found struct{ Items []T }
	answer, err := a.call(ctx, http.MethodGet, r, "?"+s.Encode(), nil)
	if err == nil {
		if err = json.Unmarshal(answer, &found); err != nil {
			err = fmt.Errorf("the cluster's list of %s: %w", r.name, err)
		}
	}
	return found.Items, err
}
