package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/plan/store"
	"sbx/internal/runs"
	"sbx/internal/snapshot"
	"sbx/internal/snapshot/summary"
	"sbx/internal/undo"
	"sbx/internal/web/access"
	"sbx/internal/workspace/inplace"
)

const maxDiffFiles = 1000

func (s *Server) undoRoutes() []route {
	return []route{
		{pattern: "GET /runs/{id}/diff", needs: access.Full, handle: s.onSavedRun(showRunDiff)},
		{pattern: "POST /runs/{id}/undo/preview", needs: access.Full, handle: s.onSavedRun(previewUndo)},
		{pattern: "POST /runs/{id}/undo", needs: access.Full, handle: s.onSavedRun(s.undoRun)},
	}
}

// onSavedRun opens the snapshots of the run that the path names.
func (s *Server) onSavedRun(act func(*http.Request, *undo.Run) (reply, error)) func(*http.Request) (reply, error) {
	return func(r *http.Request) (reply, error) {
		id := audit.RunID(r.PathValue("id"))
		if id == audit.Last {
			return reply{}, errLastRun
		}
		logged, err := s.DB.Run(id)
		if err != nil {
			return reply{}, notFoundIf(err, audit.ErrUnknownRun)
		}
		record, err := undo.Find(s.Paths, logged.ID, "", []audit.Summary{logged})
		if err != nil {
			return reply{}, conflict(err)
		}
		settings, err := config.Load(s.Paths.File())
		if err != nil {
			return reply{}, err
		}
		run, err := undo.Open(context.WithoutCancel(r.Context()), inplace.Host{Paths: s.Paths, Config: settings, Notice: logNotice}, record,
			func(killed snapshot.Record, o inplace.Outcome) { runs.RecordRecovered(s.Paths, killed, o) })
		if err != nil {
			return reply{}, err
		}
		defer run.Close()
		return act(r, run)
	}
}

func showRunDiff(r *http.Request, run *undo.Run) (reply, error) {
	changes := run.Summary(r.Context(), nil)
	files, more, _ := changes.FileDiffs(run.Store, run.Project, maxDiffFiles, maxDiff) // a file's note says that it is damaged
	return ok(struct {
		Changes string         `json:"changes"`
		Files   []summary.File `json:"files"`
		More    int            `json:"more_files"`
		Git     []string       `json:"git"`
	}{changes.Counts(), append([]summary.File{}, files...), more, gitEvents(run, changes)}), nil
}

func gitEvents(run *undo.Run, changes summary.Summary) []string {
	return listOf(changes.Repositories, func(r summary.Repository) string { return run.Name(r.Dir) + ": " + strings.Join(r.Events, "; ") })
}

func previewUndo(r *http.Request, run *undo.Run) (reply, error) {
	if err := decode(r, &struct{}{}); err != nil {
		return reply{}, err
	}
	u, err := run.Prepare(r.Context(), nil, false)
	if err != nil {
		return reply{}, conflict(err)
	}
	describe := func(all []undo.Exception) []string {
		return listOf(all, func(e undo.Exception) string { return run.Name(e.Path) + ": " + e.Why })
	}
	return ok(struct {
		Digest  string   `json:"digest"`
		Empty   bool     `json:"empty"`
		Changes string   `json:"changes"`
		Git     []string `json:"git"`
		Staying []string `json:"staying"`
		Lost    []string `json:"lost"`
	}{u.Digest(), u.IsEmpty(), u.Summary.Counts(), gitEvents(run, u.Summary), describe(slices.Concat(u.Conflicts, u.Doubts)), describe(u.Lost)}), nil
}

// undoRun is `sbx undo --yes --skip-conflicts`, bound to a preview. It outlives its request.
func (s *Server) undoRun(r *http.Request, run *undo.Run) (reply, error) {
	var body struct {
		Digest string `json:"digest"`
	}
	if err := decode(r, &body); err != nil {
		return reply{}, err
	} else if body.Digest == "" {
		return reply{}, badRequest(hint.With(errors.New("the digest is missing"), "take it from the preview"))
	}
	return s.withStore(func(r *http.Request, plans *store.Store) (reply, error) {
		ctx := context.WithoutCancel(r.Context())
		u, err := run.Prepare(ctx, nil, false)
		switch {
		case err != nil:
			return reply{}, conflict(err)
		case u.Digest() != body.Digest:
			return reply{}, conflict(hint.With(errors.New("nothing was undone, since the project has changed after the preview"), "look at it again"))
		case u.IsEmpty():
			return reply{}, conflict(fmt.Errorf("nothing of run %s is left to take back", run.Run))
		}
		result, err := u.Apply(ctx, plans, nil)
		return ok(map[string][]store.ID{"plans": listOf(result.Plans, func(p store.Record) store.ID { return p.ID })}), err
	})(r)
}
