package toolconfig

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

// load reads files by their paths below the home, and variables by "$NAME". A path that
// starts with "!" is tainted. Each placeholder is "HELD", and each credential has "s3cret".
func load(entries map[string]string) Settings {
	host := Host{
		Home: "/h", Environ: map[string]string{},
		Tainted: func(path string) bool { return entries["!"+strings.TrimPrefix(path, "/h/")] != "" },
		Shown:   func(path string) bool { return strings.HasPrefix(path, "/h/project/") },
		Conceal: func(string) (string, bool) { return "HELD", true },
		ReadFile: func(path string) ([]byte, error) {
			name := strings.TrimPrefix(path, "/h/")
			if text := entries[name] + entries["!"+name]; text != "" {
				return []byte(text), nil
			}
			return nil, fs.ErrNotExist
		},
	}
	for name, value := range entries {
		if name, ok := strings.CutPrefix(name, "$"); ok {
			host.Environ[name] = value
		}
	}
	return Load(host)
}

// inside returns all that a sandbox or a notice gets.
func (s Settings) inside() string {
	var all strings.Builder
	for _, path := range slices.Sorted(maps.Keys(s.Files)) {
		all.Write(s.Files[path])
	}
	return fmt.Sprint(&all, string(s.Netrc), s.Env, s.Differences, s.References, s.Registries)
}

func (s Settings) logins() string {
	var all []string
	for _, l := range s.Logins {
		all = append(all, l.Value+" to "+strings.Join(l.Hosts, ","))
	}
	return strings.Join(slices.Compact(all), "; ")
}

func b64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestLoginsBecomePlaceholders(t *testing.T) {
	for _, test := range []struct {
		entries      map[string]string
		want, logins string
	}{
		{map[string]string{".npmrc": `//a.test/:_authToken = "s3cret-1" # old: s3cret-0`}, "_authToken = HELD\n", "s3cret-1 to a.test"},
		{map[string]string{".npmrc": "//a.test:8443/x/:_password=" + b64("s3cret-1")}, b64("HELD"), "s3cret-1 to a.test:8443"},
		{map[string]string{".npmrc": "_auth=" + b64("me:s3cret-1") + "\nregistry=https://a.test/"}, b64("me:HELD"), "s3cret-1 to a.test"},
		{map[string]string{"$npm_config_//a.test/:_authToken": "s3cret-1"}, ":HELD", "s3cret-1 to a.test"},
		{map[string]string{".yarnrc": `"//a.test/:_authToken" "s3cret-1"`}, `"HELD"`, "s3cret-1 to a.test"},
		{map[string]string{".yarnrc.yml": "npmRegistries:\n  //a.test:\n    npmAuthIdent: me:s3cret-1"}, "me:HELD", "s3cret-1 to a.test"},
		{map[string]string{".yarnrc.yml": "npmRegistryServer: https://a.test\nnpmAuthToken: ${T:-s3cret-1}"}, "HELD", "s3cret-1 to a.test"},
		{map[string]string{"$PIP_EXTRA_INDEX_URL": "https://b.test https://me@a.test:s3cret@1@a.test/x"}, "https://me@a.test:HELD@a.test/x", "s3cret@1 to a.test"},
		{map[string]string{"$PIP_INDEX_URL": "https://me:s3cret,'1@a.test/x"}, "https://me:HELD@a.test/x", "s3cret,'1 to a.test"},
		{map[string]string{"$UV_INDEX": "corp=https://s3cret-as-the-user@a.test/"}, "corp=https://HELD@a.test/", "s3cret-as-the-user to a.test"},
		{map[string]string{"$GOPROXY": "https://me:s3cret-1@a.test,direct"}, "https://me:HELD@a.test,direct", "s3cret-1 to a.test"},
		{
			map[string]string{".cargo/config.toml": `registries.my-corp.index = "sparse+https://a.test/"`, "$CARGO_REGISTRIES_MY_CORP_TOKEN": "Bearer s3cret-1"},
			"Bearer HELD", "s3cret-1 to a.test",
		},
		{
			map[string]string{".gradle/gradle.properties": "artifactory_contextUrl=https\\://a.test/x\nartifactory_password : s3cret\\\n  -1"},
			"artifactory_password : HELD", "s3cret-1 to a.test",
		},
		{
			map[string]string{"$T": "s3cret-1", ".m2/settings.xml": `<settings><servers><server><id>x</id><configuration><httpHeaders><property><name>Private-Token</name>
				<value>${env.T}</value></property></httpHeaders></configuration></server></servers><profiles><profile><id>p</id>
				<repositories><repository><id>x</id><url>https://a.test/</url></repository></repositories></profile></profiles></settings>`},
			"<value>HELD</value>", "s3cret-1 to a.test",
		},
	} {
		s := load(test.entries)
		if got := s.inside(); !strings.Contains(got, test.want) || strings.Contains(got, "s3cret") || s.logins() != test.logins || s.Differences != nil {
			t.Errorf("%v: got %q, with %q", test.entries, got, s.logins())
		}
	}
}

