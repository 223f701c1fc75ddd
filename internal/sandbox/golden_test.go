package sandbox

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"
	"golang.org/x/tools/txtar"

	"sbx/internal/config"
	"sbx/internal/taint"
	"sbx/launcher"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// A scenario is a request, and the layout with which its workspace answers.
type scenario struct {
	Request
	layout *Layout
}

// scenarios change a request for `make` in ~/app, on the host in testdata/host.txtar.
var scenarios = map[string]func(s *scenario, top string){
	"default":     func(*scenario, string) {},
	"no-snapshot": func(s *scenario, _ string) { s.Profile.NoSnapshot = true },
	"offline":     func(s *scenario, _ string) { s.Profile.Mode = config.Off },
	"paths": func(s *scenario, _ string) {
		s.Profile.Write = []string{"~/cache", ".vscode", ".idea"}
		s.Profile.Read = []string{"~/link-to-docs", "src"}
		s.Profile.Hide = []string{".env", "~/cache/private"}
	},
	"real-home": func(s *scenario, _ string) { s.Profile.Read = []string{"~"} },
	"worktree":  func(s *scenario, _ string) { s.Profile.Dir = "~/feature" },
	"variables": func(s *scenario, _ string) {
		s.Profile.Env, s.Profile.EnvFiles = []string{"PASSED", "SET=1", "https_proxy=http://proxy.test"}, []string{".env"}
	},
	"claude": func(s *scenario, _ string) { s.Command = []string{"claude", "-p", "use " + apiKey} },
	"codex-read-only": func(s *scenario, _ string) {
		s.Command, s.Profile.Write = []string{"codex", "exec", "--sandbox", "read-only", "look"}, []string{"~/cache"}
	},
	"stage": func(s *scenario, top string) {
		s.layout, s.Profile.Read = &Layout{Copy: top + "/state/copy"}, []string{"src"}
	},
	"overlay": func(s *scenario, top string) {
		s.layout = &Layout{Upper: top + "/state/upper", Work: top + "/state/work"}
	},
	"checkout": func(s *scenario, top string) {
		s.Origin = &Origin{Dir: top + "/home/app", GitDir: top + "/home/app/.git", Home: top + "/state/fork/home"}
		s.layout = &Layout{Copy: top + "/state/fork/checkout", Env: map[string]string{"SBX_FORK": "1"}}
	},
	"bare-checkout": func(s *scenario, top string) {
		app := top + "/home/app"
		s.Origin = &Origin{Dir: app, GitDir: app + "/.git", Bare: true, Home: top + "/state/fork/home", HiddenDirs: []string{app}}
		s.layout, s.Profile.Read = &Layout{Copy: top + "/state/fork/checkout"}, []string{app + "/src", "~/docs"}
	},
}

// TestGoldenSpecs holds what each kind of run shows to its command.
func TestGoldenSpecs(t *testing.T) {
	for name, change := range scenarios {
		t.Run(name, func(t *testing.T) {
			s, top := newScenario(t)
			change(s, top)
			got, file := describe(s.build(t), top), "testdata/"+name+".golden"
			if *update {
				check(t, os.WriteFile(file, []byte(got), 0o644))
			}
			want, err := os.ReadFile(file)
			if check(t, err); got != string(want) {
				t.Errorf("if this is meant, run the test with -update\n%s", diff.Diff(file, want, "got", []byte(got)))
			}
		})
	}
}

// apiKey looks like no known key, so only its value gives it away.
const apiKey = "made-up-for-this-test-0123456789"

// newScenario unpacks the host in a new directory, top.
func newScenario(t *testing.T) (s *scenario, top string) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	archive, err := txtar.ParseFile("testdata/host.txtar")
	check(t, err)
	for _, f := range archive.Files {
		name, target, isLink := strings.Cut(f.Name, " -> ")
		path := filepath.Join(top, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if isLink {
			check(t, os.Symlink(target, path))
		} else {
			check(t, os.WriteFile(path, []byte(strings.ReplaceAll(string(f.Data), "$TOP", top)), 0o755))
		}
	}
	home := top + "/home"
	s = &scenario{Request: Request{
		Command: []string{"make"},
		Environ: []string{
			"PATH=" + home + "/.local/bin:" + home + "/tools/bin", "SSL_CERT_FILE=" + top + "/company.pem", "LANG=C.UTF-8",
			"GIT_CONFIG_NOSYSTEM=1", "PASSED=yes", "AWS_SECRET_ACCESS_KEY=stays-outside", "ANTHROPIC_API_KEY=" + apiKey,
		},
		Notice: func(string) {},
	}}
	s.Paths = config.Paths{Home: home, Config: top + "/config", State: top + "/state"}
	s.Profile = config.Profile{ID: config.Default, Mode: config.Enforce, Dir: home + "/app"}
	s.Config, err = config.Load(s.Paths.File())
	check(t, err)
	return s, top
}

var kindNames = map[launcher.MountKind]string{
	launcher.ReadOnly: "read-only", launcher.Writable: "writable", launcher.Private: "private", launcher.Scratch: "scratch",
	launcher.Content: "content", launcher.Link: "link", launcher.Protected: "protected", launcher.Hidden: "hidden", launcher.Overlay: "overlay",
}

// describe leaves out what differs between machines and between runs: the
// system's files, the digest of a project's path, and a placeholder's letters.
func describe(spec Spec, top string) string {
	lines := []string{fmt.Sprintf("args %q", spec.Args), "dir " + spec.Dir, fmt.Sprint("network ", spec.Network)}
	mounts := slices.Clone(spec.Mounts)
	slices.SortStableFunc(mounts, func(a, b launcher.Mount) int { return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Kind, b.Kind)) })
	for _, m := range mounts {
		if strings.HasPrefix(m.Path, top) || strings.HasPrefix(m.Path, "/.sbx") {
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("%-9s %s %s", kindNames[m.Kind], m.Path, m.Source+m.Upper)))
		}
	}
	text := strings.Join(slices.Compact(slices.Concat(lines, spec.Env)), "\n") + "\n"
	for _, variable := range spec.Env {
		if placeholder, ok := strings.CutPrefix(variable, "ANTHROPIC_API_KEY="); ok && placeholder != apiKey {
			text = strings.ReplaceAll(text, placeholder, "$PLACEHOLDER")
		}
	}
	return strings.NewReplacer(taint.Digest(top+"/home/app"), "$DIGEST", taint.Digest(top+"/home/feature"), "$DIGEST", top, "$TOP").Replace(text)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// resolve takes the steps of a job up to the spec, but writes nothing.
func (s *scenario) resolve(t *testing.T) (*Setup, Prepared) {
	s.Replaced = s.layout != nil
	access, err := NewAccess(s.Request)
	check(t, err)
	setup, err := access.Resolve(t.Context())
	check(t, err)
	found, err := setup.Scope().Find()
	check(t, err)
	prepared := Prepared{Protected: found.Existing}
	for _, dir := range found.Copied {
		prepared.InPlace.Copies = append(prepared.InPlace.Copies, Copy{Path: dir, Dir: s.Paths.State + "/copies/" + filepath.Base(dir)})
	}
	if s.Replaced {
		prepared.Layout = *s.layout
	}
	if s.Profile.Mode != config.Off {
		prepared.CA = []byte("-----BEGIN CERTIFICATE-----\nQ0E=\n-----END CERTIFICATE-----\n")
	}
	return setup, prepared
}

func (s *scenario) build(t *testing.T) Spec {
	setup, prepared := s.resolve(t)
	spec, err := setup.Spec(prepared)
	check(t, err)
	return spec
}
