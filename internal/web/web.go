// Package web is `sbx serve`: a page of static files, and the JSON API that it
// and other programs call.
//
// Start at [Server.Handler]. A [route] decodes a request, calls the same code as the
// command of that name, and returns JSON.
//
// The API can widen what a sandbox may reach, so every route takes a bearer
// token. No cookie is set or read: browsers send cookies to every port of a
// host, and a sandbox may publish a page on one.
package web

import (
	"embed"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/hint"
)

const apiRoot = "/api/v1"

// A Server answers for one user's sbx. Set its fields before its first use.
type Server struct {
	Paths    config.Paths
	Settings *config.Config
	DB       *audit.DB
	Environ  []string // as os.Environ returns it
	URL      *url.URL // from ParseURL: the address that people use; optional

	badLogins, badTokens failureLimit
	caches               caches
	carrier              flowCarrier
}

// Open returns a Server with the user's configuration and log. The caller closes it.
func Open(paths config.Paths, environ []string, address *url.URL) (*Server, error) {
	settings, err := config.Load(paths.File())
	if err != nil {
		return nil, err
	}
	db, err := audit.Open(paths.Log())
	if err != nil {
		return nil, err
	}
	return &Server{Paths: paths, Settings: settings, DB: db, Environ: environ, URL: address}, nil
}

// Close interrupts the flows that the server carries on, and closes the log.
func (s *Server) Close() error {
	s.carrier.stop()
	s.caches.planChecks.wait()
	return s.DB.Close()
}

// routes lists all that a token can ask for.
func (s *Server) routes() []route {
	var all []route
	all = append(all, s.sessionRoutes()...)
	all = append(all, s.runRoutes()...)
	all = append(all, s.undoRoutes()...)
	all = append(all, s.forkRoutes()...)
	all = append(all, s.flowRoutes()...)
	all = append(all, s.planRoutes()...)
	all = append(all, s.reportRoutes()...)
	all = append(all, s.ruleRoutes()...)
	all = append(all, s.nowRoutes()...)
	all = append(all, s.questionRoutes()...)
	return all
}

// Handler returns the page and the API, behind the checks of origin and token.
func (s *Server) Handler() http.Handler {
	mux := http.NewServeMux()
	for _, rt := range s.routes() {
		method, below, _ := strings.Cut(rt.pattern, " ")
		mux.Handle(method+" "+apiRoot+below, s.authorize(rt.needs, s.withCurrentLog(rt)))
	}
	mux.Handle("POST "+apiRoot+"/login", route{handle: s.login, maxBody: maxLoginBody})
	mux.Handle("/api/", route{handle: noRoute})
	mux.HandleFunc("/", serveStatic)
	return s.refuseOtherSites(mux)
}

// withCurrentLog keeps the server from reading a log that was deleted or moved.
func (s *Server) withCurrentLog(rt route) route {
	handle := rt.handle
	rt.handle = func(r *http.Request) (reply, error) {
		if err := s.DB.Reopen(); err != nil {
			return reply{}, err
		}
		return handle(r)
	}
	return rt
}

func noRoute(r *http.Request) (reply, error) {
	return reply{}, notFound(hint.With(fmt.Errorf("there is no route %s %s", r.Method, r.URL.Path), "docs/reference/api.md lists the routes and their methods"))
}

//go:embed static
var staticFiles embed.FS

// serveStatic needs no token: the files are the same for everyone.
func serveStatic(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		sendError(w, statusError{errors.New("the page can only be read"), http.StatusMethodNotAllowed})
		return
	}
	name := r.URL.Path
	if name == "/" {
		name = "/index.html"
	}
	data, err := staticFiles.ReadFile("static" + name)
	if err != nil {
		sendError(w, notFound(errors.New("there is no such page")))
		return
	}
	send(w, http.StatusOK, staticType(name), data)
}

// staticType does not ask package mime, whose answers depend on the host's files.
func staticType(name string) string {
	switch path.Ext(name) {
	case ".html":
		return "text/html; charset=utf-8"
	case ".js":
		return "text/javascript; charset=utf-8"
	case ".css":
		return "text/css; charset=utf-8"
	case ".svg":
		return "image/svg+xml"
	}
	return "application/octet-stream"
}
