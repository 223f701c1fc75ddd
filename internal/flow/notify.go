package flow

import (
	"context"
	"fmt"
	"strings"

	"sbx/internal/flow/executor"
	"sbx/internal/notify"
)

// notify sends a notification of where the flow has stopped, unless the last one
// said the same.
func (f *activeFlow) notify(ctx context.Context) {
	m := f.message()
	key := m.Title + "\n" + m.Text
	if f.Gate != nil {
		key += "\n" + f.Gate.Digest
	}
	answeredInPerson := f.State == Rejected || f.State == Waiting && f.runner.Ask != nil
	if answeredInPerson || key == f.LastNotification || !notify.Wanted(f.template.Config, notify.Flow) {
		return
	}
	err := notify.Send(ctx, f.template.Paths, f.template.Config, f.template.Getenv, m)
	if err == nil {
		f.LastNotification = key
		err = f.save()
	}
	if err != nil {
		f.template.Warn(err)
	}
}

// message holds no text of an agent's, which would be a way out of its sandbox.
func (s *state) message() notify.Message {
	var what string
	switch {
	case s.State == Waiting:
		what = "waits for approval in " + s.position()
	case s.State == Failed:
		what = "failed in " + s.position()
	case s.State == Interrupted && strings.HasPrefix(s.Cause, executor.ErrUsageLimit.Error()):
		what = "met a usage limit in " + s.position()
	case s.State == Interrupted:
		what = "could not use its model in " + s.position()
	default:
		what = "is " + string(s.State)
	}
	return notify.Message{
		Event: notify.Flow,
		Page:  fmt.Sprintf("#/flows/%s", s.ID),
		Title: fmt.Sprintf("sbx: flow %s: %s", s.ID, s.State),
		Text:  fmt.Sprintf("%s %s\nsbx flow show %s", s.Flow, what, s.ID),
	}
}
