// Package agent knows what Claude Code, Codex and Gemini CLI need in order to
// work in a sandbox: their variables, their settings without the credentials
// in them, and the address of their API. It turns data into data, and mounts
// and writes nothing.
//
// Start at [Recognise] and [Agent.Prepare], which turns a [Host] into a [Setup].
// Each agent's steps are in the file of its name. The builder holds the steps
// that they share, and conceal.go replaces credentials with placeholders.
package agent

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/internal/hint"
	"sbx/internal/text/shell"
)

// ErrLoginExpired is in the chain of the error for a stored login that has
// expired. The same run can work once the user has renewed it.
var ErrLoginExpired = errors.New("login expired")

// An Agent is a coding agent that sbx knows by name.
type Agent struct {
	Name string // of its command, and of its preset

	offline []string // first arguments with which it asks no model
	prepare func(*builder) error
}

// Recognise returns the agent that command, a name or a path, starts.
func Recognise(command string) (*Agent, bool) {
	switch name := filepath.Base(command); name {
	case "claude":
		return &Agent{name, []string{"-v", "auth", "doctor", "mcp", "plugin", "setup-token"}, prepareClaude}, true
	case "codex":
		return &Agent{name, []string{"-V", "completion", "help", "login", "logout", "mcp"}, prepareCodex}, true
	case "gemini":
		return &Agent{name, []string{"-v", "extensions", "mcp"}, prepareGemini}, true
	}
	return nil, false
}

// Choose returns the agent that command is, or else the named one, which the command
// is then taken to start. It returns nil if there is neither.
func Choose(command, named string) (a *Agent, wrapped bool, err error) {
	other, ok := Recognise(named)
	if named != "" && (!ok || other.Name != named) {
		return nil, false, hint.With(fmt.Errorf("--agent: sbx knows no agent %q", named), "choose claude, codex or gemini")
	} else if a, ok := Recognise(command); ok {
		return a, false, nil
	}
	return other, other != nil, nil
}

// IsShell reports whether a program, by its name or path, is one that runs scripts for InScript.
func IsShell(program string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "zsh"}, filepath.Base(program))
}

// InScript returns the first agent that a shell script starts, or nil.
func InScript(script string) *Agent {
	if strings.ContainsRune(script, 0) {
		return nil
	}
	for _, words := range shell.Commands(script) {
		if len(words) > 1 && !slices.Contains([]string{"command", "env", "exec", "nice", "nohup", "time", "timeout"}, words[0]) {
			words = words[:1]
		}
		for _, word := range words {
			if a, ok := Recognise(word); ok {
				return a
			}
		}
	}
	return nil
}

// ProjectSettings returns the names in a project from which agents, shells,
// editors and sbx itself take commands.
func ProjectSettings() []string {
	return []string{".claude", ".codex", ".gemini", ".cursor", ".agents", ".mcp.json", ".envrc", ".vscode", ".idea", ".sbx", ".pre-commit-config.yaml"}
}

// WorkTrees is where Claude Code makes git work trees. What is in it is not its settings.
const WorkTrees = ".claude/worktrees"

// Host is all that Prepare may read, and all that it may do.
type Host struct {
	Home, Project string
	Args          []string          // the agent's arguments, without its name
	Environ       map[string]string // the host's variables
	Given         map[string]string // from --env and --env-file; these win
	Untrusted     map[string]string // those of Given that are from a file which a sandbox could write

	// ReadFile is the only way to read. It is bounded, and refuses links that a
	// sandbox may have planted. fs.ErrNotExist is normal.
	ReadFile func(path string) ([]byte, error)

	// ReadState returns a file of Setup.State as it is now, or nothing. It may be nil.
	ReadState func(name string) []byte

	// ListDir returns the sorted names in a directory, or none. It may be nil.
	ListDir func(path string) []string

	// KeepAccount lets the user's settings choose the provider and credential even
	// if Args keep the agent from reading them, as those of a flow's stage do.
	KeepAccount bool

	// Tainted reports whether a sandbox may have written a file. Such a file
	// does not choose among the host's variables. Nil means none outside Project.
	Tainted func(path string) bool

	// Conceal returns a placeholder for a credential. If it is nil, credentials
	// go into the sandbox as they are.
	Conceal func(value string) (placeholder string)

	// RunHelper runs a command of the user's on the host, and returns the
	// credential that it prints. A single argument is a line for the shell. The
	// variables, if any, are added to the host's.
	RunHelper func(args []string, env map[string]string) (string, error)

	// Instructions tell the agent where it is. They follow the user's own.
	Instructions string

	Nested   bool // the agent's own sandbox can start
	Terminal bool // a person sees the command's output
	Now      time.Time
	Timeout  time.Duration // of the run; zero is none
}

