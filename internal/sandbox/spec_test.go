package sandbox

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"sbx/internal/taint"
	"sbx/internal/text/environ"
	"sbx/launcher"
)

// listTree returns a line for each entry below top, which changes if the entry does.
func listTree(t *testing.T, top string) (lines []string) {
	check(t, filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			lines = append(lines, fmt.Sprint(path, info.Mode(), info.Size(), info.ModTime()))
		}
		return err
	}))
	return lines
}

func TestMakingASpecHasNoSideEffects(t *testing.T) {
	for name, change := range scenarios {
		t.Run(name, func(t *testing.T) {
			s, top := newScenario(t)
			change(s, top)
			before := listTree(t, top)
			setup, prepared := s.resolve(t)
			first, err := setup.Spec(prepared)
			check(t, err)
			second, err := setup.Spec(prepared)
			check(t, err)
			if !reflect.DeepEqual(first, second) {
				t.Errorf("the same setup gave another spec:\n%s\n%s", describe(first, top), describe(second, top))
			}
			if after := listTree(t, top); !slices.Equal(before, after) {
				t.Errorf("the host changed:\n%q\n%q", before, after)
			}
			check(t, setup.PrepareHost())
			if slices.Equal(before, listTree(t, top)) {
				t.Error("control: PrepareHost changed nothing that this test can see")
			}
		})
	}
}

func TestASpecCanBeSent(t *testing.T) {
	s, top := newScenario(t)
	scenarios["claude"](s, top)
	spec := s.build(t)
	data, err := json.Marshal(spec)
	check(t, err)
	var received Spec
	if check(t, json.Unmarshal(data, &received)); !reflect.DeepEqual(spec, received) {
		t.Errorf("sent:\n%s\nreceived:\n%s", describe(spec, top), describe(received, top))
	}
}

func TestASpecHoldsNoSecret(t *testing.T) {
	for _, exposed := range []bool{false, true} { // the second is the control
		s, top := newScenario(t)
		scenarios["claude"](s, top)
		s.Profile.ExposeCredentials, s.Profile.Env = exposed, []string{"COPY=" + apiKey}
		check(t, os.WriteFile(top+"/home/.claude/settings.json", []byte(`{"permissions": {"allow": ["Bash(echo `+apiKey+`)"]}}`), 0o600))
		spec := s.build(t)
		for place, found := range map[string]bool{
			"arguments": strings.Contains(strings.Join(spec.Args, " "), apiKey),
			"variables": strings.Contains(strings.Join(spec.Env, " "), apiKey),
			"files":     slices.ContainsFunc(spec.Mounts, func(m launcher.Mount) bool { return bytes.Contains(m.Data, []byte(apiKey)) }),
		} {
			if found != exposed {
				t.Errorf("with exposed credentials %t, the key is in the %s: %t", exposed, place, found)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	for want, change := range map[string]func(s *scenario, top string){
		"which holds all your files":           func(s *scenario, _ string) { s.Profile.Dir = "~" },
		"is not a folder":                      func(s *scenario, _ string) { s.Profile.Dir = "~/docs/index.md" },
		"/ cannot be writable":                 func(s *scenario, _ string) { s.Profile.Write = []string{"/"} },
		"absent does not exist":                func(s *scenario, _ string) { s.Profile.Read = []string{"~/absent"} },
		"is in /dev":                           func(s *scenario, _ string) { s.Profile.Read = []string{"/dev/null"} },
		"is not a device":                      func(s *scenario, _ string) { s.Profile.Devices = []string{"~/docs"} },
		"--hide names the project itself":      func(s *scenario, _ string) { s.Profile.Hide = []string{"."} },
		"where a sandbox could have made it":   func(s *scenario, _ string) { s.Profile.Read = []string{"planted"} },
		"is among sbx's own files":             func(s *scenario, top string) { s.Paths.Config, s.Profile.Read = top+"/home/docs", []string{"~/docs"} },
		"would be writable inside the sandbox": func(s *scenario, top string) { s.Paths.Config = top + "/home/app/planted" },
		"with --nested, the command could":     func(s *scenario, top string) { s.Paths.State, s.Profile.Nested = top+"/home/app/state", true },
		"directly, with no plan":               func(s *scenario, _ string) { s.Replaced, s.Profile.Write = true, []string{"~"} },
		"change the repository": func(s *scenario, top string) {
			scenarios["checkout"](s, top)
			s.Replaced, s.Profile.Write = true, []string{"~/app/.git"}
		},
	} {
		t.Run(want, func(t *testing.T) {
			s, top := newScenario(t)
			check(t, os.Symlink("../.ssh", top+"/home/app/planted"))
			change(s, top)
			access, err := NewAccess(s.Request)
			if err == nil {
				_, err = access.Resolve(t.Context())
			}
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestWhatOneRunCouldWriteChoosesNoMountInTheNext(t *testing.T) {
	s, top := newScenario(t)
	check(t, os.Symlink("../.ssh", top+"/home/cache/link"))
	s.Profile.Read = []string{"~/cache/link"}
	_, err := NewAccess(s.Request)
	check(t, err) // the control: so far only the user can have made it

	earlier := *s
	earlier.Profile.Read, earlier.Profile.Write = nil, []string{"~/cache"}
	setup, _ := earlier.resolve(t)
	check(t, setup.PrepareHost())
	if _, err := NewAccess(s.Request); err == nil || !taint.Open(s.Paths).Tainted(top+"/home/cache/private/key") {
		t.Errorf("after a run that could write the link: %v", err)
	}
}

func TestWithhold(t *testing.T) {
	for name, c := range map[string]struct {
		withhold Withhold
		want     []string
		hidesEnv bool
	}{
		"nothing":       {Withhold{}, []string{"ANTHROPIC_API_KEY", "FROM_FILE", "PASSED"}, false},
		"names":         {Withhold{Names: []string{"FROM_FILE"}}, []string{"ANTHROPIC_API_KEY", "PASSED"}, true},
		"agent keys":    {Withhold{AgentKeys: true}, []string{"FROM_FILE", "PASSED"}, false},
		"all but agent": {Withhold{AllButAgent: true}, []string{"ANTHROPIC_API_KEY"}, true},
	} {
		s, top := newScenario(t)
		s.Withhold, s.Profile.Env, s.Profile.EnvFiles = c.withhold, []string{"PASSED", "ANTHROPIC_API_KEY"}, []string{".env"}
		spec := s.build(t)
		inside := environ.Map(spec.Env)
		got := slices.DeleteFunc([]string{"ANTHROPIC_API_KEY", "FROM_FILE", "PASSED"}, func(name string) bool { return inside[name] == "" })
		hidesEnv := slices.ContainsFunc(spec.Mounts, func(m launcher.Mount) bool { return m.Kind == launcher.Hidden && m.Path == top+"/home/app/.env" })
		if !slices.Equal(got, c.want) || hidesEnv != c.hidesEnv {
			t.Errorf("%s: got %v with .env hidden %t; want %v, %t", name, got, hidesEnv, c.want, c.hidesEnv)
		}
	}
}
