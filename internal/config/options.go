package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sbx/allowlists"
	"sbx/internal/hint"
	"sbx/internal/text/units"
)

// An Arity says how many values an option takes.
type Arity uint8

// The arities.
const (
	One    Arity = iota // a later value replaces an earlier one
	Many                // values add up
	Switch              // true or false
	Choice              // a Switch that may also be given a word, after "="
)

// An Option is both a flag of `sbx run` and a key of a profile.
type Option struct {
	Name  string
	Arity Arity
	Path  bool   // its values are paths
	Usage string // a `WORD` in it stands for the value
	set   func(value string) error
}

func (o Option) apply(value string) error { return setting{o.Name, o.Arity, o.set}.apply(value) }

// Options returns every option, in the order of the help text.
func Options() []Option { return new(Profile).options(allowlists.Origin{}) }

// options returns the Options, bound to p's fields. Their values were written at
// origin, which is zero for the command line.
func (p *Profile) options(origin allowlists.Origin) []Option {
	return []Option{
		{"allow", Many, false, "also allow `RULE` (or @PRESET) in this run", p.allow(origin)},
		{"deny", Many, false, "also deny `RULE` in this run", p.deny(origin)},
		{"list", Many, false, "use the allowlist or preset `NAME` in place of \"default\"", appendUnique(&p.Lists, parseText)},
		{"mode", One, false, "`MODE` is enforce (the default), learn, ask or off", p.setMode},
		{"ask-timeout", One, false, "with --mode ask, deny after `DURATION` without an answer (default: 30s)", choose(&p.chosen.askTimeout, assign(&p.AskTimeout, units.ParseDuration))},
		{"dir", One, true, "use `DIR` as the project, in place of the working directory", assign(&p.Dir, parseText)},
		{"on", One, false, "run in `PLACE`: podman:IMAGE, docker:IMAGE, gvisor, ssh:HOST, k8s:IMAGE, e2b:TEMPLATE or a [place.NAME]", assign(&p.On, parseText)},
		{"read", Many, true, "show `PATH` read-only", appendUnique(&p.Read, parseText)},
		{"write", Many, true, "make `PATH` writable, also if it is protected", appendUnique(&p.Write, parseText)},
		{"hide", Many, true, "show `PATH`, or what a glob such as **/.env matches, as empty", appendUnique(&p.Hide, parseText)},
		{"stage", Choice, false, "work on a copy (or, with --stage=overlay, an overlay) and turn the changes into a plan", assign(&p.Stage, parseStaging)},
		{"inbox", Switch, false, "show the project read-only, and take plans from the folder $SBX_INBOX", assign(&p.Inbox, parseSwitch)},
		{"setup", One, false, "prepare each checkout with the shell `COMMAND`, which finds the project's caches warm", assign(&p.Setup, parseText)},
		{"snapshot", Switch, false, "save the project first, so that the run can be undone (default: true)", negate(&p.NoSnapshot)},
		{"snapshot-limit", One, false, "save at most `SIZE`, and make the largest folders read-only beyond that (default: 10G)", assign(&p.SnapshotLimit, units.ParseBytes)},
		{"env", Many, false, "pass the variable `NAME`, or set NAME=VALUE", p.addEnv},
		{"env-file", Many, true, "set the NAME=VALUE lines of `FILE`", appendUnique(&p.EnvFiles, parseText)},
		{"secret", Many, false, "keep the variable of `NAME=HOST` outside, and send it only to HOST", p.addSecret},
		{"expose-credentials", Switch, false, "give an agent its real key or token, not a placeholder", assign(&p.ExposeCredentials, parseSwitch)},
		{"foreign-credentials", Switch, false, "let requests to a secret's host carry other credentials", assign(&p.ForeignCredentials, parseSwitch)},
		{"name", One, false, "label the run with `TEXT` in the log", assign(&p.Name, parseText)},
		{"timeout", One, false, "stop the command after `DURATION` and exit 124", assign(&p.Timeout, units.ParseDuration)},
		{"agent", One, false, "give a script or a shell what the agent `NAME` would get: claude, codex or gemini", assign(&p.Agent, parseText)},
		{"retry", One, false, "after a usage limit or an overload, wait up to `DURATION` in all, and continue", assign(&p.Retry, parseRetry)},
		{"prompt-file", One, true, "give the command the text of `FILE` as its stdin", assign(&p.PromptFile, parseText)},
		{"keep-output", Switch, false, "keep what the command prints, for sbx output (default: true)", negate(&p.NoOutput)},
		{"fail-on-deny", Switch, false, "exit 3 if the command succeeds but a request was denied", choose(&p.chosen.failOnDeny, assign(&p.FailOnDeny, parseSwitch))},
		{"publish", Many, false, "show the server on `[HOSTPORT:]PORT` on the host's loopback", appendUnique(&p.Publish, parsePublication)},
		{"host-port", Many, false, "let the command reach `PORT` on the host's loopback", appendUnique(&p.HostPorts, parsePort)},
		{"proxy", One, true, "use the sbx proxy that listens on `SOCKET`", assign(&p.Proxy, parseText)},
		{"device", Many, true, "pass the device at `PATH`, such as a GPU", appendUnique(&p.Devices, parseText)},
		{"nested", Switch, false, "let the command run bubblewrap, at some cost in protection", assign(&p.Nested, parseSwitch)},
		{"memory", One, false, "kill the command if it uses more memory than `SIZE`", assign(&p.Memory, parseMemory)},
		{"pids", One, false, "allow at most `N` processes and threads", assign(&p.Processes, parseProcesses)},
		{"cpus", One, false, "allow at most `N` processors", assign(&p.CPUs, parseProcessors)},
	}
}

