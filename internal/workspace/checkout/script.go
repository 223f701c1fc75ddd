package checkout

import (
	"context"
	_ "embed" // for the scripts
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"sbx/internal/audit"
	"sbx/internal/fstree"
	"sbx/internal/plan"
	"sbx/internal/sandbox"
	"sbx/internal/text/printable"
	"sbx/internal/workspace"
	"sbx/launcher"
)

var (
	//go:embed filters.sh
	filtersScript string
	//go:embed smudge.sh
	smudgeScript string
	//go:embed unfiltered.sh
	unfilteredScript string
	//go:embed collect.sh
	collectScript string
)

// maxMessage bounds what is read of a script's messages.
const maxMessage = 2 << 10

// A Script is a command of this package, for a sandbox with no network or secret.
type Script struct {
	Command   []string
	Origin    *sandbox.Origin
	Workspace workspace.Workspace
	Timeout   time.Duration // 0 is none
	Grace     time.Duration // how long it goes on once its context has ended

	// These read its output while it runs. What they leave is dropped.
	ReadStdout, ReadStderr func(io.Reader)
}

// run runs s with a new home, and returns its stderr as one line.
func (c *Checkout) run(ctx context.Context, s Script, readStdout func(io.Reader) error) (stderr string, err error) {
	s.Origin = c.Origin()
	s.Origin.Home, s.Origin.Caches = c.path(scratchDir), ""
	if err := fstree.Remove(s.Origin.Home); err != nil { // an earlier script's
		return "", err
	}
	var readErr error
	s.ReadStdout = func(r io.Reader) { readErr = readStdout(r) }
	s.ReadStderr = func(r io.Reader) {
		text, _ := io.ReadAll(io.LimitReader(r, maxMessage))
		stderr = oneLine(string(text))
	}
	switch exit, err := c.RunScript(ctx, s); {
	case err != nil && ctx.Err() != nil:
		return "", errors.New("sbx was stopped before git had finished")
	case err != nil:
		return "", err
	case exit.TimedOut:
		return "", fmt.Errorf("git took more than %s", s.Timeout)
	case exit.Code != 0:
		return "", fmt.Errorf("git exited %d: %s", exit.Code, stderr)
	}
	return stderr, readErr
}

func oneLine(text string) string {
	text = strings.ReplaceAll(strings.TrimSpace(text), "\n", "; ")
	return printable.Line(strings.Join(strings.Fields(text), " "))
}

// A scriptWorkspace shows a checkout to a script, as it is.
type scriptWorkspace struct {
	checkout *Checkout
	kind     launcher.MountKind
	env      map[string]string
	inputs   map[string][]byte // files in launcher.ReservedDir
}

// Prepare implements workspace.Workspace.
func (w scriptWorkspace) Prepare(_ context.Context, p plan.Project) (sandbox.Layout, error) {
	layout := w.checkout.layout(p.Root, w.kind, w.env)
	layout.Env["LC_ALL"] = "C"
	for name, data := range w.inputs {
		layout.Mounts = append(layout.Mounts, launcher.Mount{Kind: launcher.Content, Path: launcher.ReservedDir + "/" + name, Data: data})
	}
	return layout, nil
}

// Collect implements workspace.Workspace. A script's result is its output.
func (scriptWorkspace) Collect(context.Context, audit.RunID) error { return nil }
