package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/taint"
	"sbx/internal/term"
)

// windowEditors open a window of their own. Any other may need the terminal.
var windowEditors = []string{
	"code", "code-insiders", "codium", "cursor", "gedit", "gnome-text-editor", "goland", "gvim",
	"idea", "kate", "mousepad", "subl", "windsurf", "xdg-open", "zed",
}

// A logEditor shows the logs in the user's editor. A nil one does nothing.
type logEditor struct {
	line     string // for a shell, as git reads it
	windowed bool
	history  taint.History

	running    sync.WaitGroup
	inTerminal atomic.Bool
}

func findEditor(paths config.Paths) (*logEditor, error) {
	const advice = "set VISUAL or EDITOR, or leave --open out and use `sbx fork logs`"
	line := cmp.Or(strings.TrimSpace(os.Getenv("VISUAL")), strings.TrimSpace(os.Getenv("EDITOR")))
	if line == "" {
		return nil, hint.With(errors.New("--open: no editor is chosen"), advice)
	}
	program := strings.Fields(line)[0]
	if _, err := exec.LookPath(program); err != nil && !strings.ContainsAny(program, `"'\$~`) {
		return nil, hint.With(fmt.Errorf("--open: %w", err), advice)
	}
	return &logEditor{line: line, history: taint.Open(paths), windowed: slices.Contains(windowEditors, filepath.Base(program))}, nil
}

// open starts the editor. The forks go on meanwhile.
func (e *logEditor) open(ctx context.Context, b audit.Batch, view *forkView) {
	if e == nil {
		return
	}
	args := []string{"-c", "exec " + e.line + ` "$@"`, "sh"}
	for _, f := range b.Forks {
		args = append(args, f.Log)
	}
	warn := func(err error) {
		if err != nil && ctx.Err() == nil {
			printError(view, fmt.Errorf("--open: %s: %w", e.line, err))
		}
	}
	env := e.history.CleanPath(os.Environ())
	if e.windowed {
		// In a session of its own it outlives sbx, and Ctrl-C.
		cmd := exec.CommandContext(context.WithoutCancel(ctx), "/bin/sh", args...)
		cmd.Env, cmd.SysProcAttr = env, &syscall.SysProcAttr{Setsid: true}
		if err := cmd.Start(); err != nil {
			warn(err)
			return
		}
		go func() { warn(cmd.Wait()) }()
		return
	}
	cmd := exec.CommandContext(ctx, "/bin/sh", args...)
	cmd.Env = env
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr // stdout is the summary's
	if term.IsTerminal(os.Stdin) {
		cmd.Stdin = os.Stdin
		e.inTerminal.Store(true)
		view.Pause()
	}
	e.running.Go(func() {
		err := cmd.Run()
		e.inTerminal.Store(false)
		view.Resume()
		warn(err)
	})
}

func (e *logEditor) hasTerminal() bool { return e != nil && e.inTerminal.Load() }

// wait returns once the terminal is free for the summary.
func (e *logEditor) wait() {
	if e != nil {
		e.running.Wait()
	}
}
