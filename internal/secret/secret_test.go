package secret

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/config"
	"sbx/internal/hint"
)

// load returns the secrets of a profile with these uses and tables.
func load(t *testing.T, uses, tables string) ([]Secret, error) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range map[string]string{
		"config.toml": "[profile.default]\nsecrets = [" + uses + "]\n" + tables,
		"token":       "\uFEFFs3cret-file\r\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	settings, err := config.Load(filepath.Join(dir, "config.toml"))
	if err != nil {
		return nil, err
	}
	profile, _ := settings.Profile("")
	env := map[string]string{"A": "s3cret-a", "GITHUB_TOKEN": "ghp_s3cret", "TWO": "s3cret\nmore", "SHORT": "s3c"}
	helper := Helper{Tainted: func(path string) bool { return path == "/project/key" }}
	return Source{settings, dir, func(name string) string { return env[name] }, os.ReadFile, helper, nil}.Load(t.Context(), profile.Secrets)
}

func TestSources(t *testing.T) {
	for _, c := range []struct{ uses, tables, want string }{
		{`"A=a.test,b.test:8443", "A=https://c.test/"`, "", "s3cret-a [a.test b.test:8443 c.test]"},
		{`"GITHUB_TOKEN"`, "", "ghp_s3cret [github.com api.github.com uploads.github.com]"},
		{`"B"`, "[secret.B]\nhosts = ['a.test']\nenv = 'A'", "s3cret-a [a.test]"},
		{`"B=b.test"`, "[secret.B]\nhosts = ['a.test']\nfile = 'token'", "s3cret-file [b.test]"},
		{`"B"`, "[secret.B]\nhost = 'a.test'\ncommand = 'echo s3cret$PWD'", "s3cret/ [a.test]"},
	} {
		secrets, err := load(t, c.uses, c.tables)
		if err != nil || len(secrets) != 1 || fmt.Sprint(secrets[0].Value, " ", secrets[0].Hosts) != c.want {
			t.Errorf("%s: got %v, %v; want %s", c.uses, secrets, err, c.want)
		}
	}
}

func TestErrorsNameTheSecretAndNotItsValue(t *testing.T) {
	for _, c := range []struct{ uses, tables, want string }{
		{`"B=a.test"`, "", "the secret B: the variable B is empty or not set"},
		{`"TWO=a.test"`, "", "the secret TWO: its value has a line break"},
		{`"SHORT=a.test"`, "", "the secret SHORT: its value is not 6 to"},
		{`"A"`, "", "the secret A has no host"},
		{`"A=s3cret_value"`, "", "A: what should be the secret's host is none"},
		{`"A=*.com"`, "", "too broad"},
		{`"B=a.test"`, "[secret.B]\nfile = 'gone'", "the secret B: open"},
		{`"B=a.test"`, "[secret.B]\ncommand = '/project/key'", "which a sandbox could write"},
		{`"B=a.test"`, "[secret.B]\ncommand = 'true'", "the secret B: its value is empty"},
		{`"B=a.test"`, "[secret.B]\ncommand = 'echo s3cret; exit 1'", "the secret B: its command failed"},
		{`"B=a.test"`, "[secret.B]\ncommand = 'yes s3cret'", "the secret B: its command failed"},
		{`"B=a.test"`, "[secret.B]\nenv = 'A'\nfile = 'token'", "config.toml:3: the secret B has more than one source"},
		{`"B=a.test"`, "[secret.B]\nvalue = 's3cret'", `config.toml:4: unknown key "value"`},
	} {
		_, err := load(t, c.uses, c.tables)
		if text := fmt.Sprint(err, hint.Of(err)); !strings.Contains(text, c.want) || strings.Contains(text, "s3c") || hint.Of(err) == "" {
			t.Errorf("%s %s: got %s; want %s", c.uses, c.tables, text, c.want)
		}
	}
}

func TestPlaceholderKeepsOnlyTheKind(t *testing.T) {
	a, b := Placeholder("sk-ant-oat01-s3cret"), Placeholder("sk-ant-oat01-s3cret-and-longer")
	if a == b || len(a) != len(b) || !strings.HasPrefix(a, "sk-ant-oat01-") || strings.Contains(a, "s3cret") {
		t.Errorf("got %s and %s", a, b)
	}
}
