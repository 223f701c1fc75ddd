package advice

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"sbx/allowlists"
)

func kindsOf(t *testing.T, host string, rules ...string) (kinds []CautionKind, reasons string) {
	t.Helper()
	var set *allowlists.Set
	for _, text := range rules {
		rule, _, err := allowlists.ParseRule(text, false, allowlists.Origin{})
		if err != nil {
			t.Fatal(err)
		}
		set = allowlists.NewSet(append(set.Rules(), rule))
	}
	target, err := allowlists.ParseTarget(host, 443)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range KnownIn(set).Cautions(target) {
		kinds, reasons = append(kinds, c.Kind), reasons+c.Reason
	}
	return kinds, reasons
}

func TestLookAlikesNameWhatTheyImitate(t *testing.T) {
	for host, known := range map[string]string{
		"gіthub.com":                 "github.com", // Cyrillic і
		"pýpi.org":                   "pypi.org",
		"аррӏе.com":                  "apple.com",
		"g1thub.com":                 "github.com",
		"api.githbu.com":             "github.com",
		"gthubb.com":                 "github.com",
		"pipy.org":                   "pypi.org",
		"pypi.com":                   "pypi.org",
		"files.pythonhostted.net":    "pythonhosted.org",
		"raw.githubusercontemt.com":  "githubusercontent.com",
		"github.com.evil.test":       "github.com",
		"api-github-com.evil.test":   "github.com",
		"pypi.org-mirror.test":       "pypi.org",
		"pypi.org.someone.github.io": "pypi.org",
		"wiki.acrnecorp.test":        "acmecorp.test",
		"acmecorp.example":           "acmecorp.test",
		"ourteem.github.io":          "ourteam.github.io",
	} {
		kinds, reasons := kindsOf(t, host, "*.acmecorp.test:8443", "ourteam.github.io", "203.0.113.0/24", "[2001:db8::1]:22")
		if !slices.Contains(kinds, LookAlike) || !strings.Contains(reasons, `"`+known+`"`) {
			t.Errorf("%s: %v %s, want a look-alike of %s", host, kinds, reasons, known)
		}
	}
	if kinds, _ := kindsOf(t, "wiki.acrnecorp.test"); kinds != nil {
		t.Errorf("with no such name allowed: %v", kinds)
	}
}

func TestRealNamesRaiseNoFalseAlarm(t *testing.T) {
	for _, host := range strings.Fields(`
		d1a2b3c4d5e6f7.cloudfront.net e1234.dscb.akamaiedge.net a1887.dscq.akamai.net r4---sn-4g5e6nzz.googlevideo.com
		dualstack.python.map.fastly.net github.map.fastly.net www.github.com.edgekey.net github-cloud.s3.amazonaws.com
		ec2-203-0-113-7.eu-central-1.compute.amazonaws.com productionresultssa12.blob.core.windows.net
		avatars.githubusercontent.com github.githubassets.com cli.github.com gitlab.com gitee.com github.blog
		fonts.gstatic.com fonts.googleapis.com scontent-fra5-2.xx.fbcdn.net cdn-lfs-us-1.hf.co cas-bridge.xethub.hf.co
		pypy.org cython.org python-poetry.org numpy.org nodejs.org nextjs.org vuejs.org docs.rs docs.io go.com opencv.org
		hub.docker.com quay.io gcr.io ecr.aws pytorch.github.io requests.readthedocs.io o4507.ingest.us.sentry.io
		bücher.example пример.example 例え.example b.test localhost co.uk github.io s3.amazonaws.com`) {
		kinds, reasons := kindsOf(t, host, "a.test", "example.com")
		if slices.Contains(kinds, LookAlike) || slices.Contains(kinds, RandomLabels) {
			t.Errorf("%s: %s", host, reasons)
		}
	}
}

func TestOtherCautions(t *testing.T) {
	for host, want := range map[string]CautionKind{
		"203.0.113.7":                                 BareAddress,
		"[2001:db8::1]":                               BareAddress,
		"pastebin.com":                                Paste,
		"gist.github.com":                             Paste,
		"x.trycloudflare.com":                         Tunnel,
		"someone.github.io":                           SharedHosting,
		"4a6f686e.20446f65.73656372.a.test":           RandomLabels,
		"mzxw6ytboi2gk3tdn5sgkzbanbsxezi.a.test":      RandomLabels,
		"qxkjzhvbwpfmtrgdlcnsyqzx.a.test":             RandomLabels,
		"123e4567-e89b-12d3-a456-426614174000.a.test": RandomLabels,
		strings.Repeat("some-words.", 12) + "a.test":  RandomLabels,
	} {
		if kinds, _ := kindsOf(t, host); !slices.Equal(kinds, []CautionKind{want}) {
			t.Errorf("%s: %v, want %s", host, kinds, want)
		}
	}
}

func TestTelemetry(t *testing.T) {
	for host, want := range map[string]bool{
		"o1.ingest.sentry.io": true, "telemetry.nextjs.org": true,
		"nextjs.org": false, "telemetry.nextjs.org.a.test": false, "notgoogle-analytics.com": false, "": false,
	} {
		if Telemetry(host) != want {
			t.Errorf("Telemetry(%q) is not %v", host, want)
		}
	}
}

func TestEmbeddedNamesAreCanonical(t *testing.T) {
	for _, set := range []hostSet{telemetryHosts(), pasteHosts(), tunnelHosts(), genuineHosts(), cdnHosts()} {
		if len(set) == 0 {
			t.Error("a list is empty")
		}
		for name := range set {
			if target, err := allowlists.ParseName(name); err != nil || target.Host() != name {
				t.Errorf("%q: %v", name, err)
			}
		}
	}
}

func TestTheIndexFindsEveryDomainThatAScanDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func() string {
		label := make([]byte, 3+random.IntN(9))
		for i := range label {
			label[i] = "ol01-"[random.IntN(4+min(i, len(label)-1-i, 1))]
		}
		return "x" + string(label)
	}
	var known []domain
	for range 300 {
		known = append(known, domainsOf(word()+[]string{".test", ".com", ".github.io"}[random.IntN(3)])...)
	}
	index, found := newDomainIndex(known), 0
	for i := range 1000 {
		host := word() + ".test"
		if i%10 == 0 {
			host = known[i/10].String() + "-" + host
		}
		d := domainsOf(host)[0]
		prefix := "." + strings.ReplaceAll(strings.TrimSuffix(host, d.suffix), "-", ".")
		near := index.near(d, prefix)
		for at, other := range known {
			if resemblance(d, prefix, other) == "" {
				continue
			} else if found++; !slices.Contains(near, int32(at)) {
				t.Fatalf("%s resembles %s, which the index misses", host, other)
			}
		}
	}
	if found < 100 {
		t.Errorf("only %d resemblances were tried", found)
	}
}
