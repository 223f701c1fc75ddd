package web

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"sbx/internal/hint"
	"sbx/internal/report"
	"sbx/internal/rules"
	"sbx/internal/runs"
	"sbx/internal/text/units"
	"sbx/internal/web/access"
)

const (
	// reportRows bounds each list in a report: a flood can fill any of them.
	reportRows      = 50
	reportPerDomain = 5

	trafficDays    = 14
	maxTrafficDays = 90
)

func (s *Server) reportRoutes() []route {
	return []route{
		{pattern: "GET /report", needs: access.Full, handle: s.showReport},
		{pattern: "GET /traffic", needs: access.Full, handle: s.showTraffic},
		{pattern: "POST /report/allow", needs: access.Full, handle: func(r *http.Request) (reply, error) { return s.decideReported(r, true) }},
		{pattern: "POST /report/deny", needs: access.Full, handle: func(r *http.Request) (reply, error) { return s.decideReported(r, false) }},
	}
}

// A reportEntry is a denied host with the digest that a decision on it must quote.
// Without it, an agent could try more ports before the user decides, and get those too.
type reportEntry struct {
	report.Entry
	Digest string `json:"digest"`
}

// parseSince reads a duration or a time. Without one, it goes back by usual.
func parseSince(text string, usual time.Duration, now time.Time) (time.Time, error) {
	if text == "" {
		return now.Add(-usual), nil
	}
	since, err := units.ParseSince(text, now)
	if err != nil {
		return since, badRequest(fmt.Errorf("since: %w", err))
	}
	return since, nil
}

func (s *Server) buildReport(since string, limit report.Limit) (*report.Report, error) {
	now := time.Now()
	start, err := parseSince(since, report.DefaultPeriod, now)
	if err != nil {
		return nil, err
	}
	return runs.Report(s.Paths, s.DB, report.Query{Since: start, Limit: limit}, now)
}

func (s *Server) showReport(r *http.Request) (reply, error) {
	since := r.URL.Query().Get("since")
	version, err := rules.Version(s.Paths)
	if err != nil {
		return reply{}, err
	}
	built, ready, err := s.caches.reports.get(version+since, func() (*report.Report, error) {
		return s.buildReport(since, report.Limit{Hosts: reportRows, PerDomain: reportPerDomain})
	})
	if ready {
		s.caches.reports.forget() // whoever follows a notification must see its denial
	}
	if !ready || err != nil {
		return notReady(), err
	}
	shown := *built // another request may have it too
	denied := make([]reportEntry, len(shown.Denied))
	for i, e := range shown.Denied {
		denied[i] = reportEntry{e, e.Digest(time.Now())}
	}
	more := map[string]int{}
	cutReported(&shown.Attention, "attention", more)
	cutReported(&shown.AllowedSince, "allowed_since", more)
	cutReported(&shown.Settled, "settled", more)
	cutReported(&shown.Dismissed, "dismissed", more)
	cutReported(&shown.Refused, "refused", more)
	cutReported(&shown.Misdirected, "strays", more)
	cutReported(&shown.Learned, "learned", more)
	cutReported(&shown.Expiring, "expiring", more)
	cutReported(&shown.Uploads, "uploads", more)
	cutReported(&shown.Protected, "protected", more)
	return ok(struct {
		Ready bool `json:"ready"`
		report.Report
		Denied []reportEntry  `json:"denied"`
		More   map[string]int `json:"more"`
	}{true, shown, denied, more}), nil
}

// cutReported shortens a list to reportRows, and notes in more how much went.
func cutReported[T any](list *[]T, name string, more map[string]int) {
	if len(*list) > reportRows {
		more[name], *list = len(*list)-reportRows, (*list)[:reportRows]
	}
}

func (s *Server) decideReported(r *http.Request, allow bool) (reply, error) {
	var body struct {
		Host    string  `json:"host"`
		Digest  string  `json:"digest"`
		Since   string  `json:"since"`
		TTL     string  `json:"ttl"`
		Project *string `json:"project"`
		All     bool    `json:"all"`
		Force   bool    `json:"force"`
	}
	if err := decode(r, &body); err != nil {
		return reply{}, err
	}
	if body.Host == "" || body.Digest == "" {
		return reply{}, badRequest(hint.With(errors.New("host and digest are needed"), "take both from an entry of GET /report"))
	}
	ttl, err := parseRuleTTL(body.TTL)
	if err != nil {
		return reply{}, err
	}
	// A host that was shown may have been pushed past the limit by now.
	built, err := s.buildReport(body.Since, report.Limit{})
	if err != nil {
		return reply{}, err
	}
	i := slices.IndexFunc(built.Denied, func(e report.Entry) bool { return e.Host == body.Host })
	if i < 0 {
		return reply{}, notFound(hint.With(fmt.Errorf("%q is not waiting for a decision", body.Host), "it may have been decided; load the report again"))
	}
	if built.Denied[i].Digest(time.Now()) != body.Digest {
		return reply{}, conflict(hint.With(fmt.Errorf("the rule for %s is no longer the one that was shown", body.Host), "load the report again"))
	}
	e := built.Denied[i]
	switch {
	case body.All && (e.ForAll == "" || body.Project != nil):
		return reply{}, badRequest(hint.With(fmt.Errorf("%s cannot be decided for all projects", e.Host), "that takes an entry with command_for_all, and no project"))
	case body.All:
		e = e.Everywhere(time.Now())
	case body.Project != nil && !slices.ContainsFunc(e.Projects, func(p report.Project) bool { return p.Path == *body.Project }):
		return reply{}, notFound(hint.With(fmt.Errorf("%s is not waiting for a decision in %q", e.Host, *body.Project), "take the project from the entry's projects"))
	case body.Project != nil:
		e = e.In(*body.Project, time.Now())
	}
	var outcome report.Outcome
	if allow {
		outcome, err = report.Reviewer{Editor: s.editor("allow"), Log: s.DB}.Allow(e, ttl)
	} else if err = refuseUnlessForced(e.StopsAgent(), body.Force); err != nil {
		return reply{}, err
	} else {
		outcome, err = report.Reviewer{Editor: s.editor("deny"), Log: s.DB}.Deny(e, ttl)
	}
	return editReply(outcome.Text, nil, outcome.Warnings, err)
}

func (s *Server) showTraffic(r *http.Request) (reply, error) {
	text := cmp.Or(r.URL.Query().Get("days"), strconv.Itoa(trafficDays))
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > maxTrafficDays {
		return reply{}, badRequest(fmt.Errorf("days: %q is not a number from 1 to %d", text, maxTrafficDays))
	}
	days, err := report.Traffic(s.DB, n, time.Now())
	return ok(map[string][]report.DayTraffic{"days": days}), err
}
