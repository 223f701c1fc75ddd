package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"sbx/internal/audit"
	"sbx/internal/control"
	"sbx/internal/hint"
	"sbx/internal/output"
	"sbx/internal/plan/store"
	"sbx/internal/runs"
	"sbx/internal/web/access"
)

const (
	usualPageSize = 50
	maxPageSize   = 500
	maxRunHosts   = 500
	maxSearchText = 256
)

var errLastRun = badRequest(hint.With(errors.New("`last` may be any project's here"), "name the run by its ID"))

func (s *Server) runRoutes() []route {
	return []route{
		{pattern: "GET /runs", needs: access.Full, handle: s.listRuns},
		{pattern: "GET /runs/{id}", needs: access.Full, handle: s.showRun},
		{pattern: "GET /runs/{id}/output", needs: access.Full, handle: s.runOutput},
		{pattern: "POST /runs/{id}/stop", needs: access.Full, handle: s.stopRun},
		{pattern: "GET /requests", needs: access.Full, handle: s.searchRequests},
	}
}

// A wordedRun has its outcome in the commands' words.
type wordedRun struct {
	audit.RunJSON
	Words string `json:"words"`
}

func withWords(run audit.Summary) wordedRun { return wordedRun{run.JSON(), run.Words()} }

type runPage struct {
	Runs []wordedRun `json:"runs"`
	Next string      `json:"next"`
}

func (s *Server) listRuns(r *http.Request) (reply, error) {
	from, limit, err := readPaging(r.URL.Query())
	if err != nil {
		return reply{}, badRequest(err)
	}
	filter := audit.RunFilter{Text: r.URL.Query().Get("q"), Only: audit.RunKind(r.URL.Query().Get("only"))}
	if !filter.Only.Valid() {
		return reply{}, badRequest(hint.With(fmt.Errorf("only is %.40q", filter.Only), "give failed, denied or changed"))
	} else if len(filter.Text) > maxSearchText {
		return reply{}, badRequest(fmt.Errorf("the search is longer than %d bytes", maxSearchText))
	}
	page, next, err := s.DB.RunsBefore(filter, from, limit)
	if err != nil {
		return reply{}, err
	}
	return ok(runPage{listOf(page, withWords), pageCursor(next)}), nil
}

type runDetails struct {
	wordedRun
	Message   string             `json:"last_message"`
	Undone    bool               `json:"undone"`
	Plans     []store.RecordJSON `json:"plans"`
	BytesUp   int64              `json:"bytes_up"`
	BytesDown int64              `json:"bytes_down"`
	Hosts     []audit.HostTotal  `json:"hosts"`
	MoreHosts int                `json:"more_hosts"`
}

func (s *Server) showRun(r *http.Request) (reply, error) {
	run, err := s.DB.Run(audit.RunID(r.PathValue("id")))
	if err != nil {
		return reply{}, notFoundIf(err, audit.ErrUnknownRun)
	}
	d, err := runs.Outline(s.Paths, s.DB, run)
	if err != nil {
		return reply{}, err
	}
	hosts := slices.SortedStableFunc(slices.Values(d.Hosts), func(a, b audit.HostTotal) int { return cmp.Compare(b.Allowed+b.Denied, a.Allowed+a.Denied) })
	shown := min(len(hosts), maxRunHosts)
	details := runDetails{
		wordedRun: withWords(d.Summary), Message: d.Message, Undone: d.WasUndone(), Plans: listOf(d.Plans, store.Record.JSON),
		Hosts: append([]audit.HostTotal{}, hosts[:shown]...), MoreHosts: len(hosts) - shown,
	}
	for _, host := range hosts {
		details.BytesUp += host.BytesUp
		details.BytesDown += host.BytesDown
	}
	return ok(details), nil
}

type outputPage struct {
	Text      string `json:"text"`
	Next      int64  `json:"next"`
	Running   bool   `json:"running"`
	Truncated bool   `json:"truncated"`
}

