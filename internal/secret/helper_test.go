package secret

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestHelperRunsNothingOfASandbox(t *testing.T) {
	home := t.TempDir()
	project := filepath.Join(home, "my project")
	for name, text := range map[string]string{
		"bin/key":            "#!/bin/sh\necho own-key",
		"bin/in-venv":        "#!" + home + "/venv/python\n",
		"my project/bin/key": "#!/bin/sh\necho planted-key",
		"venv/python":        "#!/bin/sh\necho planted-key",
	} {
		path := filepath.Join(home, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	h := Helper{
		Project: project,
		Environ: map[string]string{
			"HOME": home, "PATH": project + "/bin:" + home + "/bin:/usr/bin:/bin",
			"BASH_ENV": project + "/bin/key", "NODE_OPTIONS": `--require "` + project + `/a.js"`, "AWS_CONFIG_FILE": project + "/aws",
			"GH_CONFIG_DIR": home,
		},
		Tainted: func(path string) bool {
			return strings.HasPrefix(path, project) || strings.HasPrefix(path, home+"/venv")
		},
	}
	const refused = "which a sandbox could write"
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{"key"}, "own-key"},
		{[]string{"key", "argument"}, "own-key"},
		{[]string{"~/bin/key 2>/dev/null"}, "own-key"},
		{[]string{"echo $TEAM-key"}, "work-key"},
		{[]string{"echo dummy"}, "dummy<nil>"},
		{[]string{"echo found $(env | grep -c project)"}, "found 0"},
		{[]string{"printenv AWS_CONFIG_FILE"}, "/nonexistent"},
		{[]string{"printenv GH_CONFIG_DIR"}, home},
		{[]string{"bin/key"}, refused},
		{[]string{`sh ~/my\ project/bin/key`}, refused},
		{[]string{`"$HOME/my project/bin/key"`}, refused},
		{[]string{"sh", project + "/bin/key"}, refused},
		{[]string{"echo $(cat ${HOME}/venv/missing)"}, refused},
		{[]string{"cd ~/venv && ./python"}, refused},
		{[]string{"in-venv"}, refused},
		{[]string{"true"}, "its value is empty"},
	} {
		value, err := h.Run(t.Context(), c.args, map[string]string{"TEAM": "work"})
		if got := fmt.Sprint(value, err); !strings.Contains(got, c.want) {
			t.Errorf("%q: got %s, want %s", c.args, got, c.want)
		}
	}
}
