// Package policy holds a flow's rules about shell commands.
//
// The rules prevent mistakes. They read a command line and cannot know what a
// script or an interpreter goes on to do: mounts and the allowlist are the boundary.
//
// Start at [Rules.Check]. It parses a line, finds each command that the line would
// start (scan.go, wrapper.go), and matches it against the patterns (match.go).
package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Rules are patterns of commands, such as "pytest *". A star stands for any
// text, and a last word of one star for any arguments, or none.
//
// Both lists err towards refusal. A command is allowed only as the pattern spells
// it, and is denied under any path, with options anywhere and with more arguments.
type Rules struct {
	Allowed []string `json:"allowed_commands"` // empty allows all that is not denied
	Denied  []string `json:"denied_commands"`  // beats Allowed
}

// Validate reports patterns that are empty or have shell syntax.
func (r Rules) Validate() error {
	var errs []error
	for _, p := range slices.Concat(r.Allowed, r.Denied) {
		switch {
		case strings.TrimSpace(p) == "":
			errs = append(errs, errors.New(`a command pattern is empty: write one such as "pytest *"`))
		case strings.ContainsAny(p, "|&;<>()$`'\"\\") || strings.ContainsFunc(p, unicode.IsControl):
			errs = append(errs, fmt.Errorf(`the pattern %q has shell syntax: give one command in plain words and stars, such as "git push *"`, p))
		}
	}
	return errors.Join(errs...)
}

// Check returns why the shell line may not run, or nil. Every command in it must
// pass, as must both a wrapper such as timeout and the command that it starts.
func (r Rules) Check(line string) error {
	if len(line) > maxLine {
		return fmt.Errorf("the command is longer than %d bytes", maxLine)
	}
	if strings.TrimSpace(line) == "" {
		return errors.New("the command is empty")
	}
	s := scanner{visit: r.checkCommand}
	return s.script(line)
}

func (r Rules) checkCommand(c command) error {
	for _, p := range r.Denied {
		if !denies(p, c) {
			continue
		}
		if !c.known() {
			return fmt.Errorf("%.200q is denied by the rule %q, which it could match once expanded", c, p)
		}
		return fmt.Errorf("%.200q is denied by the rule %q", c, p)
	}
	if len(r.Allowed) > 0 && !slices.ContainsFunc(r.Allowed, func(p string) bool { return allows(p, c) }) {
		return fmt.Errorf("%.200q is not among the allowed commands %q", c, r.Allowed)
	}
	return nil
}

// ToolRules returns the values for Claude Code's --allowedTools and
// --disallowedTools. If all commands are allowed, allowed is empty.
func (r Rules) ToolRules() (allowed, denied []string) {
	add := func(rules []string, pattern string) []string {
		for _, p := range []string{pattern, strings.TrimSuffix(pattern, " *")} {
			if rule := "Bash(" + p + ")"; !slices.Contains(rules, rule) {
				rules = append(rules, rule)
			}
		}
		return rules
	}
	for _, p := range r.Allowed {
		allowed = add(allowed, singleSpaced(p))
	}
	for _, p := range r.Denied {
		if p = singleSpaced(p); !strings.HasSuffix(p, "*") {
			p += " *"
		}
		denied = add(denied, p)
	}
	return allowed, denied
}

func singleSpaced(pattern string) string { return strings.Join(strings.Fields(pattern), " ") }
