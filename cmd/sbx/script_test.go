package main

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"sbx/internal/dev/testnet"
)

const (
	repository = "../.."

	// binaryVariable names an sbx to test in place of a fresh build.
	binaryVariable = "SBX_TEST_BINARY"

	scriptTimeout = 3 * time.Minute
)

// buildDir holds the sbx under test, if this process built it.
var buildDir string

func TestMain(m *testing.M) {
	testnet.HeedSignals()
	m.Run()
	os.RemoveAll(buildDir)
}

// binary builds sbx once, with the race detector if the tests have it. The
// processes that run the scripts inherit the variable.
var binary = sync.OnceValues(func() (path string, err error) {
	if path := os.Getenv(binaryVariable); path != "" {
		return filepath.Abs(path)
	}
	if buildDir, err = os.MkdirTemp("", "sbx-build"); err != nil {
		return "", err
	}
	path = filepath.Join(buildDir, "sbx")
	build := exec.Command("go", "build", "-buildvcs=false", fmt.Sprint("-race=", testnet.Race()), "-o", path, ".")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s", build, err, out)
	}
	return path, os.Setenv(binaryVariable, path)
})

// TestScripts runs each script of testdata in a closed network of its own.
// docs/testing.md describes what a script finds there.
func TestScripts(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(repository, "testdata", "*.txtar"))
	if len(files) == 0 {
		t.Fatal("no scripts in testdata")
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txtar"), func(t *testing.T) {
			t.Parallel()
			runScript(t, file, scriptTimeout)
		})
	}
}

// runScript runs one file, with env added to its variables.
func runScript(t *testing.T, file string, timeout time.Duration, env ...string) {
	sbx, err := binary()
	if err != nil {
		t.Fatal(err)
	}
	// Read out here, where go test sees that its cached result depends on them.
	readme, _ := os.ReadFile(filepath.Join(repository, "README.md"))
	guide, _ := os.ReadFile(filepath.Join(repository, "docs", "guide.md"))
	testnet.Run(t, func(n *testnet.Network) {
		s := &script{t: t, network: n, sbx: sbx, readme: string(readme), guide: string(guide), env: env}
		testscript.RunT(inline{t}, testscript.Params{
			Files:              []string{file},
			Setup:              s.setup,
			Cmds:               s.commands(),
			Condition:          condition,
			RequireUniqueNames: true,
			Deadline:           time.Now().Add(timeout),
		})
	})
}

func condition(name string) (bool, error) {
	if name != "root" {
		return false, fmt.Errorf("unknown condition %q", name)
	}
	return os.Geteuid() == 0, nil
}

// inline runs a script as the test itself, not as a subtest of it.
type inline struct{ *testing.T }

func (i inline) Run(_ string, f func(testscript.T)) { f(i) }
func (inline) Parallel()                            {}
func (inline) Verbose() bool                        { return os.Getenv("SBX_TEST_TRACE") != "" }

// Skip is a script's `skip`. Only `[short] skip 'slow'` is allowed under CI=true.
func (i inline) Skip(reason ...any) {
	if len(reason) == 1 && reason[0] == "slow" {
		testnet.Slow(i.T)
	}
	testnet.Lacks(i.T, fmt.Sprint(reason...))
}

// A script is the surroundings of one file of testdata.
type script struct {
	t       *testing.T
	network *testnet.Network
	sbx     string
	readme  string
	guide   string
	unused  []string // what useGuide has yet to be asked for
	env     []string
	shell   *shell   // between enter and leave
	browser *browser // from its first use

	mu    sync.Mutex
	heard []string // one line for each caller of a listener
}

// noAgent shadows any client that the machine has of its own.
const noAgent = "#!/bin/sh\necho \"this script must say: needs ${0##*/}\" >&2\nexit 127\n"

// unproxied runs a command that cannot know of the proxy.
const unproxied = `#!/bin/sh
unset http_proxy https_proxy all_proxy no_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY
exec "$@"
`

// setup gives the script a user of its own: a home, a project in it, and only
// the variables named here.
func (s *script) setup(env *testscript.Env) error {
	bin := filepath.Join(env.WorkDir, "bin")
	home := filepath.Join(env.WorkDir, "home")
	env.Cd = filepath.Join(home, "project")
	for _, dir := range []string{bin, env.Cd} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	if err := os.Symlink(s.sbx, filepath.Join(bin, "sbx")); err != nil {
		return err
	}
	for name, text := range map[string]string{"claude": noAgent, "codex": noAgent, "gemini": noAgent, "unproxied": unproxied} {
		if err := os.WriteFile(filepath.Join(bin, name), []byte(text), 0o755); err != nil {
			return err
		}
	}
	env.Setenv("PATH", bin+":/usr/local/bin:/usr/bin:/bin")
	env.Setenv("HOME", home)
	env.Setenv("PROJECT", env.Cd)
	env.Setenv("LISTS", filepath.Join(home, ".config", "sbx", "allowlists"))
	examples, err := filepath.Abs(filepath.Join(repository, "docs", "examples"))
	if err != nil {
		return err
	}
	env.Setenv("EXAMPLES", examples)
	env.Setenv("LANG", "C.UTF-8")
	if u, err := user.Current(); err == nil {
		env.Setenv("USER", u.Username)
	}
	env.Vars = slices.Concat(env.Vars, s.network.Env(), s.env)

	// A script that expects sbx to fail would not notice a race by the exit code.
	races := filepath.Join(env.WorkDir, "race")
	env.Setenv("GORACE", "atexit_sleep_ms=0 log_path="+races)
	env.Defer(func() {
		reports, _ := filepath.Glob(races + ".[0-9]*")
		for _, file := range reports {
			report, _ := os.ReadFile(file)
			s.t.Errorf("sbx has a data race:\n%s", report)
		}
	})
	return nil
}
