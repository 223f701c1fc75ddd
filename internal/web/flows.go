package web

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"sbx/internal/flow"
	"sbx/internal/flow/executor"
	"sbx/internal/hint"
	"sbx/internal/web/access"
)

func (s *Server) flowRoutes() []route {
	return []route{
		{pattern: "GET /flows", needs: access.Full, handle: s.listFlows},
		{pattern: "GET /flows/{id}", needs: access.Full, handle: s.showFlow},
		{pattern: "POST /flows/{id}/approve", needs: access.Full, handle: s.approveFlow},
		{pattern: "POST /flows/{id}/reject", needs: access.Full, handle: s.rejectFlow},
		{pattern: "POST /flows/{id}/check", needs: access.Full, handle: s.checkFlow},
		{pattern: "POST /flows/{id}/resume", needs: access.Full, handle: s.resumeFlow},
		{pattern: "POST /flows/{id}/abandon", needs: access.Full, handle: s.abandonFlow},
		{pattern: "GET /flows/{id}/stages/{name}/log", needs: access.Full, handle: s.showStageLog},
	}
}

type flowList struct {
	Flows   []briefFlow `json:"flows"`
	Next    flow.ID     `json:"next"`
	Warning string      `json:"warning"` // names those that cannot be read
}

func (s *Server) listFlows(r *http.Request) (reply, error) {
	records, err := s.caches.flows.List(s.Paths)
	if before := flow.ID(r.URL.Query().Get("before")); before != "" {
		i := slices.IndexFunc(records, func(f flow.Record) bool { return f.ID == before })
		if i < 0 {
			return reply{}, badRequest(hint.With(fmt.Errorf("before: %w %.40q", flow.ErrUnknown, before), "give the `next` of the last page"))
		}
		records = records[i+1:]
	}
	var list flowList
	if len(records) > usualPageSize {
		records, list.Next = records[:usualPageSize], records[usualPageSize-1].ID
	}
	list.Flows = listOf(records, abridge)
	if err != nil {
		list.Warning = err.Error()
	}
	return ok(list), nil
}

func (s *Server) showFlow(r *http.Request) (reply, error) {
	record, err := s.namedFlow(r)
	if err != nil {
		return reply{}, err
	}
	return ok(record.JSON()), nil
}

func (s *Server) namedFlow(r *http.Request) (flow.Record, error) {
	record, err := flow.Get(s.Paths, flow.ID(r.PathValue("id")))
	if err != nil {
		return record, notFoundIf(err, flow.ErrUnknown, flow.ErrNoFlow)
	}
	return record, nil
}

func (s *Server) approveFlow(r *http.Request) (reply, error) {
	var body struct {
		Digest string `json:"digest"`
		Resume bool   `json:"resume"`
	}
	if err := decode(r, &body); err != nil {
		return reply{}, err
	}
	return s.answerGate(r, body.Digest, func(id flow.ID) (flow.Record, error) {
		if !body.Resume {
			return flow.Approve(s.Paths, id, body.Digest)
		}
		if err := s.flowRunner().Check(r.Context(), id); err != nil {
			return flow.Record{}, cannotGoOn(fmt.Errorf("nothing was approved, since the flow could not go on: %w", err))
		}
		if _, err := flow.Approve(s.Paths, id, body.Digest); err != nil {
			return flow.Record{}, err
		}
		return s.carrier.resume(s.flowRunner(), id)
	})
}

// cannotGoOn says whose environment counts, since a terminal may have had the key.
func cannotGoOn(err error) error {
	const whose = "a flow goes on with the variables that `sbx serve` was started with"
	return hint.With(err, strings.TrimPrefix(hint.Of(err)+"; "+whose, "; "))
}

func (s *Server) checkFlow(r *http.Request) (reply, error) {
	if err := decode(r, &struct{}{}); err != nil {
		return reply{}, err
	}
	record, err := s.namedFlow(r)
	if err != nil {
		return reply{}, err
	}
	s.carrier.deciding.Lock()
	defer s.carrier.deciding.Unlock()
	answer := map[string]string{"problem": "", "hint": ""}
	if err := s.flowRunner().Check(r.Context(), record.ID); errors.Is(err, flow.ErrRunning) {
		answer["problem"], answer["hint"] = err.Error(), hint.Of(err)
	} else if err != nil {
		answer["problem"], answer["hint"] = err.Error(), hint.Of(cannotGoOn(err))
	}
	return ok(answer), nil
}

func (s *Server) resumeFlow(r *http.Request) (reply, error) {
	if err := decode(r, &struct{}{}); err != nil {
		return reply{}, err
	}
	return s.changeFlow(r, func(id flow.ID) (flow.Record, error) {
		if err := s.flowRunner().Check(r.Context(), id); errors.Is(err, flow.ErrRunning) {
			return flow.Record{}, err
		} else if err != nil {
			return flow.Record{}, cannotGoOn(err)
		}
		return s.carrier.resume(s.flowRunner(), id)
	})
}

func (s *Server) abandonFlow(r *http.Request) (reply, error) {
	var body struct {
		Reason string `json:"reason"`
	}
	if err := decode(r, &body); err != nil {
		return reply{}, err
	}
	return s.changeFlow(r, func(id flow.ID) (flow.Record, error) { return flow.Abandon(s.Paths, id, body.Reason) })
}

func (s *Server) showStageLog(r *http.Request) (reply, error) {
	record, err := s.namedFlow(r)
	if err != nil {
		return reply{}, err
	}
	i := slices.IndexFunc(record.Stages, func(stage flow.StageRecord) bool { return stage.Name == r.PathValue("name") })
	if i < 0 {
		return reply{}, notFound(fmt.Errorf("flow %s has no stage %.40q", record.ID, r.PathValue("name")))
	} else if record.Stages[i].Dir == "" {
		return ok(excerpt{}), nil
	}
	text, cut, err := executor.LogEnd(record.Stages[i].Dir, maxLog)
	return ok(excerpt{string(text), cut}), err
}

func (s *Server) rejectFlow(r *http.Request) (reply, error) {
	var body struct {
		Digest string `json:"digest"`
		Reason string `json:"reason"`
	}
	if err := decode(r, &body); err != nil {
		return reply{}, err
	}
	return s.answerGate(r, body.Digest, func(id flow.ID) (flow.Record, error) {
		return flow.RejectGate(s.Paths, id, body.Digest, body.Reason)
	})
}

// answerGate gives an answer that is bound to digest, and replies with the flow as it then is.
func (s *Server) answerGate(r *http.Request, digest string, answer func(flow.ID) (flow.Record, error)) (reply, error) {
	if digest == "" {
		return reply{}, badRequest(hint.With(errors.New("the digest is missing"), "send the gate.digest of the flow as you read it"))
	}
	return s.changeFlow(r, answer)
}

func (s *Server) changeFlow(r *http.Request, change func(flow.ID) (flow.Record, error)) (reply, error) {
	record, err := s.namedFlow(r)
	if err != nil {
		return reply{}, err
	}
	s.carrier.deciding.Lock()
	defer s.carrier.deciding.Unlock()
	if record, err = change(record.ID); err != nil {
		return reply{}, conflict(err)
	}
	return ok(record.JSON()), nil
}
