package inbox

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"sbx/internal/notify"
	"sbx/internal/text/units"
)

// counts holds only counts, so that no word of an agent's leaves in a message.
// The worker stores them, so their JSON names must not change.
type counts struct {
	Waiting  int `json:"Waiting"`
	Faulty   int `json:"Faulty"`
	SetAside int `json:"SetAside"`
	Applied  int `json:"Applied"`
	Failed   int `json:"Failed"`
}

func (n counts) text() string {
	var lines []string
	add := func(count int, noun, what string) {
		if count > 0 {
			lines = append(lines, units.Count(count, noun)+" "+what)
		}
	}
	add(n.Waiting, "plan", "to review")
	add(n.Faulty, "plan", "with problems")
	add(n.SetAside, "file", "set aside")
	add(n.Applied, "plan", "applied")
	add(n.Failed, "plan", "could not be applied")
	return strings.Join(lines, "\n") + "\nSee `sbx plan list`."
}

// notify sends the counts, at most once a minute. What cannot be sent is kept for
// the next message.
func (w *Worker) notify(ctx context.Context) error {
	m := &w.state
	if m.Unsent == (counts{}) || w.now().Sub(m.Notified).Abs() < time.Minute || ended(ctx) {
		return nil
	}
	var err error
	if notify.Wanted(w.Settings, notify.Plan) {
		err = notify.Send(ctx, w.Paths, w.Settings, os.Getenv, notify.Message{Event: notify.Plan, Title: "sbx: news of plans", Text: m.Unsent.text(), Page: "#/plans"})
	}
	if m.Notified = w.now(); err == nil {
		m.Unsent = counts{}
	}
	return errors.Join(err, w.saveState())
}
