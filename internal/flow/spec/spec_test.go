package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"sbx/internal/config"
	"sbx/internal/hint"
)

const example = "../../../docs/examples/security-audit.toml"

// settings returns paths whose directory of flows holds the files.
func settings(t *testing.T, files map[string]string) config.Paths {
	t.Helper()
	paths := config.Paths{Config: t.TempDir()}
	if err := os.Mkdir(flowsDir(paths), 0o700); err != nil {
		t.Fatal(err)
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(flowsDir(paths), name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return paths
}

func mustLoad(t *testing.T, name string, files map[string]string) *Flow {
	t.Helper()
	f, err := Load(settings(t, files), name)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestEachRoleHasOnlyItsAccess(t *testing.T) {
	for name, want := range map[string][]string{
		"refactor": {
			"{scout scout [repo] [] [model] [Read Grep Glob] false}",
			"{planner planner [from scout] [] [model] [] true}",
			"{builder builder [repo lab from planner] [repo lab] [model profile's hosts] [all] false}",
			"{validator validator [diff log] [] [model] [Read Grep Glob] true}",
		},
		"analyze": {
			"{scout scout [data_room] [] [local model] [Read Grep Glob] false}",
			"{planner planner [from scout] [] [local model] [] true}",
			"{builder builder [data_room lab from planner] [data_room/outputs lab] [local model] [all] false}",
			"{validator validator [diff log] [] [local model] [Read Grep Glob] true}",
		},
	} {
		f := mustLoad(t, name, nil)
		var got []string
		for _, a := range f.Access() {
			got = append(got, fmt.Sprint(a))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s:\n got %q\nwant %q", name, got, want)
		}
		if f.Rules.Check("git push") == nil {
			t.Errorf("%s allows git push", name)
		}
	}
}

func TestTheExampleAddsAnAuditor(t *testing.T) {
	f, err := Load(settings(t, nil), example)
	if err != nil {
		t.Fatal(err)
	}
	if got := f.named(Builder, Validator); !slices.Equal(got, []string{"builder", "security", "validator"}) {
		t.Fatalf("stages: %q", got)
	}
	if s := f.Stages[3]; s.Writes || s.Workspace != None || !filepath.IsAbs(f.Files[0]) || f.Name != "security-audit" {
		t.Errorf("%s from %s has the stage %+v", f.Name, f.Files, s)
	}
}

func TestJSONKeepsNoToolsApartFromAllTools(t *testing.T) {
	raw, err := json.Marshal(mustLoad(t, "refactor", nil))
	if err != nil {
		t.Fatal(err)
	}
	var f Flow
	if err := json.Unmarshal(raw, &f); err != nil {
		t.Fatal(err)
	}
	if planner, builder := f.Stages[1], f.Stages[2]; planner.Tools == nil || builder.Tools != nil || builder.Schema != nil {
		t.Errorf("planner %+v, builder %+v", planner, builder)
	}
}

func TestExtends(t *testing.T) {
	f := mustLoad(t, "mine", map[string]string{
		"base.toml":  "extends = 'refactor'\ndenied_commands = ['make deploy *']",
		"scout.json": "\ufeff{\r\n\"type\": \"object\"}",
		"mine.toml": `extends = "base.toml"
denied_commands = []
[[stage]]
name = "scout"
schema = "scout.json"
[[stage]]
name = "builder"
agent = "codex"
budget = 0
[[stage]]
name = "lint"
role = "command"
after = "builder"
command = "make lint"
[[stage]]
name = "audit"
role = "validator"
after = "builder"
schema = { type = "object", required = ["pass"] }
`})
	if got := f.named(Builder, Command, Validator); !slices.Equal(got, []string{"builder", "lint", "audit", "validator"}) {
		t.Fatalf("stages: %q", got)
	}
	if f.Rules.Check("git push") == nil || f.Rules.Check("make deploy") == nil {
		t.Errorf("a denial was lost: %q", f.Rules.Denied)
	}
	if s := f.Stages[0]; s.Prompt == "" || string(s.Schema) != `{"type":"object"}` || len(f.Files) != 3 {
		t.Errorf("scout %+v from %q", s, f.Files)
	}
}

func TestErrorsHaveTheirLine(t *testing.T) {
	change := func(flow, stage, line string) string {
		return fmt.Sprintf("extends = %q\n[[stage]]\nname = %q\n%s\n[[stage]]\nname = 'z'\nrole = 'validator'\nafter = 'builder'", flow, stage, line)
	}
	for text, want := range map[string]string{
		"":                                     "1: the flow has no stage",
		"\nover = repo":                        "2: expected value",
		"\n[stage]":                            "2: this is not how a stage starts",
		"\nextends = 'mine'":                   "2: the flows extend each other in a circle",
		"\nextends = 'a.TOML'":                 "2: there is no flow file",
		"\nextends = 'absent'":                 `2: there is no flow "absent"`,
		"extends = 'refactor'\nrevisions = 99": "2: revisions cannot be 99",
		"extends = 'refactor'\ndenied_commands = ['']":                                           "2: ",
		"[[stage]]\nname = 'a'\nrole = 'command'":                                                "1: the stage has no command",
		"[[stage]]\nname = '../a'\nrole = 'scout'":                                               `2: "../a" is not a name`,
		"[[stage]]\nname='a'\nrole='scout'\nafter='b'":                                           `4: there is no stage "b"`,
		"[[stage]]\nname='a'\nrole='command'\ncommand='x'\nworkspace='lab'\nallow=['a.example']": "6: the lab has no network",

		change("refactor", "new", "role = 'scout'"):              `3: the stage "new" is new`,
		change("refactor", "scout", "role = 'builder'"):          "4: the inherited stage",
		change("refactor", "scout", "writes = true"):             `4: unknown key "writes"`,
		change("refactor", "scout", "tools = ['Write']"):         "4: a scout cannot have the tool",
		change("refactor", "scout", "tools = ['read']"):          "4: unknown tool",
		change("refactor", "scout", "agent = 'other'"):           "4: unknown agent",
		change("refactor", "scout", "workspace = 'home'"):        "4: unknown workspace",
		change("refactor", "scout", "inputs = ['builder']"):      "4: there is no earlier stage",
		change("refactor", "scout", "lists = ['absent']"):        "4: ",
		change("refactor", "scout", "allow = ['a b']"):           "4: ",
		change("refactor", "scout", "schema = { type = 3 }"):     "4: ",
		change("refactor", "scout", "schema = '../s.json'"):      "4: the schema",
		change("refactor", "planner", "tools = ['Read']"):        "4: a planner cannot have the tool",
		change("refactor", "planner", "workspace = 'repo'"):      "4: a planner cannot have the workspace",
		change("refactor", "validator", "workspace = 'repo'"):    "4: a validator cannot have the workspace",
		change("refactor", "validator", "schema.type='object'"):  "4: sbx acts on a validator's",
		change("refactor", "builder", "agent = 'codex'"):         "4: codex reports no cost",
		change("analyze", "planner", "agent = 'codex'"):          "4: codex cannot be kept",
		change("analyze", "builder", "allow = ['data.example']"): "4: a flow over a data room cannot name hosts",
		change("analyze", "builder", "workspace = 'repo'"):       "4: a builder cannot have the workspace",
	} {
		_, err := Load(settings(t, map[string]string{"mine.toml": text}), "mine")
		if err == nil || !strings.Contains(err.Error(), "mine.toml:"+want) || hint.Of(err) == "" {
			t.Errorf("%s\n got %v, hint %q\nwant %s", text, err, hint.Of(err), want)
		}
	}
}

func TestAllErrorsComeAtOnce(t *testing.T) {
	paths := settings(t, map[string]string{"mine.toml": `colour = "red" # [
[[stage]]
prompt = """
[[stage]]
role = "a\""""
role = "spy"
name = "a"
[stage.schema]
type = 1
[[stage]]
name = "b"
role = "scout"
tools = [
  "Saw", "Axe",
]
gate = "yes"
`})
	_, err := Load(paths, "mine")
	errs, _ := errors.AsType[Errors](err)
	var lines []string
	for _, err := range errs {
		_, rest, _ := strings.Cut(err.Error(), "mine.toml:")
		line, _, _ := strings.Cut(rest, ":")
		lines = append(lines, line)
	}
	if want := []string{"1", "6", "8", "13", "13", "16"}; !slices.Equal(lines, want) {
		t.Errorf("faults on the lines %q, want %q:\n%v", lines, want, err)
	}
}

func TestAFileCannotPoseAsABuiltInFlow(t *testing.T) {
	_, err := Load(settings(t, map[string]string{"analyze.toml": "extends = 'refactor'"}), "analyze")
	if err == nil || !strings.Contains(err.Error(), "name of a built-in flow") {
		t.Errorf("got %v", err)
	}
}

func TestFilesAsWindowsSavesThem(t *testing.T) {
	raw, err := builtin.ReadFile("builtin/refactor.toml")
	if err != nil {
		t.Fatal(err)
	}
	saved := "\ufeff" + strings.ReplaceAll(string(raw), "\n", "\r\n")
	var wide []byte
	for _, unit := range utf16.Encode([]rune(saved)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	want := mustLoad(t, "refactor", nil).Stages
	for _, text := range []string{saved, string(wide)} {
		if got := mustLoad(t, "mine", map[string]string{"mine.toml": text}).Stages; !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v", got)
		}
	}
}
