package allowlists

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func (r Rule) only(methods, paths string) Rule {
	r.Requests = must(ParseRequests(strings.Fields(methods), strings.Fields(paths)))
	return r
}

// request takes "GET a.test/path".
func request(text string) (t Target, method string, path Path) {
	method, url, _ := strings.Cut(text, " ")
	raw, _ := PathOfURL(url)
	return must(ParseTargetOrURL(url)), method, must(ParsePath(raw))
}

// wantRequests checks requests, with "!" before each that must be refused.
func wantRequests(t *testing.T, s *Set, w Waiver, requests ...string) {
	t.Helper()
	for _, text := range requests {
		text, refused := strings.CutPrefix(text, "!")
		to, method, path := request(text)
		if d := s.Decide(Query{Target: to, Time: epoch, Waiver: w, Request: &Request{Method: method, Path: path}}); d.Allowed() == refused {
			t.Errorf("%s: %s (%s)", text, d.Verdict, d.Reason)
		}
	}
}

func TestRequestAllowsAddUp(t *testing.T) {
	s := setOf(`allow = [
		{ host = "a.test", methods = ["get"], paths = ["/repos/me/*", "/user", "/files/*.txt", "/p/*/issues", "/q/me%2Ftool/*", "/@s/*"] },
		{ host = "a.test", methods = ["POST"], paths = ["/up"] },
		{ host = "b.test", methods = ["GET"] }, "b.test",
	]`)
	wantRequests(t, s, NoWaiver,
		"GET a.test/repos/me/", "GET a.test/repos/me/x/y", "!GET a.test/repos/me", "!GET a.test/repos/meat", "!GET a.test/repos/me/../you/x",
		"GET a.test//%75ser?x=1", "!GET a.test/user/", "!GET a.test/User", "!HEAD a.test/user", "!get a.test/user",
		"POST a.test/up", "!GET a.test/up", "!POST a.test/user", "!GET a.test:8443/user",
		"GET a.test/files/a.txt", "!GET a.test/files/a/b.txt", "!GET a.test/files/key;.txt", "GET a.test/%40s/x",
		"GET a.test/repos/me/a%2Fb", "!GET a.test/repos/me%2Fa", "GET a.test/p/a/issues", "!GET a.test/p/a%2Fb/issues",
		"GET a.test/q/me%2ftool/x", "!GET a.test/q/me/tool/x", "PUT b.test/")
	if !allows(s, "a.test") || !s.Decide(Query{Target: target("a.test"), Time: epoch}).Inspect || s.Decide(Query{Target: target("b.test"), Time: epoch}).Inspect {
		t.Error("want a.test allowed and inspected, and b.test not inspected")
	}
}

func TestRequestDenyHoldsInEverySpelling(t *testing.T) {
	s := setOf(`allow = ["*.a.test"]
		deny = [{ host = "x.a.test", methods = ["GET"], paths = ["/admin/*", "/user/keys"] }]`)
	wantRequests(t, s, NoWaiver, "GET x.a.test/user", "POST x.a.test/admin/x", "GET y.a.test/admin/x", "GET x.a.test/administer",
		"!GET x.a.test/admin", "!HEAD x.a.test/admin/x", "!get x.a.test/ADMIN/x", "!GET x.a.test/user/keys/", "!GET x.a.test/user;a/keys;b",
		"!GET x.a.test/user%2Fkeys", "!GET x.a.test/;/user/keys", "!GET x.a.test/user;%2Fx/keys", "!GET x.a.test/u%C5%BFer/keys")
	if !allows(s, "x.a.test") || s.Decide(Query{Target: target("y.a.test"), Time: epoch}).Inspect {
		t.Error("want x.a.test allowed, and y.a.test not inspected")
	}
}

func TestNoWaiverLiftsARequestRule(t *testing.T) {
	s := NewSet([]Rule{allow("a.test").only("GET", ""), deny("b.test").only("POST", "")})
	for _, w := range []Waiver{Learning, Approval} {
		wantRequests(t, s, w, "GET a.test/", "!POST a.test/", "GET b.test/", "!POST b.test/", "POST c.test/")
	}
}

func TestNamesDoNotBypassAnAddressRequestRule(t *testing.T) {
	s := NewSet([]Rule{allow("a.test"), allow("10.0.0.1").only("GET", ""), allow("10.0.0.2"), deny("203.0.113.1").only("POST", "")})
	for addr, want := range map[string]bool{"10.0.0.1": false, "10.0.0.2": true, "203.0.113.1": false, "203.0.113.2": true} {
		if d := s.Decide(Query{Target: target("a.test"), Time: epoch, Address: &Address{IP: netip.MustParseAddr(addr)}}); d.Allowed() != want {
			t.Errorf("a.test at %s: %v", addr, d)
		}
	}
	if d := s.Decide(Query{Target: target("10.0.0.1"), Time: epoch, Address: &Address{IP: netip.MustParseAddr("10.0.0.1")}}); !d.Allowed() {
		t.Errorf("the address itself: %v", d)
	}
}

func TestNewRequestDenyDoesNotWaitForTheFileToSettle(t *testing.T) {
	old, added := deny("a.test").only("PUT", ""), deny("a.test").only("POST", "")
	s := NewSet([]Rule{allow("a.test"), old})
	if s.withDenies([]Rule{old}) != s {
		t.Error("a rule that was there made a new set")
	}
	wantRequests(t, s.withDenies([]Rule{old, added}), NoWaiver, "GET a.test/", "!PUT a.test/", "!POST a.test/")
}