func (s *Server) runOutput(r *http.Request) (reply, error) {
	from, err := strconv.ParseUint(cmp.Or(r.URL.Query().Get("from"), "0"), 10, 63)
	if err != nil {
		return reply{}, badRequest(hint.With(fmt.Errorf("from is %.40q", r.URL.Query().Get("from")), `pass the "next" of the reply before`))
	}
	run, err := s.DB.Run(audit.RunID(r.PathValue("id")))
	if err != nil {
		return reply{}, notFoundIf(err, audit.ErrUnknownRun)
	}
	page := outputPage{Running: run.State == audit.Running}
	page.Text, page.Next, err = output.Read(output.Dir(s.Paths, run.Run), int64(from), page.Running)
	if over := len(page.Text) - maxLog; over > 0 && r.URL.Query().Get("tail") == "true" {
		page.Text, page.Truncated = strings.ToValidUTF8(page.Text[over:], ""), true
	}
	return ok(page), err
}

type stopping struct {
	Kind control.Kind `json:"kind"`
	ID   string       `json:"id"`
}

// stopRun answers once the work has ended, or has had some time to.
func (s *Server) stopRun(r *http.Request) (reply, error) {
	if err := decode(r, &struct{}{}); err != nil {
		return reply{}, err
	} else if audit.RunID(r.PathValue("id")) == audit.Last {
		return reply{}, errLastRun
	}
	w, wait, err := runs.Stop(s.Paths, s.DB, r.PathValue("id"), "")
	if errors.Is(err, control.ErrNotLive) {
		return reply{}, conflict(err)
	} else if err != nil {
		return reply{}, notFoundIf(err, audit.ErrUnknownRun)
	}
	ctx, cancel := context.WithTimeout(r.Context(), 15*time.Second)
	defer cancel()
	if wait(ctx) != nil {
		return reply{http.StatusAccepted, stopping{w.Kind, w.ID}}, nil // it is still saving its work
	}
	return ok(stopping{w.Kind, w.ID}), nil
}

type requestPage struct {
	Requests []audit.EntryJSON `json:"requests"`
	Next     string            `json:"next"`
}

func (s *Server) searchRequests(r *http.Request) (reply, error) {
	search, err := readSearch(r.URL.Query())
	if err != nil {
		return reply{}, badRequest(err)
	}
	entries, next, err := s.DB.Search(search)
	if err != nil {
		return reply{}, notFoundIf(err, audit.ErrUnknownRun)
	}
	return ok(requestPage{listOf(entries, audit.Entry.JSON), pageCursor(next)}), nil
}

func readSearch(query url.Values) (s audit.Search, err error) {
	s.Run, s.Text = audit.RunID(query.Get("run")), query.Get("q")
	if query.Has("run") && s.Run == "" {
		return s, hint.With(errors.New("run is empty"), "leave it out to search all runs")
	}
	if len(s.Text) > maxSearchText {
		return s, hint.With(fmt.Errorf("the search is longer than %d bytes", maxSearchText), "search for part of a host or a path")
	}
	if query.Has("denied") {
		if s.Denied, err = strconv.ParseBool(query.Get("denied")); err != nil {
			return s, hint.With(fmt.Errorf("denied is %.40q", query.Get("denied")), "write true or false")
		}
	}
	s.From, s.Limit, err = readPaging(query)
	return s, err
}

func readPaging(query url.Values) (from audit.Position, limit int, err error) {
	if cursor := query.Get("cursor"); cursor != "" {
		n, err := strconv.ParseInt(cursor, 10, 64)
		if err != nil || n < 1 {
			return 0, 0, hint.With(fmt.Errorf("%.40q is not a cursor", cursor), `pass the "next" of the page before`)
		}
		from = audit.Position(n)
	}
	if !query.Has("limit") {
		return from, usualPageSize, nil
	}
	if limit, err = strconv.Atoi(query.Get("limit")); err != nil || limit < 1 || limit > maxPageSize {
		return 0, 0, hint.With(fmt.Errorf("limit is %.40q", query.Get("limit")), fmt.Sprintf("give a number from 1 to %d", maxPageSize))
	}
	return from, limit, nil
}

func pageCursor(next audit.Position) string {
	if next == 0 {
		return ""
	}
	return strconv.FormatInt(int64(next), 10)
}

// notFoundIf tells a name that means nothing from a failure to look it up.
func notFoundIf(err error, unknown ...error) error {
	for _, cause := range unknown {
		if errors.Is(err, cause) {
			return notFound(err)
		}
	}
	return err
}
