package scaffold

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/rules/listfile"
)

func tree(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o700)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func remote(url string) string { return "[remote \"origin\"]\n\turl = " + url + "\n" }

func expectNeeds(t *testing.T, dir string, want ...Need) {
	t.Helper()
	if got, err := Survey(dir); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestSurvey(t *testing.T) {
	expectNeeds(t, tree(t, map[string]string{
		"go.mod": "", "a/go.mod": "", "apps/web/package.json": "", "tools/requirements-dev.txt": "",
		"a/b/c/Gemfile": "", "node_modules/x/Cargo.toml": "", ".cache/pom.xml": "",
		".git/config": remote("git@github.com:a/b.git") + remote("https://me:pw@GitLab.com/a/b"),
	}), Need{"go", "go.mod", nil, ""}, Need{"pypi", "tools/requirements-dev.txt", nil, ""}, Need{"npm", "apps/web/package.json", nil, ""},
		Need{"github-readonly", ".git/config", nil, "github.com:22"}, Need{"gitlab", ".git/config", nil, ""})
	for _, url := range []string{"https://github.com.a.test/x", "https://github.com@a.test/x", "github.com/x", "https://a.test/@github.com"} {
		expectNeeds(t, tree(t, map[string]string{".git/config": remote(url)}))
	}
}

func TestSurveyFollowsNoLinkOut(t *testing.T) {
	outside, project := tree(t, map[string]string{"go.mod": "", ".git/config": remote("https://github.com/a/b")}), t.TempDir()
	expectNeeds(t, outside, Need{"go", "go.mod", nil, ""}, Need{"github-readonly", ".git/config", []string{"github.com", "--methods", "POST", "--paths", "/a/b.git/*,/a/b/git-receive-pack"}, ""})
	err := errors.Join(os.Symlink(outside, project+"/sub"), os.Symlink(outside+"/go.mod", project+"/go.mod"),
		os.Symlink(outside+"/.git", project+"/.git"), syscall.Mkfifo(project+"/Gemfile", 0o600))
	if err != nil {
		t.Fatal(err)
	}
	expectNeeds(t, project)
}

func TestADirectoryNameStaysAComment(t *testing.T) {
	needs, _ := Survey(tree(t, map[string]string{"x\n\"@ai\", #/go.mod": ""}))
	dir := t.TempDir()
	err := listfile.Edit(dir, "default", func(e *listfile.Editor) error {
		_, err := addPresets(e, needs, nil)
		return err
	})
	set, _ := allowlists.Load(allowlists.Source{Dir: dir, Lists: []string{"default"}})
	if err != nil || !slices.Equal(set.Lists(), []string{"default", "@go"}) {
		t.Errorf("got %v, %v", set.Lists(), err)
	}
}

func TestCheckSchedule(t *testing.T) {
	for spec, ok := range map[string]bool{
		"0 2 * * *": true, "*/15 9-17/2 1,15 JAN mon-fri": true, "@daily": true,
		"": false, "daily": false, "0 2 * *": false, "0 24 * * *": false, "*/0 * * * *": false, "5-1 * * * *": false, "* * * * * reboot": false,
	} {
		if err := CheckSchedule(spec); (err == nil) != ok {
			t.Errorf("%q: %v", spec, err)
		}
	}
}

func TestCronWordSurvivesEveryCron(t *testing.T) {
	for _, word := range []string{"", "plain", "it's 100% $HOME `id` ~ #", `\%`, `\\%%\`, `a\'b`} {
		quoted := cronWord(word)
		if strings.Count(quoted, "%") != strings.Count(quoted, `\%`) || strings.Contains(quoted, `\\`) {
			t.Errorf("cron would change %s", quoted)
		}
		for _, text := range []string{quoted, strings.ReplaceAll(quoted, `\%`, "%")} {
			if out, err := exec.Command("/bin/sh", "-c", "printf '<%s>' "+text).Output(); err != nil || string(out) != "<"+word+">" {
				t.Errorf("%s gives %s, %v", text, out, err)
			}
		}
	}
}

func TestCronPath(t *testing.T) {
	long := strings.Repeat("x", 200)
	home := tree(t, map[string]string{
		"project/bin/node": "", "tools/node": "", "agents/agent": "",
		"1" + long + "/x": "", "2" + long + "/x": "", "3" + long + "/x": "", "4" + long + "/x": "",
	})
	dirs, _ := filepath.Glob(home + "/?x*")
	t.Setenv("PATH", strings.Join(slices.Concat([]string{".", home + "/project/bin", home + "/tools"}, dirs, []string{home + "/agents"}), ":"))
	opts := CronOptions{Paths: config.Paths{Home: home, Config: home + "/c", State: home + "/s"}, Dir: home + "/project", Schedule: "@daily", Timeout: "1h", Command: []string{"agent"}}
	line, notes, err := Cron(opts)
	if err != nil || len(line) > len("@daily ")+maxCommand || strings.Contains(line, "project/bin") || !strings.Contains(line, home+"/agents:") ||
		!strings.Contains(line, home+"/tools") || !strings.Contains(strings.Join(notes, "\n"), "for cron, PATH lacks") {
		t.Errorf("got %s, %q, %v", line, notes, err)
	}
	for _, command := range [][]string{{"missing"}, {"agent", "two\nlines"}, {"agent", strings.Repeat(long, 5)}} {
		opts.Command = command
		if line, _, err := Cron(opts); err == nil {
			t.Errorf("got %s", line)
		}
	}
}
