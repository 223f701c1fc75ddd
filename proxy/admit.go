package proxy

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"sbx/allowlists"
	"sbx/proxy/internal/sniff"
)

var errNoLog = errors.New("the session has no log")

// admit decides req and commits its row. Nothing is resolved or dialled without
// the transfer that it returns, which the caller must finish. h is nil unless req
// is of KindHTTP.
func (s *session) admit(req Request, client *clientConn, h *httpRequest) (*transfer, *failure) {
	if ips := s.localAddresses(req.Target); ips != nil && req.Kind != KindTCP {
		if server, err := s.dialLocal(req.Target, ips); err == nil {
			return s.localTransfer(req, client, server, h), nil
		} else if !s.isHostPort(req.Target) {
			return nil, s.refuseLocal(req, err)
		}
	}

	// Decide the connection, and then what it is to carry.
	var rules *allowlists.Set // a host port needs none
	var askErr error
	if s.isHostPort(req.Target) {
		req.Target, req.Time = localhost(req.Target.Port()), s.server.now()
		req.Decision = allowlists.Decision{Verdict: allowlists.Allowed, Reason: allowlists.ReasonHostPort}
	} else {
		rules, askErr = s.decide(s.ctx, &req, client)
	}
	var denied *denial
	if h != nil {
		denied = s.checkRequest(rules, &req, h)
	} else {
		req.Intercepted, denied = s.checkTunnel(rules, req)
	}
	if denied != nil {
		return nil, s.deny(req, client, denied, askErr)
	}

	// Commit the row.
	started := time.Now()
	finishRow, err := s.beginRow(req)
	if err != nil {
		return nil, logFailure(err)
	}

	t := &transfer{
		session: s, request: req, httpRequest: h, client: client,
		started: started, finishRow: finishRow,
		watcher: s.secrets.Watch(req.Target, h != nil && h.secure),
	}
	t.parent, err = s.server.parentFor(req.Target)
	s.track(t)
	if err != nil {
		t.finish(0, err)
		return nil, newFailure(http.StatusBadGateway, reasonParentFailed, err)
	}
	return t, nil
}

// deny writes the row of a denied request, and returns the reply. askErr, if not
// nil, is why nobody could be asked about it.
func (s *session) deny(req Request, client *clientConn, denied *denial, askErr error) *failure {
	req.Decision = denied.decision
	started := time.Now()
	finishRow, err := s.beginRow(req)
	if err != nil {
		return logFailure(err)
	}
	outcome := Outcome{
		Decision: req.Decision, Duration: time.Since(started), Misdirected: req.Misdirected,
		Err: s.secrets.ScrubError(cmp.Or(denied.detail, askErr)),
	}
	if req.Kind != KindTCP {
		outcome.Status = http.StatusForbidden
	} else if watcher := s.secrets.Watch(req.Target, false); watcher != nil && client.speaksHTTP(s.ctx, sniff.Delay) {
		watcher.ScanHeader(client.peeked)
		outcome.Misdirected = watcher.Found()
	}
	finishRow(outcome)
	return s.refusal(denied)
}

func (s *session) beginRow(req Request) (finishRow func(Outcome), err error) {
	if s.Log == nil {
		return nil, errNoLog
	}
	return s.Log.Begin(req)
}

// record writes a whole row, for something that has no transfer of its own.
func (s *session) record(req Request, detail error) error {
	finishRow, err := s.beginRow(req)
	if err == nil {
		finishRow(Outcome{Decision: req.Decision, Err: detail})
	}
	return err
}
