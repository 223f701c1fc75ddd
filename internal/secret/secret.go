// Package secret fetches the values that stay outside a sandbox, and makes the
// placeholders that go in. No error from here quotes a value.
//
// [Source.Load] reads each value from a variable, a file or a command, which a
// [Helper] runs.
package secret

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/text/textfile"
)

const (
	// A shorter value would be found, and replaced, in responses by chance.
	minLength = 6
	maxLength = 16 << 10

	placeholderMark = "sbxplaceholder"

	commandTimeout = 2 * time.Minute // a password manager may be waiting for a person
)

// A Secret is a value that only some hosts may see.
type Secret struct {
	Name, Value, Placeholder string
	Hosts                    []allowlists.Pattern
	Foreign                  bool // requests to those may carry other credentials
}

// A Source is where values come from.
type Source struct {
	Settings *config.Config
	Home     string
	Getenv   func(string) string
	ReadFile func(path string) ([]byte, error)
	Helper   Helper

	// Untrusted are the variables that are from a file which a sandbox could write.
	Untrusted map[string]string
}

// Load returns the secrets that uses name, or fails if one cannot be read.
func (src Source) Load(ctx context.Context, uses []config.SecretUse) ([]Secret, error) {
	var secrets []Secret
	for _, use := range uses {
		hosts := []allowlists.Pattern{use.Host}
		if use.Host == (allowlists.Pattern{}) {
			if hosts = src.defaultHosts(use.Name); hosts == nil {
				return nil, hint.With(fmt.Errorf("the secret %s has no host", use.Name),
					fmt.Sprintf("write --secret %s=HOST, or hosts = [\"HOST\"] below [secret.%[1]s] in config.toml", use.Name))
			}
			if src.untrustedHost(use.Name) {
				return nil, hint.With(fmt.Errorf("GH_HOST chooses where %s goes, and is from an --env-file that a sandbox could write", use.Name),
					fmt.Sprintf("check its value; then set it with --env, or write --secret %s=HOST", use.Name))
			}
		}
		if i := slices.IndexFunc(secrets, func(s Secret) bool { return s.Name == use.Name }); i >= 0 {
			secrets[i].Hosts = slices.Concat(secrets[i].Hosts, hosts)
			continue
		}
		value, err := src.fetch(ctx, use.Name)
		if err == nil {
			err = check(value)
		}
		if err != nil {
			return nil, fmt.Errorf("the secret %s: %w", use.Name, err)
		}
		secrets = append(secrets, Secret{use.Name, value, Placeholder(value), hosts, src.Settings.Secrets[use.Name].Foreign})
	}
	return secrets, nil
}

func (src Source) defaultHosts(name string) []allowlists.Pattern {
	hosts := src.Settings.Secrets[name].Hosts
	if hosts == nil {
		for _, host := range gitHubHosts(name, src.Getenv) {
			if pattern, err := allowlists.ParsePattern(host); err == nil && !strings.Contains(host, "*") {
				hosts = append(hosts, pattern)
			}
		}
	}
	return hosts
}

// untrustedHost reports whether a sandbox may have chosen the default host of a
// GitHub token that it could not read as well.
func (src Source) untrustedHost(name string) bool {
	table := src.Settings.Secrets[name]
	readable := table.File == "" && table.Command == nil && src.Untrusted[cmp.Or(table.Env, name)] != ""
	return src.Untrusted["GH_HOST"] != "" && table.Hosts == nil && gitHubHostOf(name, src.Getenv) != githubCom && !readable
}

func (src Source) fetch(ctx context.Context, name string) (string, error) {
	switch table := src.Settings.Secrets[name]; {
	case table.File != "":
		raw, err := src.ReadFile(src.Settings.SecretFile(table, src.Home))
		if err != nil {
			return "", hint.With(err, "check [secret."+name+"] in config.toml")
		}
		text, err := textfile.Decode(raw)
		return strings.TrimSpace(text), err
	case table.Command != nil:
		value, err := src.Helper.Run(ctx, table.Command, nil)
		if err != nil && hint.Of(err) == "" {
			err = hint.With(err, "check [secret."+name+"] in config.toml; its command must work without the folders that sandboxes write")
		}
		return value, err
	default:
		if table.Env != "" {
			name = table.Env
		}
		if value := strings.Trim(src.Getenv(name), " \t"); value != "" {
			return value, nil
		}
		return "", hint.With(fmt.Errorf("the variable %s is empty or not set", name), "export it, or put it in a file for --env-file")
	}
}

func check(value string) error {
	if err := checkLine(value); err != nil || minLength <= len(value) && len(value) <= maxLength {
		return err
	}
	return hint.With(fmt.Errorf("its value is not %d to %d bytes long", minLength, maxLength), "pass a value that is no secret with --env")
}

func checkLine(value string) error {
	switch {
	case value == "":
		return hint.With(errors.New("its value is empty"), "check its file or command")
	case strings.ContainsAny(value, "\r\n"):
		return hint.With(errors.New("its value has a line break"), "a header holds one line; from a command that prints more, take it with `| head -n 1`")
	case strings.ContainsFunc(value, unicode.IsControl):
		return hint.With(errors.New("its value has a control character"), "copy it again, as plain text")
	}
	return nil
}

// tokenPrefixes are the published prefixes of tokens, by which clients tell one kind from
// another. The longer comes first.
var tokenPrefixes = []string{
	"sk-ant-api03-", "sk-ant-oat01-", "sk-ant-", "sk-proj-", "sk-",
	"github_pat_", "ghp_", "gho_", "ghu_", "ghs_", "glpat-", "hf_", "npm_", "pypi-", "xoxb-",
}

// Placeholder returns a random substitute for value. It keeps a known prefix, and
// nothing else of it, not even the length.
func Placeholder(value string) string {
	prefix := ""
	if i := slices.IndexFunc(tokenPrefixes, func(prefix string) bool { return strings.HasPrefix(value, prefix) }); i >= 0 {
		prefix = tokenPrefixes[i]
	}
	return prefix + placeholderMark + rand.Text()
}
