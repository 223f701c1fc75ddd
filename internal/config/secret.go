package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sbx/allowlists"
	"sbx/internal/hint"
	"sbx/internal/tomlfile"
)

// A Secret is a table [secret.NAME]. At most one source is set; with none, the
// value is in the variable NAME.
type Secret struct {
	Hosts   []allowlists.Pattern
	Env     string
	File    string   // relative to sbx's config directory
	Command []string // as in Notify
	Foreign bool     // requests to its hosts may carry other credentials
}

// A SecretUse asks for a secret in a run.
type SecretUse struct {
	Name string
	Host allowlists.Pattern // zero for the hosts that its table names
}

func (c *Config) readSecrets(doc *document, section tomlfile.Item) error {
	tables, err := doc.table(section, "[secret.NAME]")
	if err != nil {
		return err
	}
	c.Secrets = map[string]Secret{}
	for _, table := range tables {
		var s Secret
		name := table.Key
		table.Key = "secret." + name // for the header in hints
		if err := doc.readSettings(table, s.settings()); err != nil {
			return err
		}
		if err := s.check(name); err != nil {
			return doc.errorAt(table, err)
		}
		c.Secrets[name] = s
	}
	return nil
}

func (s *Secret) settings() []setting {
	return []setting{
		{"host", Many, appendUnique(&s.Hosts, parseSecretHost)},
		{"env", One, assign(&s.Env, parseVariableName)},
		{"file", One, assign(&s.File, parseText)},
		{"command", Many, appendText(&s.Command)},
		{"foreign-credentials", Switch, assign(&s.Foreign, parseSwitch)},
	}
}

func (s Secret) check(name string) error {
	sources := slices.DeleteFunc([]bool{s.Env != "", s.File != "", s.Command != nil}, func(set bool) bool { return !set })
	switch {
	case !isShellName(name):
		return hint.With(fmt.Errorf("%q is not the name of a variable", name), "name the table as the variable that the command reads")
	case len(sources) > 1:
		return hint.With(fmt.Errorf("the secret %s has more than one source", name), "keep one of env, file and command")
	}
	return nil
}

// SecretFile returns the absolute path of a secret's file, or "".
func (c *Config) SecretFile(s Secret, home string) string {
	if s.File == "" {
		return ""
	}
	return fullPath(s.File, filepath.Dir(c.file), home)
}

// parseSecretHost keeps text out of its error, since it may be the secret itself.
func parseSecretHost(text string) (allowlists.Pattern, error) {
	rule, _, err := allowlists.ParseRule(text, false, allowlists.Origin{})
	if err != nil || !strings.ContainsAny(rule.Pattern.String(), ".:") {
		return allowlists.Pattern{}, hint.With(errors.New("what should be the secret's host is none, or is too broad"),
			"write one such as api.example.com; the value comes from the variable of the secret's name")
	}
	return rule.Pattern, nil
}

func (p *Profile) addSecret(value string) error {
	name, hosts, found := strings.Cut(value, "=")
	if !isShellName(name) {
		return hint.With(errors.New("it does not start with the name of a variable"), "write NAME=HOST, as in GITHUB_TOKEN=api.github.com")
	}
	if !found {
		p.Secrets = append(p.Secrets, SecretUse{Name: name})
		return nil
	}
	for host := range strings.SplitSeq(hosts, ",") {
		pattern, err := parseSecretHost(host)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		p.Secrets = append(p.Secrets, SecretUse{name, pattern})
	}
	return nil
}

func isShellName(name string) bool {
	return isVariableName(name) && !strings.ContainsAny(name, ".-") && (name[0] < '0' || name[0] > '9')
}