func TestOtherCredentialsStayOutAndAreNamed(t *testing.T) {
	for _, test := range []struct {
		entries   map[string]string
		kept, why string
	}{
		{map[string]string{".npmrc": "registry=http://a.test/\n//a.test/:_authToken=s3cret-1"}, "registry=http://a.test/", "not served over https"},
		{map[string]string{".npmrc": "//localhost:4873/:_authToken=s3cret-1\nignore-scripts=true"}, "ignore-scripts=true", "on this machine"},
		{map[string]string{".npmrc": "//a.test/:_authToken=s3cret\nfund=false"}, "fund", "too short"},
		{map[string]string{".npmrc": `key="-----BEGIN PRIVATE KEY-----\ns3cret"`}, "", "~/.npmrc stays outside"},
		{map[string]string{".npmrc": "tag=${MY_TOKEN}", "$MY_TOKEN": "s3cret"}, "", "seems to hold"},
		{map[string]string{"$PIP_INDEX_URL": "https://a.test/s3cretAbCdEf123456/simple"}, "https://a.test/REDACTED/", "address"},
		{map[string]string{"$PIP_INDEX_URL": "https://me:s3cret/1@a.test/"}, "REDACTED.invalid", "address"},
		{map[string]string{"$PIP_INDEX_URL": "http://me:s3cret-1@a.test/x"}, "http://a.test/x", "https"},
		{map[string]string{"$UV_INDEX_CORP_PASSWORD": "s3cret-1"}, "", "--secret UV_INDEX_CORP_PASSWORD=HOST"},
		{map[string]string{".gradle/gradle.properties": "sonar=s3cret0123456789abcdef\nspeed=fast"}, "speed=fast", "sonar"},
		{map[string]string{".config/mise/config.toml": "[env]\nDB = 'postgres://me:s3cret@a.test/x'\nA = 'b'"}, `A = "b"`, "env.DB"},
		{map[string]string{".cargo/config.toml": "token = s3cret"}, "", "line 1 is not valid TOML"},
		{map[string]string{".m2/settings.xml": "<settings><password>s3cret</settings>"}, "", "not valid XML"},
		{map[string]string{".yarnrc.yml": "a: [s3cret"}, "", "not valid YAML"},
		{map[string]string{"$PIP_INDEX_URL": "https://me:x,s3cret/1@a.test/"}, "", "seems to hold"},
		{map[string]string{".npmrc": "//a.test/s3cretAbCdEf123456/:always-auth=true"}, "", "address"},
		{map[string]string{".yarnrc.yml": "npmAuthToken: s3cret-1"}, "", "name no host"},
		{map[string]string{".cargo/config.toml": "env.API_TOKEN = { value = 's3cret', force = true }"}, "", "env.API_TOKEN"},
		// A sandbox could have named the host.
		{
			map[string]string{"!.cargo/config.toml": `registries.x.index = "sparse+https://b.test/"`, ".cargo/credentials.toml": `registries.x.token = "s3cret-1"`},
			"b.test", "name no host",
		},
		{map[string]string{"!.pip/pip.conf": "[global]\nindex-url = https://b.test/", ".netrc": "machine b.test login me password s3cret-1"}, "b.test", ""},
	} {
		s := load(test.entries)
		got := s.inside()
		if !strings.Contains(got, test.kept) || strings.Contains(got, "s3cret") || s.Logins != nil || !strings.Contains(fmt.Sprint(s.Differences), test.why) {
			t.Errorf("%v: got %q, with %q", test.entries, got, s.logins())
		}
	}
}

