package parentproxy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/hint"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// find writes table as [parent] in dir's config.toml. env holds NAME=VALUE pairs.
func find(dir, table, env string) (Parents, error) {
	file := filepath.Join(dir, "config.toml")
	must(0, os.WriteFile(file, []byte("[parent]\n"+table), 0o600))
	variables := map[string]string{}
	for pair := range strings.FieldsSeq(env) {
		name, value, _ := strings.Cut(pair, "=")
		variables[name] = value
	}
	return Find(must(config.Load(file)).Parent, func(name string) string { return variables[name] })
}

func TestChoiceOfParent(t *testing.T) {
	dir := t.TempDir()
	must(0, os.WriteFile(filepath.Join(dir, "secret"), []byte("from/file\r\n"), 0o600))
	const both = "HTTPS_PROXY=s.test:1 HTTP_PROXY=p.test:2"
	for _, c := range []struct{ table, env, target, want string }{
		{"", "", "a.test:443", ""},
		{"", both, "a.test:443", "http://s.test:1"},
		{"", both, "a.test:22", "http://s.test:1"},
		{"", both, "a.test:80", "http://p.test:2"},
		{"", "https_proxy=https://s.test/", "a.test:80", "https://s.test:443"},
		{"", "http_proxy=ada:x@p.test:2", "a.test:443", "http://ada:x@p.test:2"},
		{"", both + " https_proxy=l.test:3", "a.test:443", "http://l.test:3"},
		{"", both + " NO_PROXY=b.test,.A.test", "x.a.test:443", ""},
		{"", both + " no_proxy=a.test:22", "a.test:443", "http://s.test:1"},
		{"", both + " no_proxy=203.0.113.0/24", "203.0.113.7:80", ""},
		{"", both, "127.0.0.1:443", ""},
		{"environment = false", "HTTPS_PROXY=junk", "a.test:443", ""},
		{`no-proxy = ["b.test", "a.test"]`, both + " NO_PROXY=c.test", "a.test:443", ""},
		{`url = "c.test:4"`, "HTTPS_PROXY=junk NO_PROXY=*", "a.test:80", "http://c.test:4"},
		{"url = \"ada@c.test:4\"\npassword-env = \"PW\"", "PW=a@b", "a.test:443", "http://ada:a%40b@c.test:4"},
		{"user = 'CORP\\ada'\npassword-file = \"secret\"", both, "a.test:80", "http://CORP%5Cada:from%2Ffile@p.test:2"},
		{"user = \"ada\"\npassword-file = \"~/secret\"", both + " HOME=" + dir, "a.test:443", "http://ada:from%2Ffile@s.test:1"},
		{`password-env = "UNSET"`, "", "a.test:443", ""},
	} {
		route := must(find(dir, c.table, c.env)).Router()
		got := ""
		if route != nil {
			if u := route(must(allowlists.ParseTarget(c.target, 0))); u != nil {
				got = u.String()
			}
		}
		if got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestUnusableParent(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct{ table, env, want string }{
		{"", "HTTPS_PROXY=socks5h://ada:sesame@p.test:1080", "HTTPS_PROXY: sbx cannot use a SOCKS"},
		{"", "https_proxy=s.test:1 http_proxy=junk", "http_proxy: the value is not"},
		{"", "HTTPS_PROXY=ftp://ada:sesame@p.test", "is not the address"},
		{"", "HTTPS_PROXY=http://ada:sesame", "is not the address"},
		{"", "HTTPS_PROXY=http://ada:12/sesame@p.test:1", "is not the address"},
		{"", "HTTPS_PROXY=http://ada:12#sesame@p.test:1", "is not the address"},
		{"", "HTTPS_PROXY=ada:sesame%zz@p.test:1", "is not the address"},
		{"", "HTTPS_PROXY=http://p.test:99999", "is not the address"},
		{"", "HTTPS_PROXY=http://p.test/proxy.pac", "is not the address"},
		{"", "HTTPS_PROXY=http://", "is not the address"},
		{`password = "sesame"`, "HTTPS_PROXY=p.test:1", "no user name"},
		{`password-env = "sesame"`, "HTTPS_PROXY=ada@p.test:1", "empty or not set"},
		{`password-file = "missing"`, "HTTPS_PROXY=ada@p.test:1", "cannot read the password"},
		{`password-file = "config.toml"`, "HTTPS_PROXY=ada@p.test:1", "exactly one line"},
	} {
		_, err := find(dir, c.table, c.env)
		if err == nil || !strings.Contains(err.Error(), c.want) || hint.Of(err) == "" {
			t.Errorf("got %v (hint %q), want %q and a hint", err, hint.Of(err), c.want)
		}
		if err != nil && strings.Contains(err.Error()+hint.Of(err), "sesame") {
			t.Errorf("the error quotes the password: %v", err)
		}
	}
}
