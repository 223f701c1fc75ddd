package fork

import (
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"sbx/internal/agent/headless"
	"sbx/internal/config"
)

func TestFanOut(t *testing.T) {
	two := []string{"opus", "haiku"}
	for _, c := range []struct {
		options Options
		want    []string
	}{
		{Options{Prompts: []string{"a"}}, []string{"a/sonnet"}},
		{Options{Prompts: []string{"a"}, Agent: headless.Codex}, []string{"a/"}},
		{Options{Prompts: []string{"a", "b"}, Models: two}, []string{"a/opus", "a/haiku", "b/opus", "b/haiku"}},
		{Options{Prompts: []string{"a"}, Models: two, Forks: 3}, []string{"a/opus", "a/haiku", "a/opus"}},
		{Options{Command: []string{"true"}, Forks: 100}, slices.Repeat([]string{"/"}, 100)},
	} {
		requests, err := c.options.requests()
		var got []string
		for _, r := range requests {
			got = append(got, r.Prompt+"/"+r.Model)
			if r.Agent != "" && r.MaxTurns != 100 {
				t.Errorf("%v: %d turns", c.want, r.MaxTurns)
			}
		}
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("got %v, %v; want %v", got, err, c.want)
		}
	}
}

func TestAllProblemsOfTheOptionsAreReported(t *testing.T) {
	one := []string{"a"}
	for _, c := range []struct {
		options Options
		want    []string
	}{
		{Options{}, []string{"nothing to do"}},
		{Options{Prompts: []string{"a", "b"}, Forks: 1}, []string{"need 2 forks, not 1"}},
		{Options{Prompts: slices.Repeat(one, 1001)}, []string{"the most is 1000"}},
		{Options{Prompts: []string{"gone.md"}, Models: []string{"-x"}, Forks: 1001}, []string{"gone.md", "-x", "1001 forks"}},
		{Options{Prompts: one, Parallel: -1, MaxTurns: -1, Budget: headless.USD(math.NaN())}, []string{"at a time", "-1 turns", "NaN"}},
		{Options{Prompts: one, Agent: headless.Codex, TotalBudget: 1}, []string{"budget"}},
		{Options{Prompts: one, Command: one, Budget: 1}, []string{"--prompt", "--budget"}},
	} {
		_, err := c.options.requests()
		for _, want := range c.want {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v; want it to say %q", err, want)
			}
		}
	}
}

func TestPrompts(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.Mkdir("docs", 0o700); err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"plain": "a\nb\n", "windows.md": "\uFEFFa\r\nb\r\n", "wide.txt": "\xff\xfea\x00\r\x00\n\x00b\x00",
		"blank.md": " \n", "latin.md": "caf\xe9", "huge.md": strings.Repeat("x", headless.MaxPrompt+1),
	} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	paths := config.Paths{Home: "."}

	for _, file := range []string{"plain", "windows.md", "wide.txt", "~/plain"} {
		if got, err := readPrompt(file, paths); got != "a\nb" || err != nil {
			t.Errorf("%s: got %q, %v", file, got, err)
		}
	}
	for _, text := range []string{
		"refactor", "docs", "/review", "Go.", "v1.2", "fix README.md", "update docs/a.md", "/review a.md",
		"https://example.com/issues/1", strings.Repeat("long ", 2000),
	} {
		if got, err := readPrompt(text, paths); got != text || err != nil {
			t.Errorf("%.20q: got %.20q, %v", text, got, err)
		}
	}
	for given, want := range map[string]string{
		"task.md": "no such file", "prompts/task": "no such file", "docs/my task.md": "no such file", "./my task.txt": "no such file",
		"docs/": "folder", " ": "empty", "blank.md": "empty", "latin.md": "UTF-8", "huge.md": "limit",
	} {
		if _, err := readPrompt(given, paths); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v; want it to say %q", given, err, want)
		}
	}
}
