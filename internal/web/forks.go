package web

import (
	"fmt"
	"net/http"
	"strconv"

	"sbx/internal/agent/worklog"
	"sbx/internal/audit"
	"sbx/internal/fork"
	"sbx/internal/hint"
	"sbx/internal/web/access"
)

const (
	maxLog  = 128 << 10
	maxDiff = 512 << 10
)

func (s *Server) forkRoutes() []route {
	return []route{
		{pattern: "GET /forks", needs: access.Full, handle: s.listBatches},
		{pattern: "GET /forks/{id}", needs: access.Full, handle: s.showBatch},
		{pattern: "GET /forks/{id}/{n}/log", needs: access.Full, handle: s.showForkLog},
		{pattern: "GET /forks/{id}/{n}/diff", needs: access.Full, handle: s.showForkDiff},
	}
}

// An excerpt is a log or a diff, or as much of it as is sent.
type excerpt struct {
	Text      string `json:"text"`
	Truncated bool   `json:"truncated"`
}

func (s *Server) forkRecords() fork.Records {
	return fork.Records{DB: s.DB, Paths: s.Paths, Environ: s.Environ}
}

func (s *Server) findBatch(r *http.Request) (audit.Batch, error) {
	b, err := s.forkRecords().Batch(audit.BatchID(r.PathValue("id")))
	return b, notFoundIf(err, audit.ErrUnknownBatch, audit.ErrNoBatch)
}

func (s *Server) findFork(r *http.Request) (b audit.Batch, f audit.Fork, err error) {
	number, err := strconv.Atoi(r.PathValue("n"))
	if err != nil {
		return b, f, badRequest(hint.With(fmt.Errorf("%.40q is not the number of a fork", r.PathValue("n")), "forks are counted from 1"))
	}
	if b, err = s.findBatch(r); err != nil {
		return b, f, err
	}
	if f, err = fork.Numbered(b, number); err != nil {
		return b, f, notFound(err)
	}
	return b, f, nil
}

func (s *Server) listBatches(r *http.Request) (reply, error) {
	batches, err := s.forkRecords().Before(audit.BatchID(r.URL.Query().Get("before")), usualPageSize+1)
	var next audit.BatchID
	if len(batches) > usualPageSize {
		batches, next = batches[:usualPageSize], batches[usualPageSize-1].ID
	}
	return ok(struct {
		Batches []fork.BatchJSON `json:"batches"`
		Next    audit.BatchID    `json:"next"`
	}{listOf(batches, fork.JSON), next}), err
}

func (s *Server) showBatch(r *http.Request) (reply, error) {
	b, err := s.findBatch(r)
	if err != nil {
		return reply{}, err
	}
	return ok(s.forkRecords().CurrentJSON(r.Context(), b)), nil
}

func (s *Server) showForkLog(r *http.Request) (reply, error) {
	_, f, err := s.findFork(r)
	if err != nil {
		return reply{}, err
	}
	text, cut, err := worklog.End(f.Log, maxLog)
	if err != nil {
		return reply{}, err
	}
	return ok(excerpt{string(text), cut}), nil
}

func (s *Server) showForkDiff(r *http.Request) (reply, error) {
	b, f, err := s.findFork(r)
	if err != nil {
		return reply{}, err
	}
	switch text, cut, err := s.forkRecords().DiffHead(r.Context(), b, f.Number, maxDiff); {
	case err == nil:
		return ok(excerpt{string(text), cut}), nil
	case f.Tip == "":
		return reply{}, conflict(err)
	default:
		return reply{}, err
	}
}