// ParseAllowed reads one value of an `allow` key: a rule, or @PRESET for all of its rules.
func ParseAllowed(value string, origin allowlists.Origin) (rules []allowlists.Rule, notices []string, err error) {
	if !strings.HasPrefix(value, "@") {
		rule, notices, err := allowlists.ParseRule(value, false, origin)
		return []allowlists.Rule{rule}, notices, err
	}
	preset, err := allowlists.Load(allowlists.Source{Lists: []string{value}})
	if err != nil {
		return nil, nil, err
	}
	return preset.Rules(), nil, nil
}

func (p *Profile) allow(origin allowlists.Origin) func(string) error {
	origin.List = cmp.Or(origin.List, "--allow")
	return func(value string) error {
		rules, notices, err := ParseAllowed(value, origin)
		p.Rules, p.Notices = append(p.Rules, rules...), append(p.Notices, notices...)
		return err
	}
}

func (p *Profile) deny(origin allowlists.Origin) func(string) error {
	origin.List = cmp.Or(origin.List, "--deny")
	return func(value string) error {
		rule, notices, err := allowlists.ParseRule(value, true, origin)
		p.Rules, p.Notices = append(p.Rules, rule), append(p.Notices, notices...)
		return err
	}
}

func (p *Profile) setMode(value string) error {
	if !slices.Contains([]Mode{Enforce, Learn, Ask, Off}, Mode(value)) {
		return hint.With(fmt.Errorf("there is no mode %q", value), "the modes are enforce, learn, ask and off")
	}
	p.Mode, p.chosen.mode = Mode(value), true
	return nil
}

// choose notes that an option was given, whatever its value.
func choose(chosen *bool, set func(string) error) func(string) error {
	return func(value string) error {
		*chosen = true
		return set(value)
	}
}

// negate sets a field that turns off what is on by default.
func negate(off *bool) func(string) error {
	return func(value string) error {
		on, err := parseSwitch(value)
		*off = !on
		return err
	}
}

func (p *Profile) addEnv(value string) error {
	if name, _, _ := strings.Cut(value, "="); !isVariableName(name) {
		return hint.With(fmt.Errorf("%q is not the name of a variable", name), "write NAME or NAME=VALUE")
	}
	p.Env = append(p.Env, value)
	return nil
}