func TestHarmlessSettingsPassAsTheyAre(t *testing.T) {
	for name, text := range map[string]string{
		".npmrc":                    "ignore-scripts\nalways-auth=true\nauth-type=web\ninit-author-name=Ada\nomit[]=dev\nsave-prefix=~\nengine-strict = true\n",
		".config/pip/pip.conf":      "[global]\nkeyring-provider = subprocess\nindex-url = https://me@a.test/_packaging/123e4567-e89b-12d3-a456-426614174000/\n",
		".config/go/env":            "GOPRIVATE=a.test/*\nGOFLAGS=-mod=mod -tags=a,b\n",
		".gradle/gradle.properties": "org.gradle.jvmargs=-Xmx2g -Dfile.encoding=UTF-8\n",
		".yarnrc.yml":               "enableScripts: false\nnodeVersion: 20.10\n",
	} {
		if s := load(map[string]string{name: text}); string(s.Files["/h/"+name]) != text || s.Differences != nil {
			t.Errorf("%s: got %q, and %q", name, s.Files["/h/"+name], s.Differences)
		}
	}
}

func TestFilesReadAsEditorsSaveThem(t *testing.T) {
	const clean = "[global]\nindex-url = https://me:s3cret-1@a.test/\n"
	wide := "\xff\xfe"
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide += string([]byte{byte(unit), byte(unit >> 8)})
	}
	for _, text := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), "# caf\xe9\n" + clean + "\n\n", wide} {
		if got := load(map[string]string{".pip/pip.conf": text}).Files["/h/.pip/pip.conf"]; string(got) != strings.Replace(clean, "s3cret-1", "HELD", 1) {
			t.Errorf("%q: got %q", text, got)
		}
	}
}

func TestAMovedFileThatIsShownCounts(t *testing.T) {
	s := load(map[string]string{"$NPM_CONFIG_USERCONFIG": "/h/project/ci.npmrc", "project/ci.npmrc": "ignore-scripts=true"})
	if got := string(s.Files["/h/.npmrc"]); got != "ignore-scripts=true" {
		t.Errorf("got %q", got)
	}
}

func TestRelativePathsBecomeReferences(t *testing.T) {
	if s := load(map[string]string{".yarnrc.yml": "yarnPath: .yarn/yarn.cjs"}); len(s.References) != 1 || s.References[0].Path != "/h/.yarn/yarn.cjs" {
		t.Errorf("got %v", s.References)
	}
}

func TestGradlePasswordsGoByTheirBlock(t *testing.T) {
	settings, encode, err := gradleScript(`maven { url "https://b.test" } // old: s3cret-0
		maven { credentials { password 's3cret$1' }; url = uri("https://a.test/x") }`)
	if err != nil || len(settings) != 3 || settings[1].value != "s3cret$1" || settings[1].key != strings.TrimSuffix(settings[2].key, "url")+"password" {
		t.Fatalf("got %v, %v", settings, err)
	}
	if text, _ := encode(); strings.Contains(string(text), "s3cret-0") {
		t.Errorf("got %s", text)
	}
	if _, _, err := gradleScript(`def apiKey = 's3cret$1'`); err == nil {
		t.Error("a script with a key came in")
	}
}
