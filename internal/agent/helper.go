package agent

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"sbx/internal/hint"
)

// A helper is a command in the user's settings that prints a credential.
type helper struct {
	setting  string            // such as "apiKeyHelper"
	file     string            // that names it; empty for the agent's arguments
	args     []string          // a single one is a line for the shell
	env      map[string]string // besides the host's variables
	lifetime time.Duration     // of what it prints; zero is until it is refused
}

// runHelper runs h on the host and returns what it prints. Once the credential
// of that name is concealed, h renews it. A helper that cannot run is an error,
// since the agent would otherwise use another account.
func (b *builder) runHelper(name string, h helper) (string, error) {
	const advice = "keep it and its files outside the folders that sandboxes write, or pass the credential with --env"
	if h.file != "" && b.tainted(h.file) {
		return "", hint.With(fmt.Errorf("%s is not run: a sandbox could write %s", h.setting, h.file), advice)
	}
	run := func() (string, error) { return b.host.RunHelper(h.args, h.env) }
	value, err := run()
	if err != nil {
		return "", hint.With(fmt.Errorf("%s: %w", h.setting, err), "check that it works from the folder /; "+advice)
	}
	v := &helperValue{run: run, lifetime: cmp.Or(h.lifetime, 365*24*time.Hour), value: value}
	v.due = time.Now().Add(v.lifetime)
	b.renewable[name] = Credential{Value: v.current, Refused: func() { v.refused.Store(true) }}
	return value, nil
}

// helperRetry is the least time between runs of a helper that fails or whose
// values are refused, since a sandbox can cause refusals.
const helperRetry = 10 * time.Second

// A helperValue is what a helper last printed.
type helperValue struct {
	run      func() (string, error)
	lifetime time.Duration
	refused  atomic.Bool

	mu        sync.Mutex
	value     string
	due       time.Time // when the value expires
	nextRetry time.Time // until then, a refusal does not run the helper again
}

// current keeps the last value while the helper fails, as it may still be good.
func (v *helperValue) current() (string, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if now := time.Now(); now.After(v.nextRetry) && v.refused.Load() {
		v.nextRetry = now.Add(helperRetry)
	} else if now.Before(v.due) {
		return v.value, nil
	}
	wait := min(v.lifetime, helperRetry)
	if value, err := v.run(); err == nil && len(value) >= minConcealed {
		v.value, wait = value, v.lifetime
	}
	v.due = time.Now().Add(wait)
	v.refused.Store(false)
	return v.value, nil
}
