package inside

import (
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"sbx/allowlists"
	"sbx/internal/attach"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/rules"
)

const (
	maxRules    = 2000 // so that they fit in one message
	callTimeout = 10 * time.Second
)

// A Server answers the sandbox of one run.
type Server struct {
	Profile  config.Profile
	Rules    func() *allowlists.Set // nil without a network
	DB       *audit.DB
	Recorder *audit.Recorder
}

// Serve answers one call.
func (s Server) Serve(conn *net.UnixConn) {
	_ = conn.SetDeadline(time.Now().Add(callTimeout))
	if q, err := attach.ReadCall[query](conn); err == nil {
		view, err := s.answer(q)
		attach.Reply(conn, view, err)
	}
}

func (s Server) answer(q query) (v View, err error) {
	v = View{Run: s.Recorder.ID(), Mode: s.Profile.Mode, HostPorts: s.Profile.HostPorts}
	now := time.Now()
	if q.Host == "" && q.Reason == nil {
		v.add(slices.DeleteFunc(s.Rules().Rules(), func(r allowlists.Rule) bool { return r.Expired(now) }))
		return v, nil
	}
	target, err := allowlists.ParseTarget(net.JoinHostPort(q.Host, strconv.Itoa(int(q.Port))), 0)
	if err != nil {
		return v, err
	} else if q.Reason != nil {
		return View{}, s.Recorder.RequestHost(target, *q.Reason)
	}
	v.add(s.Rules().Matching(target, now))
	answers, err := s.DB.LastingAnswers(v.Run)
	for _, a := range answers {
		if a.Target == target {
			v.Answer = a.State
		}
	}
	return v, err
}

func (v *View) add(all []allowlists.Rule) {
	v.More = max(len(all)-maxRules, 0)
	for _, r := range all[:len(all)-v.More] {
		if r.Reason = ""; r.Origin.File != "" {
			r.Origin.File = filepath.Base(r.Origin.File)
		}
		v.Rules = append(v.Rules, *rules.JSON(&r))
	}
}
