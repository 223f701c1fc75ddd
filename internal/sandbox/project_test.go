package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"sbx/internal/config"
)

func TestDescribeProjectFindsWhatNoPlanMayTouchAndWritesNothing(t *testing.T) {
	home, err := filepath.EvalSymlinks(t.TempDir())
	root := home + "/project"
	err = errors.Join(err, os.MkdirAll(root+"/.git", 0o755), os.WriteFile(root+"/.git/config", []byte("[core]\nhooksPath = scripts\n"), 0o644))
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("XDG_CONFIG_HOME", "")
	p, err := DescribeProject(config.Paths{Home: home, Config: root + "/own/config", State: root + "/own/state"}, root)
	if err != nil {
		t.Fatal(err)
	}
	if p.Root != root || !slices.Equal(p.Hidden, []string{"own/config", "own/state"}) {
		t.Errorf("root %s, hidden %q", p.Root, p.Hidden)
	}
	for name, want := range map[string]bool{"scripts": true, ".git/hooks": true, ".git/commondir": true, ".envrc": true, ".git": false} {
		if slices.Contains(p.Protected, name) != want {
			t.Errorf("%s protected: want %t, in %q", name, want, p.Protected)
		}
	}
	for _, name := range []string{"own", ".git/hooks"} {
		if _, err := os.Lstat(filepath.Join(root, name)); err == nil {
			t.Errorf("%s was made", name)
		}
	}
}