func TestBadRequestRules(t *testing.T) {
	for fields, want := range map[string]string{
		`methods = []`: "methods is empty", `paths = []`: "paths is empty", `methods = "GET"`: "wrong kind", `paths = ["/a", 1]`: "wrong kind",
		`methods = ["GET,PUT"]`: "not an HTTP method", `methods = ["*"]`: "not an HTTP method", `method = ["GET"]`: `write "methods"`,
		`paths = [""]`: "is empty", `paths = ["a"]`: "slash", `paths = ["/a?b"]`: "query", `paths = ["/**"]`: "two stars", `paths = ["/..;"]`: "ambiguous",
	} {
		for _, end := range []string{",\n]", "]"} { // the comma decides which reader gets it
			_, err := ParseList("deny = [\n{ host = \"a.test\", "+fields+" }"+end, Origin{File: "x.toml"})
			wantError(t, err, "x.toml:2", want)
		}
	}
}

// slowCovers matches one reading of a path with a regular expression.
func slowCovers(r Rule, method, path string, read func(string) string) bool {
	if m := r.Requests.Methods(); m != nil && !slices.Contains(m, method) && (!r.Deny || method != "HEAD" || !slices.Contains(m, "GET")) {
		return false
	}
	path = read(path)
	return r.Requests.Paths() == nil || slices.ContainsFunc(r.Requests.Paths(), func(pattern string) bool {
		pattern, below := strings.CutSuffix(read(pattern), "/*")
		expr := strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, `[^/]*`)
		if below {
			expr += "/.*"
		}
		if !r.Deny {
			return regexp.MustCompile("^" + expr + "$").MatchString(path)
		}
		loose, bare := regexp.MustCompile("(?i)^"+expr+"$"), strings.TrimSuffix(path, "/")
		return loose.MatchString(bare) || loose.MatchString(bare+"/")
	})
}

func slowRequest(rules []Rule, t Target, method, path string) bool {
	replacing := func(expr, with string) func(string) string {
		re, doubled := regexp.MustCompile(expr), regexp.MustCompile("/+")
		return func(s string) string { return doubled.ReplaceAllString(re.ReplaceAllString(s, with), "/") }
	}
	slashes, parameters := replacing("%2F", "/"), replacing(";[^/]*", "")
	for _, read := range []func(string) string{
		strings.Clone, slashes, parameters,
		func(s string) string { return slashes(parameters(s)) }, func(s string) string { return parameters(slashes(s)) },
	} {
		allowed := false
		for _, r := range rules {
			onPort := r.Deny || r.Pattern.ports != unstated || isWebPort(t.port)
			if onPort && r.Pattern.Matches(t) && !r.Expired(epoch) && slowCovers(r, method, path, read) {
				if r.Deny {
					return false
				}
				allowed = true
			}
		}
		if !allowed {
			return false
		}
	}
	return true
}

func TestDecideRequestAgreesWithASlowMatcher(t *testing.T) {
	pathOf := func(segments ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(segments), 1, 3), func(s []string) string { return "/" + strings.Join(s, "/") })
	}
	methods := rapid.SampledFrom([]string{"GET", "HEAD", "POST"})
	patterns := pathOf("*", "a", "b", "", "a*", "*b", "a*a*", "a%2Fb", "a;b")
	paths := pathOf("a", "b", "", "A", "ab", "aab", "a%2Fb", "%2F", "a;b", ";", "a;%2Fb")
	rule := rapid.Custom(func(t *rapid.T) Rule {
		r := allow(rapid.SampledFrom([]string{"x.a.test", "*.a.test", "x.a.test:*", "x.a.test:8443", "b.test"}).Draw(t, "host"))
		r.Deny = rapid.IntRange(0, 3).Draw(t, "side") == 3
		r.Expires = rapid.SampledFrom([]time.Time{{}, epoch.Add(time.Hour), epoch}).Draw(t, "expires")
		r.Requests = must(ParseRequests(rapid.SliceOfN(methods, 0, 2).Draw(t, "methods"), rapid.SliceOfN(patterns, 0, 3).Draw(t, "paths")))
		return r
	})
	rapid.Check(t, func(t *rapid.T) {
		rules := rapid.SliceOfN(rule, 1, 6).Draw(t, "rules")
		s := NewSet(rules)
		for range 6 {
			to := target(rapid.SampledFrom([]string{"x.a.test", "x.a.test:8443", "y.a.test"}).Draw(t, "target"))
			method, path := methods.Draw(t, "method"), must(ParsePath(paths.Draw(t, "path")))
			want := slowRequest(rules, to, method, path.String())
			if got := s.Decide(Query{Target: to, Time: epoch, Request: &Request{Method: method, Path: path}}); got.Allowed() != want {
				t.Fatalf("%s %s%s: %v", method, to, path, got)
			}
			if connects := s.Decide(Query{Target: to, Time: epoch}).Allowed(); want && !connects || !want && connects && !s.Decide(Query{Target: to, Time: epoch}).Inspect {
				t.Fatalf("%s %s%s: the connection is judged otherwise", method, to, path)
			}
		}
	})
}

func BenchmarkHostWithoutRequestRules(b *testing.B) {
	for _, n := range []int{0, 10, 100_000} {
		rules := []Rule{allow("plain.a.test")}
		for i := range n {
			rules = append(rules, allow(fmt.Sprintf("h%d.a.test", i)).only("GET", "/a/*"))
		}
		s, t := NewSet(rules), target("plain.a.test")
		b.Run(fmt.Sprint(n, " elsewhere"), func(b *testing.B) {
			for b.Loop() {
				if !s.Decide(Query{Target: t, Time: epoch}).Allowed() || s.Decide(Query{Target: t, Time: epoch}).Inspect {
					b.Fatal("want an opaque tunnel")
				}
			}
		})
	}
}
