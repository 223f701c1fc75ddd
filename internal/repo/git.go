package repo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"sbx/internal/text/printable"
)

const (
	maxOutput = 64 << 20
	maxStderr = 4 << 10
)

// A setting is a line of git's config, given for one command.
type setting struct{ key, value string }

// A command is one git process.
type command struct {
	args     []string
	dir      string // where git starts, to find a repository by itself; "": the Repo
	env      []string
	settings []setting
	stdin    io.Reader
	stdout   io.Writer // nil: the output is returned
	secrets  []string  // kept out of errors
}

// hostEnv keeps of git's variables only those that say how to reach a server
// and where the user's config is. The others could point at another repository.
func hostEnv(environ []string) []string {
	env := slices.DeleteFunc(slices.Clone(environ), func(entry string) bool {
		switch name, _, _ := strings.Cut(entry, "="); name {
		case "GIT_SSH", "GIT_SSH_COMMAND", "GIT_SSH_VARIANT", "GIT_EXEC_PATH", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM":
			return false
		case "GIT_SSL_NO_VERIFY": // no setting overrides it, and a token may be on its way
			return true
		default:
			return name == "GITHUB_TOKEN" || strings.HasPrefix(name, "GIT_") && !strings.HasPrefix(name, "GIT_SSL_")
		}
	})
	return append(env, "LC_ALL=C", "GIT_OPTIONAL_LOCKS=0", "GIT_NO_REPLACE_OBJECTS=1", "GIT_ALLOW_PROTOCOL=https:http:ssh:file",
		"GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "SSH_ASKPASS_REQUIRE=never", "GCM_INTERACTIVE=never")
}

// safeSettings turns off the hooks and the maintenance that git would start by itself.
func safeSettings() []setting {
	return []setting{
		{"core.hooksPath", "/dev/null"}, {"core.fsmonitor", ""}, {"core.alternateRefsCommand", "true"},
		{"gc.auto", "0"}, {"maintenance.auto", "false"}, {"core.quotePath", "false"},
	}
}

// git runs a plain command in the repository.
func (r *Repo) git(ctx context.Context, args ...string) (string, error) {
	return r.run(ctx, command{args: args})
}

// run returns the command's output without its last newline.
func (r *Repo) run(ctx context.Context, c command) (string, error) {
	if r.tainted.Steered(r.program) { // as by a fork's --write, since Open
		return "", fmt.Errorf("%s is in a folder that a sandbox could write", r.program)
	}
	cmd := exec.CommandContext(ctx, r.program, c.args...)
	cmd.Dir, cmd.Env = c.dir, r.tainted.CleanPath(slices.Clone(r.env))
	if c.dir == "" {
		cmd.Dir, cmd.Env = r.Dir, append(cmd.Env, "GIT_DIR="+r.headDir)
	}
	settings := append(safeSettings(), c.settings...)
	cmd.Env = append(append(cmd.Env, c.env...), fmt.Sprint("GIT_CONFIG_COUNT=", len(settings)))
	for i, s := range settings {
		cmd.Env = append(cmd.Env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, s.key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, s.value))
	}
	// In a session of its own git has no terminal: ssh cannot prompt, and
	// Ctrl-C arrives only through ctx. SIGTERM lets git remove its lock files.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second
	out, stderr := &limitedBuffer{limit: maxOutput}, &limitedBuffer{limit: maxStderr, truncate: true}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.stdin, c.stdout, stderr
	if c.stdout == nil {
		cmd.Stdout = out
	}
	switch err := cmd.Run(); {
	case err == nil, errors.Is(err, exec.ErrWaitDelay): // a shared ssh connection may keep stderr open
		return strings.TrimSuffix(out.data.String(), "\n"), nil
	case ctx.Err() != nil:
		return "", fmt.Errorf("git %s: %w", c.args[0], context.Cause(ctx))
	case out.full:
		return "", fmt.Errorf("git %s: more than %d MiB of output", c.args[0], maxOutput>>20)
	default:
		return "", &gitError{c.args[0], oneLine(stderr.data.String(), c.secrets), err}
	}
}

func oneLine(text string, secrets []string) string {
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	var lines []string
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(strings.TrimPrefix(strings.TrimPrefix(line, "fatal: "), "error: "))
		if line != "" && !strings.HasPrefix(line, "hint:") {
			lines = append(lines, line)
		}
	}
	return printable.Line(strings.Join(lines, "; "))
}

type gitError struct {
	subcommand, stderr string
	cause              error
}

func (e *gitError) Unwrap() error { return e.cause }

func (e *gitError) Error() string {
	if e.stderr == "" {
		return "git " + e.subcommand + ": " + e.cause.Error()
	}
	return "git " + e.subcommand + ": " + e.stderr
}

// isExit1 reports whether git exited with 1, which is how a query answers "no".
func isExit1(err error) bool {
	var exit *exec.ExitError
	return errors.As(err, &exit) && exit.ExitCode() == 1
}

// A limitedBuffer fails past its limit, or with truncate drops the rest.
type limitedBuffer struct {
	data           bytes.Buffer
	limit          int
	truncate, full bool
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	n, _ := b.data.Write(p[:min(len(p), b.limit-b.data.Len())])
	if b.full = n < len(p); b.full && !b.truncate {
		return n, io.ErrShortWrite
	}
	return len(p), nil
}

// alternatesEnv joins directories for GIT_ALTERNATE_OBJECT_DIRECTORIES, where a colon
// in a name needs quotes.
func alternatesEnv(dirs ...string) string {
	quoted := make([]string, len(dirs))
	for i, dir := range dirs {
		quoted[i] = quote(dir)
	}
	return "GIT_ALTERNATE_OBJECT_DIRECTORIES=" + strings.Join(quoted, ":")
}

func quote(path string) string {
	if !strings.ContainsAny(path, ":\"\\\n") {
		return path
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(path) + `"`
}
