package report

import (
	"fmt"
	"strings"

	"sbx/allowlists"
	"sbx/internal/notify"
	"sbx/internal/text/units"
)

// Message returns the report as a notification. Its text holds only counts.
func (r *Report) Message() notify.Message {
	var parts []string
	count := func(n int, noun, rest string) {
		if n > 0 {
			parts = append(parts, units.Count(n, noun)+rest)
		}
	}
	kinds := map[Kind]int{}
	for _, item := range r.Attention {
		kinds[item.Kind]++
	}
	count(kinds[Deletion], "large deletion", "")
	count(kinds[BadEnd], "run", " did not end well")
	count(kinds[Held], "plan", " with held changes")
	count(kinds[Plan], "plan", " waiting")
	count(kinds[Gate], "gate", " waiting")
	count(len(r.Misdirected), "secret placeholder", " sent to another host")
	count(r.Undecided(), "denied host", " to decide")
	var foreign, limited int
	for _, refusal := range r.Refused {
		if refusal.Reason == allowlists.ReasonCredential {
			foreign += refusal.Count
		} else {
			limited += refusal.Count
		}
	}
	count(foreign, "request", " refused for a foreign credential")
	count(limited, "request", " refused on an inspected host")
	count(r.Omitted.Requests, "request", " denied in a flood of names")
	count(len(r.Protected), "protected path", " changed")
	count(len(r.Uploads), "unusually large upload", "")
	count(len(r.Learned), "learned host", " without a rule")
	count(len(r.Expiring), "grant", " about to expire")
	count(len(r.Notices), "problem", " with the rules")
	if len(parts) == 0 {
		parts = []string{"nothing to decide"}
	}
	m := notify.Message{
		Event: notify.Report, Title: "sbx report", Page: "#/denied",
		Text: fmt.Sprintf("%s: %s", units.Count(r.Runs, "run"), strings.Join(parts, ", ")),
	}
	for _, e := range r.Denied[:min(len(r.Denied), 10)] {
		m.Hosts = append(m.Hosts, e.Host)
	}
	return m
}
