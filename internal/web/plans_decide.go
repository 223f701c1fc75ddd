package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"sbx/internal/hint"
	"sbx/internal/plan/store"
)

// A planSeen binds a decision to the content that the person was shown.
type planSeen struct {
	Digest string `json:"digest"`
}

// read decodes the request into body, which is or embeds seen, and checks the digest.
func (seen *planSeen) read(r *http.Request, body any, record store.Record) error {
	if err := decode(r, body); err != nil {
		return err
	}
	advice := "read the plan, and send the whole digest that comes with it"
	switch seen.Digest {
	case "":
		return badRequest(hint.With(errors.New("the digest is missing"), advice))
	case record.Digest:
		return nil
	}
	return conflict(hint.With(fmt.Errorf("plan %s does not have that digest", record.ID), advice))
}

func planNow(plans *store.Store, id store.ID) (reply, error) {
	record, err := plans.Get(id)
	return ok(record.JSON()), err
}

func approvePlan(r *http.Request, plans *store.Store, record store.Record) (reply, error) {
	var body planSeen
	if err := body.read(r, &body, record); err != nil {
		return reply{}, err
	}
	if err := plans.Approve(record.ID, body.Digest); err != nil {
		return reply{}, err
	}
	return planNow(plans, record.ID)
}

func rejectPlan(r *http.Request, plans *store.Store, record store.Record) (reply, error) {
	var body struct {
		planSeen
		Reason string `json:"reason"`
	}
	if err := body.read(r, &body, record); err != nil {
		return reply{}, err
	}
	if err := plans.Reject(record.ID, body.Reason); err != nil {
		return reply{}, err
	}
	return planNow(plans, record.ID)
}

// applyPlan is `sbx plan apply --yes`. Like a rollback, it outlives its request:
// a lost connection does not withdraw the decision.
func applyPlan(r *http.Request, plans *store.Store, record store.Record) (reply, error) {
	var body planSeen
	if err := body.read(r, &body, record); err != nil {
		return reply{}, err
	}
	if err := plans.ApproveAndApply(context.WithoutCancel(r.Context()), record, body.Digest, nil); err != nil {
		return reply{}, err
	}
	return planNow(plans, record.ID)
}

func rollBackPlan(r *http.Request, plans *store.Store, record store.Record) (reply, error) {
	var body struct {
		planSeen
		Force bool `json:"force"`
	}
	if err := body.read(r, &body, record); err != nil {
		return reply{}, err
	}
	kept, err := plans.Rollback(context.WithoutCancel(r.Context()), record.ID, body.Force, nil)
	if err != nil {
		return reply{}, err
	}
	record, err = plans.Get(record.ID)
	return ok(struct {
		store.RecordJSON
		Kept []string `json:"kept"`
	}{record.JSON(), append([]string{}, kept...)}), err
}
