package web

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"sbx/internal/hint"
	"sbx/internal/report"
)

// A reportedHost names an entry of a report, and where a decision on it goes.
type reportedHost struct {
	Host    string  `json:"host"`
	Digest  string  `json:"digest"`
	Project *string `json:"project"`
	All     bool    `json:"all"`
}

func (s *Server) decideReported(r *http.Request, allow bool) (reply, error) {
	var body struct {
		reportScope
		reportedHost
		Hosts  []reportedHost `json:"hosts"`
		TTL    string         `json:"ttl"`
		Preset bool           `json:"preset"`
		Force  bool           `json:"force"`
	}
	if err := decode(r, &body); err != nil {
		return reply{}, err
	}
	if body.reportedHost != (reportedHost{}) || len(body.Hosts) == 0 {
		body.Hosts = append(body.Hosts, body.reportedHost)
	}
	ttl, err := parseRuleTTL(body.TTL)
	if err != nil {
		return reply{}, err
	} else if body.Preset && (ttl != 0 || !allow) {
		return reply{}, badRequest(errors.New("a preset can only be allowed, and takes no ttl"))
	}
	// A host that was shown may have been pushed past the limit by now.
	built, err := s.buildReport(body.reportScope, report.Limit{})
	if err != nil {
		return reply{}, err
	}
	entries := make([]report.Entry, len(body.Hosts))
	for i, host := range body.Hosts {
		if entries[i], err = host.find(built); err == nil && !allow {
			err = refuseUnlessForced(entries[i].StopsAgent(), body.Force)
		}
		if err != nil {
			return reply{}, err
		}
	}
	verb, decide := "allow", func(r report.Reviewer, e report.Entry) (report.Outcome, error) { return r.Allow(e, ttl) }
	if body.Preset {
		decide = report.Reviewer.AllowPreset
	} else if !allow {
		verb, decide = "deny", func(r report.Reviewer, e report.Entry) (report.Outcome, error) { return r.Deny(e, ttl) }
	}
	outcome, err := report.Reviewer{Editor: s.editor(verb), Log: s.DB}.Each(entries, decide)
	return editReply(edited{Message: outcome.Text, Change: outcome.LastChange()}, outcome.Warnings, err)
}

func (h reportedHost) find(in *report.Report) (e report.Entry, err error) {
	if h.Host == "" || h.Digest == "" {
		return e, badRequest(hint.With(errors.New("host and digest are needed"), "take both from an entry of GET /report"))
	}
	i := slices.IndexFunc(in.Denied, func(e report.Entry) bool { return e.Host == h.Host })
	if i < 0 {
		return e, notFound(hint.With(fmt.Errorf("%q is not waiting for a decision", h.Host), "it may have been decided; load the report again"))
	}
	switch e = in.Denied[i]; {
	case e.Digest(time.Now()) != h.Digest:
		return e, conflict(hint.With(fmt.Errorf("the rule for %s is no longer the one that was shown", h.Host), "load the report again"))
	case h.All && (e.ForAll == "" || h.Project != nil):
		return e, badRequest(hint.With(fmt.Errorf("%s cannot be decided for all projects", e.Host), "that takes an entry with command_for_all, and no project"))
	case h.All:
		return e.Everywhere(time.Now()), nil
	case h.Project == nil:
		return e, nil
	case !e.IsIn(*h.Project):
		return e, notFound(hint.With(fmt.Errorf("%s is not waiting for a decision in %q", e.Host, *h.Project), "take the project from the entry's projects"))
	}
	return e.In(*h.Project, time.Now()), nil
}
