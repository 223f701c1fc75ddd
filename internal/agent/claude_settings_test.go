package agent

import (
	"errors"
	"fmt"
	"testing"
	"time"
)

func TestClaudeStopsAtAnAccountThatItCannotFollow(t *testing.T) {
	login := files{"~/.claude/.credentials.json": claudeLogin(2 * time.Hour)}
	for _, name := range append([]string{"ANTHROPIC_UNIX_SOCKET", "CLAUDE_CODE_USE_NEW_CLOUD"}, claudeAccountSelectors...) {
		_, err := prepare("claude", Host{Environ: vars{name: "1"}}, login)
		wantError(t, err, name+" may choose", "--env "+name+"=")
		mustPrepare(t, "claude", Host{Environ: vars{name: "1"}, Given: vars{name: ""}}, login)
	}
}

func TestExpiredLoginIsRecognisable(t *testing.T) {
	_, err := prepare("claude", Host{}, files{"~/.claude/.credentials.json": claudeLogin(-time.Hour)})
	if !errors.Is(err, ErrLoginExpired) {
		t.Errorf("got %v", err)
	}
}

func TestClaudeChoosesBetweenANewKeyAndALogin(t *testing.T) {
	host := Host{Terminal: true, Environ: vars{"ANTHROPIC_API_KEY": "made-up-key"}, Conceal: func(string) string { return "placeholder" }}
	setup := mustPrepare(t, "claude", host, files{"~/.claude/.credentials.json": claudeLogin(2 * time.Hour)})
	wantText(t, fmt.Sprint(setup.Env), "ANTHROPIC_API_KEY:placeholder", "CLAUDE_CODE_OAUTH_TOKEN:placeholder")
	wantNoText(t, copies(t, setup), "approved")
}

func TestClaudeFlagCopyKeepsItsRules(t *testing.T) {
	setup := mustPrepare(t, "claude", Host{Args: []string{"-p", "--settings", "ci/s.json", "--", "--settings"}}, files{
		"~/p/ci/s.json": `{"sandbox": {"enabled": true}, "permissions": {"deny": ["Edit(/own/**)", "Read(//etc/**)", "Bash(/bin/rm *)"]}}`,
	})
	wantText(t, fmt.Sprint(setup.Args), "[--settings "+claudeFlagCopy+" -p -- --settings]")
	wantText(t, string(setup.Files[claudeFlagCopy]), `"enabled": false`, "Edit(//home/u/p/ci/own/**)", "Read(//etc/**)", "Bash(/bin/rm *)")
}

func TestClaudeKeepsItsSandboxWhereThatCanStart(t *testing.T) {
	setup := mustPrepare(t, "claude", Host{Nested: true}, files{"~/.claude/settings.json": `{"sandbox": {"enabled": true}}`})
	if setup.Args != nil {
		t.Errorf("the arguments are %q", setup.Args)
	}
}
