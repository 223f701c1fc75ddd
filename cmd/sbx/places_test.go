package main

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"sbx/internal/dev/testnet"
	"sbx/internal/dev/testplace"
	"sbx/internal/text/environ"
)

// guestVariable passes the guest on to the tests that run again in a closed network.
const guestVariable = "SBX_TEST_GUEST"

// TestPlaces is the conformance suite. Each place runs every script of testdata/places, and those in
// the folder of its name. A place has one closed network, so its scripts take turns.
func TestPlaces(t *testing.T) {
	if os.Getenv(testplace.UserVariable) == "" || os.Geteuid() != 0 {
		testnet.LeaveTo(t, testnet.StepPlaces, "it needs root and an ordinary user, and takes minutes")
	}
	sbx, err := binary()
	if err != nil {
		t.Fatal(err)
	}
	guest := os.Getenv(guestVariable)
	if guest == "" {
		guest = testplace.GuestFile(filepath.Join(t.TempDir(), "sbx"))
		if err := testplace.BuildGuest(sbx, guest); err != nil {
			t.Fatal(err)
		}
		t.Setenv(guestVariable, guest)
	}
	for _, name := range testplace.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The rest of docker-far's code is that of docker and of k8s, which run every script.
			pattern := map[string]string{"docker-far": "files|process"}[name]
			// These get a release's guest, and the others sbx itself, as after `go install`.
			programs := []string{sbx}
			if name == "k8s" || name == "e2b" || name == "docker" {
				programs = append(programs, guest)
			}
			testnet.Run(t, func(n *testnet.Network) { testPlace(t, n, name, programs, pattern, scriptTimeout) })
		})
	}
}

// testPlace runs the scripts whose names match pattern, unless SBX_TEST_SCRIPTS has another.
// The first of programs is sbx.
func testPlace(t *testing.T, n *testnet.Network, name string, programs []string, pattern string, timeout time.Duration) {
	p, err := testplace.Start(n, name, append(programs, filepath.Join(repository, "testdata", "places"),
		filepath.Join(repository, "docs", "examples"), filepath.Join(repository, "testdata", "vm", "machine"))...)
	if errors.Is(err, testplace.ErrLacks) {
		testnet.Lacks(t, err.Error())
	} else if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	own, _ := filepath.Glob(filepath.Join(p.Dir, "places", name, "*.txtar"))
	common, _ := filepath.Glob(filepath.Join(p.Dir, "places", "*.txtar"))
	conditions := map[string]bool{"sent": p.Sent, "own-system": p.OwnSystem, "captures": p.Captures, "image": strings.HasSuffix(p.On, testplace.ToolsImage)}
	for _, other := range append(testplace.Names(), testplace.VM) {
		conditions[other] = other == name
	}
	wanted := regexp.MustCompile(cmp.Or(os.Getenv("SBX_TEST_SCRIPTS"), pattern))
	for _, file := range append(common, own...) {
		if script := strings.TrimSuffix(filepath.Base(file), ".txtar"); wanted.MatchString(script) {
			t.Run(script, func(t *testing.T) {
				n.Forget()
				runPlaceScript(t, n, p, file, filepath.Join(p.Dir, filepath.Base(programs[0])), conditions, timeout)
			})
		}
	}
}

func runPlaceScript(t *testing.T, n *testnet.Network, p *testplace.Place, file, sbx string, conditions map[string]bool, timeout time.Duration) {
	engine, _, _ := strings.Cut(p.On, ":")
	s := &script{t: t, network: n, sbx: sbx}
	testscript.RunT(inline{t}, testscript.Params{
		Files: []string{file}, Cmds: s.commands(), RequireUniqueNames: true, Deadline: time.Now().Add(timeout),
		Setup: func(env *testscript.Env) error {
			err := s.setup(env)
			env.Vars = append(env.Vars, p.Env...)
			env.Vars = append(env.Vars, "ON="+p.On, "ENGINE="+engine, "PLACE_DIR="+p.Dir, "TOOLS="+testnet.Tools(), "EXAMPLES="+filepath.Join(p.Dir, "examples"),
				"PATH="+env.WorkDir+"/bin:"+environ.Get(p.Env, "PATH"))
			return err
		},
		Condition: func(name string) (bool, error) {
			if holds, known := conditions[name]; known {
				return holds, nil
			}
			return condition(name)
		},
	})
}
