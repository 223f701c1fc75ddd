package config

import (
	"fmt"
	"slices"
	"strings"
	"time"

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
	set   setter
}

type setter func(p *Profile, value string, origin allowlists.Origin) error

// Set applies one value of the option, which was written at origin.
func (o Option) Set(p *Profile, value string, origin allowlists.Origin) error {
	if strings.TrimSpace(value) == "" {
		return errEmptyValue
	}
	return o.set(p, value, origin)
}

// Options returns every option, in the order of the help text.
func Options() []Option {
	return []Option{
		{"allow", Many, false, "also allow `RULE` (or @PRESET) in this run", setRule(false)},
		{"deny", Many, false, "also deny `RULE` in this run", setRule(true)},
		{"list", Many, false, "use the allowlist or preset `NAME` in place of \"default\"", add(parseText, func(p *Profile) *[]string { return &p.Lists })},
		{"mode", One, false, "`MODE` is enforce (the default), learn, ask or off", setMode},
		{"ask-timeout", One, false, "with --mode ask, deny after `DURATION` without an answer (default: 30s)", replace(units.ParseDuration, func(p *Profile) *time.Duration { return &p.AskTimeout })},
		{"dir", One, true, "use `DIR` as the project, in place of the working directory", replace(parseText, func(p *Profile) *string { return &p.Dir })},
		{"read", Many, true, "show `PATH` read-only", add(parseText, func(p *Profile) *[]string { return &p.Read })},
		{"write", Many, true, "make `PATH` writable, also if it is protected", add(parseText, func(p *Profile) *[]string { return &p.Write })},
		{"hide", Many, true, "show `PATH` as empty", add(parseText, func(p *Profile) *[]string { return &p.Hide })},
		{"stage", Choice, false, "work on a copy (or, with --stage=overlay, an overlay) and turn the changes into a plan", replace(parseStaging, func(p *Profile) *Staging { return &p.Stage })},
		{"inbox", Switch, false, "show the project read-only, and take plans from the folder $SBX_INBOX", replace(parseSwitch, func(p *Profile) *bool { return &p.Inbox })},
		{"env", Many, false, "pass the variable `NAME`, or set NAME=VALUE", setEnv},
		{"env-file", Many, true, "set the NAME=VALUE lines of `FILE`", add(parseText, func(p *Profile) *[]string { return &p.EnvFiles })},
		{"secret", Many, false, "keep the variable of `NAME=HOST` outside, and send it only to HOST", setSecret},
		{"expose-credentials", Switch, false, "give an agent its real key or token, not a placeholder", replace(parseSwitch, func(p *Profile) *bool { return &p.ExposeCredentials })},
		{"foreign-credentials", Switch, false, "let requests to a secret's host carry other credentials", replace(parseSwitch, func(p *Profile) *bool { return &p.ForeignCredentials })},
		{"name", One, false, "label the run with `TEXT` in the log", replace(parseText, func(p *Profile) *string { return &p.Name })},
		{"timeout", One, false, "stop the command after `DURATION` and exit 124", replace(units.ParseDuration, func(p *Profile) *time.Duration { return &p.Timeout })},
		{"fail-on-deny", Switch, false, "exit 3 if the command succeeds but a request was denied", replace(parseSwitch, func(p *Profile) *bool { return &p.FailOnDeny })},
		{"publish", Many, false, "show the server on `[HOSTPORT:]PORT` on the host's loopback", add(parsePublication, func(p *Profile) *[]Publication { return &p.Publish })},
		{"host-port", Many, false, "let the command reach `PORT` on the host's loopback", add(parsePort, func(p *Profile) *[]uint16 { return &p.HostPorts })},
		{"proxy", One, true, "use the sbx proxy that listens on `SOCKET`", replace(parseText, func(p *Profile) *string { return &p.Proxy })},
		{"device", Many, true, "pass the device at `PATH`, such as a GPU", add(parseText, func(p *Profile) *[]string { return &p.Devices })},
		{"nested", Switch, false, "let the command run bubblewrap, at some cost in protection", replace(parseSwitch, func(p *Profile) *bool { return &p.Nested })},
		{"memory", One, false, "kill the command if it uses more memory than `SIZE`", replace(parseMemory, func(p *Profile) *int64 { return &p.Memory })},
		{"pids", One, false, "allow at most `N` processes and threads", replace(parseProcesses, func(p *Profile) *int { return &p.Processes })},
		{"cpus", One, false, "allow at most `N` processors", replace(parseProcessors, func(p *Profile) *float64 { return &p.CPUs })},
	}
}

// replace returns the setter of an option whose last value wins.
func replace[T comparable](parse func(string) (T, error), field func(*Profile) *T) setter {
	return func(p *Profile, value string, _ allowlists.Origin) (err error) {
		*field(p), err = parse(value)
		return err
	}
}

// add returns the setter of an option whose values add up. It skips a duplicate,
// since a flag may repeat a value of the profile.
func add[T comparable](parse func(string) (T, error), field func(*Profile) *[]T) setter {
	return func(p *Profile, text string, _ allowlists.Origin) error {
		value, err := parse(text)
		if err == nil && !slices.Contains(*field(p), value) {
			*field(p) = append(*field(p), value)
		}
		return err
	}
}

func setRule(deny bool) setter {
	return func(p *Profile, value string, origin allowlists.Origin) error {
		if strings.HasPrefix(value, "@") && !deny {
			preset, err := allowlists.Load(allowlists.Source{Lists: []string{value}})
			if err == nil {
				p.Rules = append(p.Rules, preset.Rules()...)
			}
			return err
		}
		rule, notices, err := allowlists.ParseRule(value, deny, origin)
		p.Rules, p.Notices = append(p.Rules, rule), append(p.Notices, notices...)
		return err
	}
}

func setMode(p *Profile, value string, _ allowlists.Origin) error {
	if !slices.Contains([]Mode{Enforce, Learn, Ask, Off}, Mode(value)) {
		return hint.With(fmt.Errorf("there is no mode %q", value), "the modes are enforce, learn, ask and off")
	}
	p.Mode, p.modeChosen = Mode(value), true
	return nil
}

func setEnv(p *Profile, value string, _ allowlists.Origin) error {
	if name, _, _ := strings.Cut(value, "="); !isVariableName(name) {
		return hint.With(fmt.Errorf("%q is not the name of a variable", name), "write NAME or NAME=VALUE")
	}
	p.Env = append(p.Env, value)
	return nil
}
