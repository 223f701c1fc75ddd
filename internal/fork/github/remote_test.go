package github

import "testing"

func TestRemotes(t *testing.T) {
	const public = "https://api.github.com/repos/me/hello"
	for _, c := range []struct{ remote, named, api string }{ // no api: it gets no token
		{"https://github.com/me/hello", "", public},
		{"https://ada:secret@GitHub.com:443/me/hello.git/", "", public},
		{"http://www.github.com/me/hello", "", public},
		{"git@github.com:me/hello.git", "", public},
		{"github.com:/me/hello", "", public},
		{"ssh://git@ssh.github.com:443/me/hello.git", "", public},
		{"git@github.test:me/hello.git", "https://GitHub.test/", "https://github.test/api/v3/repos/me/hello"},
		{"ssh://git@github.test:2222/me/hello", "github.test:8443", "https://github.test:8443/api/v3/repos/me/hello"},
		{"acme@acme.ghe.com:me/hello.git", "acme.ghe.com", "https://api.acme.ghe.com/repos/me/hello"},

		{"https://github.test/me/hello", "", ""},
		{"https://github.com/me/hello", "github.test", ""},
		{"https://github.test:8443/me/hello", "github.test", ""},
		{"https://other.ghe.com/me/hello", "acme.ghe.com", ""},
		{"https://github.com.a.test/me/hello", "", ""},
		{"https://github.com@a.test/me/hello", "", ""},
		{"https://github.com:8443/me/hello", "", ""},
		{"https://github.com/me/..", "", ""},
		{"https://github.com/me/a%3Fb", "", ""},
		{"https://github.com/me/hello/tree/main", "", ""},
		{"file://github.com/me/hello", "", ""},
		{"./github.com:me/hello", "", ""},
		{"", "", ""},
	} {
		var api string
		remote, parsed := ParseRemote(c.remote)
		if remote, trusted := remote.OnHost(c.named); parsed && trusted {
			api = remote.api()
		}
		if api != c.api {
			t.Errorf("%q with GH_HOST=%q has the API %q, want %q", c.remote, c.named, api, c.api)
		}
	}
}
