package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func newPaths(t *testing.T) Paths {
	return Paths{Home: t.TempDir(), Config: t.TempDir(), State: t.TempDir()}
}

func TestFlagsOverrideTheProfile(t *testing.T) {
	paths := newPaths(t)
	writeFile(t, paths.File(), "[profile.nightly]\nlist = ['wide']\nread = ['/a']\ntimeout = '1h'\ndir = '/work'\n")
	flags := Flags{}.With("profile", "nightly").With("list", "narrow").With("read", "/b=c").With("timeout", "1m")
	s, err := Resolve(paths, Selection{Flags: flags, NoProject: true})
	if p := s.Profile; err != nil || !slices.Equal(p.Lists, []string{"narrow"}) ||
		!slices.Equal(p.Read, []string{"/a", "/b=c"}) || p.Timeout != time.Minute || p.Dir != "" {
		t.Errorf("got %+v, %v", p, err)
	}
	if _, err := Resolve(paths, Selection{Flags: Flags{}.With("profile", "other"), NoProject: true}); err == nil {
		t.Error("an undefined profile was resolved")
	}
}

func TestProjectCountsOnlyAsTrusted(t *testing.T) {
	paths, dir := newPaths(t), t.TempDir()
	file := filepath.Join(dir, projectConfigFile)
	writeFile(t, file, "[profile.ci]\nallow = ['a.test']\n")
	choice := Selection{Flags: Flags{}.With("profile", "ci").With("dir", dir)}
	if s, err := Resolve(paths, choice); err == nil || len(s.Profile.Rules) != 0 || len(s.Profile.Notices) != 1 {
		t.Errorf("before trust: got %+v, %v", s.Profile, err)
	}

	project, err := OpenProject(paths, dir)
	if err != nil {
		t.Fatal(err)
	}
	if err := project.Pin(); err != nil {
		t.Fatal(err)
	}
	if s, err := Resolve(paths, choice); err != nil || len(s.Profile.Rules) != 1 || s.Profile.Dir != dir {
		t.Errorf("trusted: got %+v, %v", s.Profile, err)
	}

	writeFile(t, file, "[profile.ci]\nallow = ['b.test']\n")
	if _, err := Resolve(paths, choice); err == nil || !strings.Contains(err.Error(), "has changed") {
		t.Errorf("after a change: got %v", err)
	}
}
