package web

import (
	"errors"
	"net/http"

	"sbx/internal/flow"
	"sbx/internal/hint"
	"sbx/internal/web/access"
)

func (s *Server) flowRoutes() []route {
	return []route{
		{pattern: "GET /flows", needs: access.Full, handle: s.listFlows},
		{pattern: "GET /flows/{id}", needs: access.Full, handle: s.showFlow},
		{pattern: "POST /flows/{id}/approve", needs: access.Full, handle: s.approveFlow},
		{pattern: "POST /flows/{id}/reject", needs: access.Full, handle: s.rejectFlow},
	}
}

type flowList struct {
	Flows   []flow.JSON `json:"flows"`
	Warning string      `json:"warning"` // names those that cannot be read
}

func (s *Server) listFlows(*http.Request) (reply, error) {
	records, err := flow.List(s.Paths)
	list := flowList{Flows: listOf(records[:min(len(records), usualPageSize)], flow.Record.JSON)}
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
	}
	if err := decode(r, &body); err != nil {
		return reply{}, err
	}
	return s.answerGate(r, body.Digest, func(id flow.ID) (flow.Record, error) {
		return flow.Approve(s.Paths, id, body.Digest)
	})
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
	record, err := s.namedFlow(r)
	if err != nil {
		return reply{}, err
	}
	if record, err = answer(record.ID); err != nil {
		return reply{}, conflict(err)
	}
	return ok(record.JSON()), nil
}
