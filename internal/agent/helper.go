package agent

import (
	"fmt"
	"sync"
	"time"

	"sbx/internal/hint"
)

// A helper is a command in the user's settings that prints a credential.
type helper struct {
	setting  string            // such as "apiKeyHelper"
	file     string            // that names it; empty for the agent's arguments
	args     []string          // a single one is a line for the shell
	env      map[string]string // besides the host's variables
	lifetime time.Duration     // of what it prints; zero is the whole run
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
	if h.lifetime > 0 {
		b.sources[name] = (&helperValue{run: run, lifetime: h.lifetime, value: value, due: time.Now().Add(h.lifetime)}).current
	}
	return value, nil
}

// helperRetry is the longest wait before a helper that failed is run again.
const helperRetry = 10 * time.Second

// A helperValue is what a helper last printed.
type helperValue struct {
	run      func() (string, error)
	lifetime time.Duration

	mu    sync.Mutex
	value string
	due   time.Time
}

// current keeps the last value while the helper fails, as it may still be good.
func (v *helperValue) current() (string, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if time.Now().After(v.due) {
		wait := min(v.lifetime, helperRetry)
		if value, err := v.run(); err == nil && len(value) >= minConcealed {
			v.value, wait = value, v.lifetime
		}
		v.due = time.Now().Add(wait)
	}
	return v.value, nil
}
