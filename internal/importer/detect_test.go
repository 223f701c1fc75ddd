package importer

import (
	"strings"
	"testing"

	"sbx/internal/hint"
)

func TestAnUnknownFileIsRefusedWithoutNotes(t *testing.T) {
	for _, c := range []struct{ name, text string }{
		{"-", "files:\n  - setup.py\n  - a.test"},
		{"-", "- setup.py\n- README.md"},
		{"-", "---\nnetwork:\n  allowed: [a.test]"},
		{"hosts.yml", "- a.test"},
		{"-", "services:\n  web:\n    image: a.test/web"},
		{"-", "[package]\nname = \"x\"\n[features]\n"},
		{"-", "#!/bin/sh\na.test"},
		{"-", "set -e\ncurl --tlsv1.2 https://a.test/x\n"},
		{"Dockerfile", "FROM a.test/base\nRUN make\n"},
		{"requirements.txt", "flask==3.0\nzope.interface\n"},
		{".gitignore", ".env\n*.log\nmain.go\nbuild/\n"},
		{".env", "TOKEN=secret\nHOST=a.test"},
		{"README.md", "# Tool\nIt does a thing.\nSet \"allowedDomains\" first.\n\nhttps://a.test\n"},
		{"package.json", `{"name": "x", "blocked": ["y"]}`},
		{"tsconfig.json", `{"extends": "./base.json"}`},
		{"-", "<hosts>\na.test\n</hosts>"},
	} {
		im, err := Read(strings.NewReader(c.text), Options{Name: c.name})
		if err == nil || !strings.Contains(err.Error(), "no format that sbx knows") || strings.Contains(err.Error(), "secret") ||
			!strings.Contains(hint.Of(err), "--format") || len(im.Notes) > 0 {
			t.Errorf("%q: got %v, with the notes %q", c.text, err, im.Notes)
		}
	}
}

func TestDetection(t *testing.T) {
	for _, c := range []struct{ text, want, noted string }{
		{"docs.rs\nexample.com\n", "docs.rs example.com", "may name a file"},
		{"wiki.acme:8443\nbuild.\n", "build wiki.acme:8443", ""},
		{"a.test\ncurl --tlsv1.2 b.test\n", "a.test", `skipped "curl`},
		{"# for WebFetch(domain:…)\na.test\n", "a.test", ""},
		{"0.0.0.0 a.test\n0.0.0.0 b.test\n", "", "seems to deny"},
		{"||a.test^\n", "", "seems to deny"},
		{"{\n\"services\": {},\n\"network\": {\"allowedDomains\": [\"a.test\"]}}", "a.test", ""},
		{"{\n\"global_allow_list\": [\"a.test\"]}", "a.test", ""},
		{`"allowedDomains": ["a.test"]`, "", "not JSON"},
	} {
		expect(t, c.text, Options{}, c.want, c.noted)
	}
	expect(t, "docs.rs", Options{Format: Plain}, "docs.rs")
}
