package cli

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

func TestHelpLeadsWithTheDailyCommands(t *testing.T) {
	var out strings.Builder
	if code := Main([]string{"sbx", "--help"}, &out, &out); code != 0 {
		t.Fatalf("exit code %d: %s", code, &out)
	}
	var names []string
	for _, match := range regexp.MustCompile(`(?m)^   (\w+) `).FindAllStringSubmatch(out.String(), -1) {
		names = append(names, match[1])
	}
	if len(names) != len(commands()) || !slices.Equal(names[:3], []string{"run", "report", "allow"}) || !strings.Contains(out.String(), "share/doc/sbx") {
		t.Errorf("the help lists %q:\n%s", names, &out)
	}
}

func TestHelpInsideHasNoExampleThatIsRefused(t *testing.T) {
	var out strings.Builder
	GuestMain([]string{"sbx", "check", "--help"}, &out, &out)
	if !strings.Contains(out.String(), "sbx check github.com") || strings.Contains(out.String(), "--profile nightly") {
		t.Errorf("got:\n%s", &out)
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	var check func(path string, commands []*cli.Command)
	check = func(path string, commands []*cli.Command) {
		for _, c := range commands {
			name := path + " " + c.Name
			if _, example, _ := strings.Cut(c.Description, "Example"); !c.Hidden && !strings.Contains(example, name) {
				t.Errorf("the help of %q has no example of it", name)
			}
			check(name, c.Subcommands)
		}
	}
	check("sbx", commands())
}
