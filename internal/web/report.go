package web

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"sbx/internal/audit"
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

// A reportScope is what a report covers. A decision on one of its entries repeats it.
type reportScope struct {
	Since string      `json:"since"`
	Run   audit.RunID `json:"run"`
}

func (s *Server) buildReport(scope reportScope, limit report.Limit) (_ *report.Report, err error) {
	now, q := time.Now(), report.Query{Run: scope.Run, Limit: limit}
	if scope.Run == "" || scope.Since != "" {
		if q.Since, err = parseSince(scope.Since, report.DefaultPeriod, now); err != nil {
			return nil, err
		}
	}
	built, err := runs.Report(s.Paths, s.DB, q, now)
	return built, notFoundIf(err, audit.ErrUnknownRun)
}

func (s *Server) showReport(r *http.Request) (reply, error) {
	query := r.URL.Query()
	scope, limit := reportScope{query.Get("since"), audit.RunID(query.Get("run"))}, report.Limit{Hosts: reportRows, PerDomain: reportPerDomain}
	offset, err := readOffset(query)
	if err != nil {
		return reply{}, err
	} else if query.Has("offset") || query.Has("project") || query.Has("domain") {
		limit = report.Limit{}
	}
	version, err := rules.Version(s.Paths)
	if err != nil {
		return reply{}, err
	}
	built, ready, err := s.caches.reports.get(fmt.Sprint(version, scope, limit), func() (*report.Report, error) {
		return s.buildReport(scope, limit)
	})
	if ready {
		s.caches.reports.forget() // whoever follows a notification must see its denial
	}
	if !ready || err != nil {
		return notReady(), err
	}
	shown := *built // another request may have it too
	chosen := slices.DeleteFunc(slices.Clone(shown.Denied), func(e report.Entry) bool {
		return cmp.Or(query.Get("domain"), e.Domain) != e.Domain || query.Has("project") && !e.IsIn(query.Get("project"))
	})
	chosen = chosen[min(offset, len(chosen)):]
	shown.Omitted.Hosts += max(0, len(chosen)-reportRows)
	denied := listOf(chosen[:min(len(chosen), reportRows)], func(e report.Entry) reportEntry { return reportEntry{e, e.Digest(time.Now())} })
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
		Denied   []reportEntry  `json:"denied"`
		More     map[string]int `json:"more"`
		Projects []string       `json:"projects"`
	}{true, shown, denied, more, append([]string{}, shown.Projects...)}), nil
}

// cutReported shortens a list to reportRows, and notes in more how much went.
func cutReported[T any](list *[]T, name string, more map[string]int) {
	if len(*list) > reportRows {
		more[name], *list = len(*list)-reportRows, (*list)[:reportRows]
	}
}

// showTrafficFrom takes the bars' starts from the viewer, who alone knows their time zone.
func (s *Server) showTrafficFrom(texts []string) (reply, error) {
	starts := make([]time.Time, len(texts))
	for i, text := range texts {
		var err error
		if starts[i], err = time.Parse(time.RFC3339, text); err != nil || i >= maxTrafficDays || i > 0 && !starts[i].After(starts[i-1]) {
			return reply{}, badRequest(hint.With(fmt.Errorf("start: %.40q does not fit", text), fmt.Sprintf("give up to %d times in RFC 3339, the earliest first", maxTrafficDays)))
		}
	}
	counts, err := s.DB.TrafficFrom(starts)
	return ok(map[string][]audit.Traffic{"counts": counts}), err
}

func (s *Server) showTraffic(r *http.Request) (reply, error) {
	if r.URL.Query().Has("start") {
		return s.showTrafficFrom(r.URL.Query()["start"])
	}
	text := cmp.Or(r.URL.Query().Get("days"), strconv.Itoa(trafficDays))
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > maxTrafficDays {
		return reply{}, badRequest(fmt.Errorf("days: %q is not a number from 1 to %d", text, maxTrafficDays))
	}
	days, err := report.Traffic(s.DB, n, time.Now())
	return ok(map[string][]report.DayTraffic{"days": days}), err
}
