package guest

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/backend/wire"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/sandbox"
	"sbx/launcher"
)

// kitDir returns the directory with this program, and with its libraries if it was started through them.
func kitDir() string {
	self, _ := os.Executable() // without /proc, the launcher says so
	return filepath.Dir(self)
}

// self returns how to start this program again, or nil for the usual way.
func self() []string {
	if program, _ := os.Executable(); filepath.Base(program) != wire.Loader {
		return nil
	}
	return wire.ThroughLoader(kitDir())
}

// placePath returns the place's PATH, as far as a sandbox there can see it.
func (g *guest) placePath() string {
	dirs := filepath.SplitList(cmp.Or(os.Getenv("PATH"), "/usr/local/bin:/usr/bin:/bin"))
	return strings.Join(slices.DeleteFunc(dirs, func(dir string) bool { return !g.isVisible(dir) }), ":")
}

func (g *guest) isVisible(path string) bool {
	return g.open.Enclosure != nil || launcher.InSystem(path) && launcher.InSystem(config.RealPath(path))
}

func (g *guest) hasProgram(name string) bool {
	return slices.ContainsFunc(filepath.SplitList(g.placePath()), func(dir string) bool {
		if filepath.IsAbs(name) {
			dir = ""
		}
		path, err := exec.LookPath(filepath.Join(dir, name))
		return err == nil && g.isVisible(path)
	})
}

func (g *guest) checkNeeds() error {
	for _, name := range g.open.Needs {
		if !g.hasProgram(name) {
			return hint.With(fmt.Errorf("a hook of the agent's would guard nothing, since %s is not there", name), "install it there, or use an image that has it")
		}
	}
	return nil
}

// environment adds the place's PATH to the variables of the host's making, and an image's other ones.
func (g *guest) environment(fromHost []string) (env []string) {
	if g.open.Enclosure != nil {
		env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
			name, _, _ := strings.Cut(variable, "=")
			isSet := slices.ContainsFunc(fromHost, func(other string) bool { return strings.HasPrefix(other, name+"=") })
			return isSet || strings.HasSuffix(strings.ToLower(name), "_proxy") || strings.HasPrefix(name, "KUBERNETES_") || name == wire.NodeVariable
		})
	}
	for _, variable := range fromHost {
		if strings.HasPrefix(variable, "PATH=") {
			variable = strings.Replace(variable, sandbox.PlacePath, g.placePath(), 1)
		}
		env = append(env, variable)
	}
	return env
}
