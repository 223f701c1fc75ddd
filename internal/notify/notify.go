// Package notify sends the user messages by ntfy, a webhook or a command.
// [Send] sends one, and a [Notifier] sends those of a run as it goes.
package notify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/serveaddr"
	"sbx/internal/taint"
)

// An Event is what a message is about.
type Event string

// The events.
const (
	Finished Event = "finished" // a run has ended
	Denied   Event = "denied"   // a host was refused that no run had asked for before
	Question Event = "question" // a connection waits for an answer
	Plan     Event = "plan"     // the worker has something to report about plans
	Flow     Event = "flow"     // a flow waits at a gate, has failed or is done
	Report   Event = "report"   // `sbx report --notify`
)

// A Message holds nothing that an agent chose, except in Hosts. A name can carry
// data, so Hosts would be a way out of the sandbox.
type Message struct {
	Event       Event
	Title, Text string
	Hosts       []string // sent only if the user opted in
	Page        string   // of `sbx serve`, such as "#/denied"
}

const (
	timeout = 10 * time.Second

	// With names of up to 253 bytes, this keeps a message below the 4,096 bytes
	// past which ntfy would turn it into an attachment.
	maxHosts = 10
)

// Wanted reports whether the settings ask for messages about event.
func Wanted(settings *config.Config, event Event) bool {
	n := settings.Notify
	return n.IsSet() && (n.Events == nil || event == Report || slices.Contains(n.Events, string(event)))
}

// Send delivers m to each place that the settings name. One that fails does not
// keep it from the others. It links to m's page if `sbx serve` has a --url.
func Send(ctx context.Context, paths config.Paths, settings *config.Config, getenv func(string) string, m Message) error {
	n := settings.Notify
	if !n.IsSet() {
		return hint.With(errors.New("there is nowhere to send a notification"), `in config.toml, put ntfy = "https://ntfy.sh/TOPIC" below [notify]`)
	}
	if !n.Hosts {
		m.Hosts = nil
	}
	if len(m.Hosts) > 0 {
		m.Text += "\n" + strings.Join(m.Hosts[:min(len(m.Hosts), maxHosts)], "\n")
	}
	if extra := len(m.Hosts) - maxHosts; extra > 0 {
		m.Text, m.Hosts = m.Text+fmt.Sprintf("\nand %d more", extra), m.Hosts[:maxHosts]
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	s := sender{settings, getenv, taint.Open(paths), m, serveaddr.Link(paths, m.Page)}
	channels := []struct {
		name string
		set  bool
		send func(context.Context) error
	}{{"ntfy", n.Ntfy != nil, s.ntfy}, {"the webhook", n.Webhook != nil, s.webhook}, {"the command", n.Command != nil, s.command}}
	failures := make([]error, len(channels))
	var all sync.WaitGroup
	for i, channel := range channels {
		if channel.set {
			all.Go(func() {
				if err := channel.send(ctx); err != nil {
					failures[i] = fmt.Errorf("cannot notify by %s: %w", channel.name, err)
				}
			})
		}
	}
	all.Wait()
	err := errors.Join(failures...)
	return hint.With(err, cmp.Or(hint.Of(err), "check [notify] in config.toml"))
}
