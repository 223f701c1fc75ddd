package flow

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/flow/turn"
	"sbx/internal/notify"
)

// tell notifies of where the flow has stopped, but not twice of the same.
func (d *driver) tell(ctx context.Context) {
	m, settings := d.message(), d.job.Config
	news, attended := m.Title+"\n"+m.Text, d.watch.Ask != nil
	if d.Gate != nil {
		news += "\n" + d.Gate.Digest
	}
	switch {
	case settings == nil, !notify.Wanted(settings, notify.Flow), news == d.Told:
		return
	case d.State == Rejected, d.State == Waiting && attended: // the person has just said so
		return
	}
	err := notify.Send(ctx, d.job.Paths, settings, d.getenv, m)
	if err == nil {
		d.Told = news
		err = d.save()
	}
	warn(d.job, err)
}

// message holds nothing that an agent chose, which would be a way out of its sandbox.
func (s *state) message() notify.Message {
	var what string
	switch s.State {
	case Waiting:
		what = "waits for approval in " + s.place()
	case Failed:
		what = "failed in " + s.place()
	case Interrupted:
		if what = "could not use its model in "; strings.HasPrefix(s.Cause, turn.ErrUsageLimit.Error()) {
			what = "met a usage limit in "
		}
		what += s.place()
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

func (d *driver) getenv(name string) string {
	for _, variable := range slices.Backward(d.job.Environ) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}
