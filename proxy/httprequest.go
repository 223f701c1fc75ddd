package proxy

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"sbx/allowlists"
	"sbx/internal/hint"
)

var errForeign = hint.With(errors.New("the request carries a credential that is not this host's secret"),
	"send the placeholder that is in the secret's variable, or start the run with --foreign-credentials")

// An httpRequest is a plain or intercepted request, as rules and secrets see it.
type httpRequest struct {
	raw     *http.Request // nil once it is admitted
	target  allowlists.Target
	rawPath string    // as it was sent, without the query
	tunnel  *transfer // the intercepted tunnel that it came through, if any
	secure  bool      // it came over TLS, and goes on over TLS

	// Set when it is admitted.
	methods   []string // all that an origin might take it for
	webSocket bool
	path      string // what the origin is sent
	inspected bool

	// unlessUpgraded is set if the rules allow a WebSocket but no GET, which is
	// what an origin that ignores the upgrade would answer.
	unlessUpgraded *denial
}

func (h *httpRequest) scheme() string {
	if h.secure {
		return "https"
	}
	return "http"
}

// row returns the request as it is logged, still without a decision.
func (h *httpRequest) row() Request {
	path, _, _ := strings.Cut(h.rawPath, "#")
	return Request{Kind: KindHTTP, Target: h.target, Method: clip(h.raw.Method, maxLoggedMethod), Path: clip(path, maxLoggedPath)}
}

// checkRequest checks the host, method, path and credentials of a request whose
// connection has been decided. It completes req, and returns the denial if any.
func (s *session) checkRequest(rules *allowlists.Set, req *Request, h *httpRequest) *denial {
	r := h.raw
	h.path, h.methods, h.webSocket = h.rawPath, methodsOf(r), wantsWebSocket(r.Header)
	req.Misdirected = s.secrets.Misdirected(req.Target, h.secure, r)

	if h.tunnel != nil {
		if denied := h.tunnel.checkOwnHost(r.Host); denied != nil {
			req.Target = denied.target
			return denied
		}
	}
	if !req.Decision.Allowed() {
		return &denial{target: req.Target, decision: req.Decision}
	}
	if req.Decision.Reason != allowlists.ReasonHostPort && rules.Decide(allowlists.Query{Target: req.Target, Time: req.Time}).Inspect {
		path, decision, denied := h.decide(rules, waiverOf(req.Decision), req.Target, req.Time)
		if path != "" {
			h.path, h.inspected, req.Path = path, true, clip(path, maxLoggedPath)
		}
		if denied != nil {
			if denied.request != nil { // advice from the log must be about the method that a rule lacks
				req.Method = clip(denied.request.method, maxLoggedMethod)
			}
			return denied
		}
		if h.webSocket {
			plain := httpRequest{rawPath: h.rawPath, methods: h.methods}
			_, _, h.unlessUpgraded = plain.decide(rules, waiverOf(req.Decision), req.Target, req.Time)
		}
		if req.Decision.Reason != allowlists.ReasonApproved {
			req.Decision = decision
		}
	}
	if s.secrets.HasForeignCredential(req.Target, h.secure, r) {
		return &denial{target: req.Target, decision: deniedFor(allowlists.ReasonCredential), detail: errForeign}
	}
	return nil
}

// decide puts the request to the request rules. It returns the normalised path, or
// "" if there is none, and the decision for its own method.
func (h *httpRequest) decide(rules *allowlists.Set, waiver allowlists.Waiver, target allowlists.Target, now time.Time) (string, allowlists.Decision, *denial) {
	var own allowlists.Decision
	path, err := allowlists.ParsePath(h.rawPath)
	if err != nil {
		return "", own, &denial{target: target, decision: deniedFor(allowlists.ReasonRequest), detail: err}
	}
	methods := h.methods
	if h.webSocket {
		methods = append(slices.Clip(methods), http.MethodPost) // it can carry anything upwards
	}
	for i, method := range methods {
		d := rules.Decide(allowlists.Query{Target: target, Time: now, Waiver: waiver, Request: &allowlists.Request{Method: method, Path: path}})
		// The GET of an upgrade is a formality, which only a deny rule can stop.
		formality := h.webSocket && method == http.MethodGet && (d.Rule == nil || !d.Rule.Deny)
		switch {
		case d.Allowed() && !own.Allowed():
			own = d
		case !d.Allowed() && !formality:
			request := &deniedRequest{method: method, path: path, upgrade: i == len(h.methods)}
			return path.String(), d, &denial{target: target, decision: d, request: request}
		}
	}
	return path.String(), own, nil
}

// methodsOf returns r's method, and then each that a web framework might put in
// its place.
func methodsOf(r *http.Request) []string {
	claims := []string{r.Method}
	for name, values := range r.Header {
		if isOneOf(name, "X-Http-Method-Override", "X-Http-Method", "X-Method-Override") {
			claims = append(claims, values...)
		}
	}
	// Not url.ParseQuery, which drops what it dislikes.
	for pair := range strings.FieldsFuncSeq(r.URL.RawQuery, func(c rune) bool { return c == '&' || c == ';' }) {
		name, value, _ := strings.Cut(pair, "=")
		if name, _ = url.QueryUnescape(name); name == "_method" {
			value, _ = url.QueryUnescape(value) // "" names no method
			claims = append(claims, value)
		}
	}
	var others []string
	for _, claim := range claims {
		for method := range strings.SplitSeq(claim, ",") {
			if method = strings.ToUpper(strings.TrimSpace(method)); method != "" && method != r.Method {
				others = append(others, method)
			}
		}
	}
	slices.Sort(others)
	return append(claims[:1], slices.Compact(others)...)
}

// removePathOverrides drops the headers from which some servers take the path.
func removePathOverrides(h http.Header) {
	for name := range h {
		if isOneOf(name, "X-Original-Url", "X-Rewrite-Url") {
			delete(h, name)
		}
	}
}

// isOneOf compares header names as CGI does, to which "_" is "-".
func isOneOf(name string, names ...string) bool {
	name = strings.ReplaceAll(name, "_", "-")
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(name, other) })
}
