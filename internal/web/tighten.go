package web

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"sbx/internal/hint"
	"sbx/internal/rules"
	"sbx/internal/tighten"
)

const tightenRows = 200

func (s *Server) proposeTighter(list, since string) (*tighten.Proposal, error) {
	now := time.Now()
	start, err := parseSince(since, tighten.DefaultWindow, now)
	if err != nil {
		return nil, err
	} else if start.After(now) {
		return nil, badRequest(fmt.Errorf("since: %q is still to come", since))
	}
	p, err := tighten.Propose(s.DB, s.Paths.Lists(), list, start, tighten.Options{Now: now, MinHistory: tighten.DefaultMinHistory})
	if err != nil {
		if _, listErr := rules.LoadList(s.Paths, list); listErr != nil || list[0] == '@' {
			return nil, badRequest(err)
		}
	}
	return p, err
}

func (s *Server) showProposal(r *http.Request) (reply, error) {
	list, since := ruleList(r.URL.Query().Get("list")), r.URL.Query().Get("since")
	version, err := rules.Version(s.Paths)
	if err != nil {
		return reply{}, err
	}
	p, ready, err := s.caches.proposals.get(fmt.Sprintf("%x %q %q", version, list, since), func() (*tighten.Proposal, error) {
		return s.proposeTighter(list, since)
	})
	if !ready || err != nil {
		return notReady(), err
	}
	shown := *p
	shown.Changes, shown.Kept = p.Changes[:min(len(p.Changes), tightenRows)], p.Kept[:min(len(p.Kept), tightenRows)]
	return ok(struct {
		Ready bool `json:"ready"`
		tighten.Proposal
		MoreChanges int    `json:"more_changes"`
		MoreKept    int    `json:"more_kept"`
		Summary     string `json:"summary"`
		Digest      string `json:"digest"`
	}{true, shown, len(p.Changes) - len(shown.Changes), len(p.Kept) - len(shown.Kept), p.Summary(), p.Digest()}), nil
}

// applyProposal proposes afresh: a rule may have come into use since it was shown as unused.
func (s *Server) applyProposal(r *http.Request) (reply, error) {
	var body struct {
		List   string `json:"list"`
		Since  string `json:"since"`
		Digest string `json:"digest"`
		Only   []int  `json:"only"`
	}
	if err := decode(r, &body); err != nil {
		return reply{}, err
	}
	if body.Digest == "" {
		return reply{}, badRequest(hint.With(errors.New("digest is needed"), "take it from GET /tighten"))
	}
	p, err := s.proposeTighter(ruleList(body.List), body.Since)
	switch {
	case err != nil:
		return reply{}, err
	case p.Digest() != body.Digest:
		s.caches.proposals.forget()
		return reply{}, conflict(hint.With(errors.New("the proposal is no longer the one that was shown, so nothing was applied"), "look at it again"))
	case body.Only != nil:
		p = p.Only(body.Only)
	}
	if len(p.Changes) == 0 {
		return reply{}, conflict(errors.New("there is nothing to tighten"))
	}
	applied, err := p.Apply(s.editor("tighten"))
	return editReply(edited{Message: fmt.Sprintf("tightened %s.toml: %s", p.List, p.Summary()), Change: applied.Change.ID}, applied.Warnings, err)
}