// A Credential stays outside the sandbox, which holds its placeholder.
type Credential struct {
	Name, Placeholder string
	Hosts             []string // where it may go, as rules spell them

	// Value returns the current value. It is safe for concurrent use, and may
	// call Host.ReadFile or Host.RunHelper for as long as the run lasts.
	Value func() (string, error)

	Label string // for people, if Name would tell them nothing

	// Shared says that other programs may take credentials of their own to Hosts.
	Shared bool

	// Refused, if set, is to be called when a host does not accept the value.
	Refused func()
}

// A Setup is what an agent needs inside. Its paths are relative to the home,
// but for some of Files.
type Setup struct {
	Args     []string          // if not nil, they replace Host.Args
	Env      map[string]string // its credential and setting variables
	Files    map[string][]byte // read-only copies; they must not outlive the run
	Dirs     map[string]string // host directories to show read-only, if they exist
	Registry string            // a directory that is fresh for each run, in which it lists its processes

	// What the settings point to, which has to come in with them.
	Commands    []Command
	Attachments []Attachment
	GuardURLs   []GuardURL

	// ReadOnly is set if the user told the agent to change nothing, which the
	// sandbox must then enforce in its place.
	ReadOnly bool

	// Credentials are those for which Env and Files hold placeholders. For
	// their names, Env must override Host.Given.
	Credentials []Credential

	// LoginConcealed says that the agent signs in with one of Credentials, and
	// so needs no other at its vendor's hosts.
	LoginConcealed bool

	// State gives the new content of writable files in the private home. The
	// old content is untrusted, and may be empty or broken.
	State map[string]func(old []byte) ([]byte, error)

	// API is the effective base URL, without credentials. It is nil if it is
	// unknown or will not be asked. It is the only thing that a project's files
	// can change, so it may be checked against the rules but must not add to them.
	API     *url.URL
	Notices []string

	// Differences are notices that hold for as long as the settings do.
	Differences []string

	// NoCredential is the one of Notices that says that the agent cannot sign
	// in, or "". A person can log in inside; an unattended run should not start.
	NoCredential string
}

// Prepare works out the agent's Setup. A missing credential is a notice; an
// expired login, or user settings that cannot be read, is an error.
func (a *Agent) Prepare(host Host) (Setup, error) {
	b := newBuilder(host)
	b.offline = a.isOffline(host.Args)
	if err := a.prepare(b); err != nil {
		return Setup{}, err
	}
	b.LoginConcealed = !b.offline && b.NoCredential == "" &&
		slices.ContainsFunc(b.Credentials, func(c Credential) bool { return c.Label == "" && !c.Shared }) // an MCP server's has a label
	if err := b.concealGiven(); err != nil {
		return Setup{}, err
	}
	if b.offline {
		b.API, b.Notices, b.Differences, b.NoCredential = nil, nil, nil, ""
		b.Commands, b.GuardURLs = slices.DeleteFunc(b.Commands, func(c Command) bool { return c.Guard }), nil
		return b.Setup, nil
	}
	return b.Setup, b.brokenGuard
}

func (a *Agent) isOffline(args []string) bool {
	return hasFlag(args, "--version", "--help", "-h") || len(args) > 0 && slices.Contains(a.offline, args[0])
}

// An API is where an agent asks its model.
type API struct{ Agent, URL string }

// UsualAPIs returns those that the agents use unless their settings name another.
func UsualAPIs() []API {
	return []API{{"claude", claudeAPI}, {"codex", codexKeyAPI}, {"codex", codexChatGPTAPI}, {"gemini", geminiKeyAPI}, {"gemini", geminiLoginAPI}}
}
