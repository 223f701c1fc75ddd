package config

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"sbx/internal/hint"
)

// Notify is the table [notify]: where sbx sends notifications.
type Notify struct {
	Ntfy, Webhook *url.URL
	Command       []string // one item is a line for the shell; more are a program and its arguments
	Events        []string // nil means all
	Hosts         bool     // messages may name hosts
	Credentials            // for ntfy; a password without a user is an access token
}

// IsSet reports whether there is anywhere to send to.
func (n Notify) IsSet() bool { return n.Ntfy != nil || n.Webhook != nil || n.Command != nil }

func (n *Notify) settings(dir string) []setting {
	return append([]setting{
		{"ntfy", One, func(value string) (err error) {
			if n.Ntfy, err = parseEndpoint(value); err == nil && strings.Trim(n.Ntfy.Path, "/") == "" {
				err = errors.New("the URL has no topic")
			}
			return hint.With(err, `write the topic's URL, as in "https://ntfy.sh/TOPIC"`)
		}},
		{"webhook", One, func(value string) (err error) {
			n.Webhook, err = parseEndpoint(value)
			return hint.With(err, "write a whole URL, with https://")
		}},
		{"command", Many, appendText(&n.Command)},
		{"event", Many, appendUnique(&n.Events, parseEvent)},
		{"hosts", Switch, assign(&n.Hosts, parseSwitch)},
	}, n.Credentials.settings(dir)...)
}

// parseEndpoint keeps the URL out of its error, since it works as a password.
func parseEndpoint(value string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(value))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the value is not an http or https URL")
	}
	return u, nil
}

func parseEvent(value string) (string, error) {
	if events := []string{"finished", "denied", "question", "plan", "flow"}; !slices.Contains(events, value) {
		return "", hint.With(fmt.Errorf("there is no event %q", value), "the events are: "+strings.Join(events, ", "))
	}
	return value, nil
}
