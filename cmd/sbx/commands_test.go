package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/dev/testnet"
)

type command = func(ts *testscript.TestScript, negated bool, args []string)

const browserUsage = "browser login FILE | open PAGE | see TEXT | follow TEXT | press LABEL [TEXT] | type LABEL [VALUE] | holds EXPRESSION | console"

// commands are what scripts have beyond testscript's own.
func (s *script) commands() map[string]command {
	return map[string]command{
		"await":    usage("await [-within=DURATION] PATTERN FILE", 2, await),
		"backdate": usage("backdate FILE", 1, backdate),
		"browser":  usage(browserUsage, 1, s.browse),
		"exits":    usage("exits CODE PROGRAM [ARG...]", 2, exits),
		"guide":    usage(guideUsage, 1, s.useGuide),
		"listen":   usage("listen VARIABLE tcp|udp|unix ADDRESS", 3, s.listen),
		"model":    usage("model VARIABLE", 1, s.model),
		"needs":    usage("needs PROGRAM...", 1, s.needs),
		"readme":   usage("readme PREFIX", 1, s.runReadme),
		"seen":     usage("seen dns|origins|credentials|api|transcripts|listeners", 1, s.seen),
		"serve":    usage("serve sshd|postgres|squid", 1, s.serve),
		"until":    usage("until PATTERN PROGRAM [ARG...]", 2, until),
		"forget":   usage("forget", 0, s.forget),
		"enter":    usage("enter [FLAG...]", 0, s.enter),
		"inside":   s.inside,
		"leave":    usage("leave [CODE]", 0, s.leave),
	}
}

// usage makes a command that takes at least so many arguments, and no "!".
func usage(line string, least int, run func(*testscript.TestScript, []string)) command {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < least {
			ts.Fatalf("usage: %s", line)
		}
		run(ts, args)
	}
}

// await waits until a file exists and matches a pattern.
func await(ts *testscript.TestScript, args []string) {
	limit := 30 * time.Second
	if text, ok := strings.CutPrefix(args[0], "-within="); ok && len(args) > 2 {
		var err error
		limit, err = time.ParseDuration(text)
		ts.Check(err)
		args = args[1:]
	}
	pattern, err := regexp.Compile("(?m)" + args[0])
	ts.Check(err)
	for deadline := time.Now().Add(limit); ; time.Sleep(10 * time.Millisecond) {
		late := time.Now().After(deadline)
		text, err := os.ReadFile(ts.MkAbs(args[1]))
		switch {
		case err == nil && pattern.Match(text):
			return
		case late && err != nil:
			ts.Fatalf("after %v: %v", limit, err)
		case late:
			ts.Fatalf("after %v, no match for %#q in %s:\n%s", limit, args[0], args[1], text)
		}
	}
}

// exits is exec, for a program that must end with the given code.
func exits(ts *testscript.TestScript, args []string) {
	want, err := strconv.Atoi(args[0])
	ts.Check(err)
	got := 0
	err = ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if got != want {
		ts.Fatalf("exit code %d, want %d", got, want)
	}
}

// needs puts programs on the script's PATH, or skips the script.
func (s *script) needs(ts *testscript.TestScript, programs []string) {
	for _, name := range programs {
		path := ts.Getenv("PATH")
		has := func(dir string) bool {
			_, err := exec.LookPath(filepath.Join(dir, name))
			return err == nil
		}
		switch {
		case slices.Contains([]string{"claude", "codex", "gemini", "mise", "pnpm", "yarn", "uv"}, name):
			ts.Setenv("PATH", filepath.Dir(testnet.Installed(s.t, name))+":"+path)
		case name == "cargo":
			s.addCargo(ts)
		case name == "go":
			if _, err := exec.LookPath(name); err != nil {
				testnet.LeaveTo(s.t, testnet.StepTest, "go is not on this user's PATH")
			}
			ts.Setenv("PATH", path+":"+filepath.Dir(testnet.Program(s.t, name)))
		case pythonModules[name] != "":
			if ts.Exec("python3", "-c", "import "+pythonModules[name]) != nil {
				testnet.Lacks(s.t, name+" is not installed")
			}
		case !slices.ContainsFunc(filepath.SplitList(path), has):
			ts.Setenv("PATH", path+":"+filepath.Dir(testnet.Program(s.t, name)))
		}
	}
}

// pythonModules are what Debian's packages add to its Python.
var pythonModules = map[string]string{"python3-venv": "ensurepip", "python3-pymongo": "pymongo, dns"}

// addCargo lays out the user's Rust in the script's home, as rustup would. Without
// rustup, the script takes the system's cargo.
func (s *script) addCargo(ts *testscript.TestScript) {
	rustup, err := exec.LookPath("rustup")
	if err != nil {
		if _, err := exec.LookPath("cargo"); err != nil {
			testnet.LeaveTo(s.t, testnet.StepTest, "neither rustup nor cargo is on this user's PATH")
		}
		return
	}
	toolchains, err := exec.Command(rustup, "show", "home").Output()
	ts.Check(err)
	bin := filepath.Join(ts.Getenv("HOME"), ".cargo", "bin")
	ts.Check(os.Symlink(strings.TrimSpace(string(toolchains)), filepath.Join(ts.Getenv("HOME"), ".rustup")))
	ts.Check(os.MkdirAll(bin, 0o755))
	ts.Check(ts.Exec("cp", rustup, bin))
	for _, name := range []string{"cargo", "rustc"} {
		ts.Check(os.Symlink("rustup", filepath.Join(bin, name)))
	}
	ts.Setenv("PATH", bin+":"+ts.Getenv("PATH"))
}

// runReadme gives a shell the README's first line that starts with a prefix.
func (s *script) runReadme(ts *testscript.TestScript, args []string) {
	for line := range strings.Lines(s.readme) {
		if strings.HasPrefix(line, args[0]) {
			ts.Logf("%s", line)
			ts.Check(ts.Exec("sh", "-c", line))
			return
		}
	}
	ts.Fatalf("no line of README.md starts with %q", args[0])
}

// listen serves on the host's side until the script ends, and answers every
// caller with "hello from the host". It sets VARIABLE to the address, and
// VARIABLE_PORT to its port. A Unix address that starts with @ is abstract.
func (s *script) listen(ts *testscript.TestScript, args []string) {
	variable, network, address := args[0], args[1], args[2]
	if network == "unix" && !strings.HasPrefix(address, "@") {
		address = ts.MkAbs(address)
	}
	greet := func() []byte {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.heard = append(s.heard, variable)
		return []byte("hello from the host\n")
	}
	var bound net.Addr
	if network == "udp" {
		conn, err := net.ListenPacket(network, address)
		ts.Check(err)
		ts.Defer(func() { conn.Close() })
		bound = conn.LocalAddr()
		go answerPackets(conn, greet)
	} else {
		l, err := net.Listen(network, address)
		ts.Check(err)
		ts.Defer(func() { l.Close() })
		bound = l.Addr()
		go answerStreams(l, greet)
	}
	ts.Setenv(variable, bound.String())
	if _, port, err := net.SplitHostPort(bound.String()); err == nil {
		ts.Setenv(variable+"_PORT", port)
	}
}

func answerPackets(conn net.PacketConn, greet func() []byte) {
	for buf := make([]byte, 1500); ; {
		_, caller, err := conn.ReadFrom(buf)
		if err != nil {
			return
		}
		_, _ = conn.WriteTo(greet(), caller)
	}
}

func answerStreams(l net.Listener, greet func() []byte) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		_, _ = conn.Write(greet())
		// Closing with the request unread would reset the connection.
		if half, ok := conn.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite()
		}
		go func() {
			_, _ = io.Copy(io.Discard, conn)
			conn.Close()
		}()
	}
}

// seen prints what one kind of server has seen, a line for each event.
func (s *script) seen(ts *testscript.TestScript, args []string) {
	var lines []string
	switch args[0] {
	case "dns":
		lines = s.network.Questions()
	case "origins":
		for _, v := range s.network.Visits() {
			lines = append(lines, v.Method+" "+v.URL)
		}
	case "credentials":
		for _, v := range s.network.Visits() {
			lines = append(lines, v.URL+" authorization="+v.Authorization)
		}
	case "transcripts":
		lines = s.network.Transcripts()
	case "api":
		for _, c := range s.network.Calls() {
			lines = append(lines, fmt.Sprintf("%s key=%s authorization=%s", c.Path, c.APIKey, c.Authorization))
		}
	case "listeners":
		s.mu.Lock()
		defer s.mu.Unlock()
		lines = s.heard
	default:
		ts.Fatalf("nothing is recorded of %q", args[0])
	}
	out := ts.Stdout() // replaces the last command's output, even with no lines
	for _, line := range lines {
		fmt.Fprintln(out, line)
	}
}

// forget empties what seen prints.
func (s *script) forget(*testscript.TestScript, []string) {
	s.network.Forget()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heard = nil
}

// until runs a program again and again, until its stdout matches.
func until(ts *testscript.TestScript, args []string) {
	pattern, err := regexp.Compile("(?m)" + args[0])
	ts.Check(err)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if _ = ts.Exec(args[1], args[2:]...); pattern.MatchString(ts.ReadFile("stdout")) {
			return
		} else if time.Now().After(deadline) {
			ts.Fatalf("no match for %#q", args[0])
		}
	}
}

// backdate logs a run with a request for each line of a file: a time, a verdict and a host.
func backdate(ts *testscript.TestScript, args []string) {
	db, err := audit.Open(ts.Getenv("HOME") + "/.local/state/sbx/sbx.db")
	ts.Check(err)
	defer db.Close()
	run, err := db.StartRun(audit.Run{Mode: "enforce", Profile: "default", Lists: []string{"default"}, Project: ts.Getenv("PROJECT")})
	ts.Check(err)
	for line := range strings.Lines(ts.ReadFile(args[0])) {
		fields := strings.Fields(line)
		when, timeErr := time.Parse(time.RFC3339, fields[0])
		target, targetErr := allowlists.ParseTarget(fields[2], 443)
		ts.Check(errors.Join(timeErr, targetErr))
		decision := allowlists.NewSet(nil).Decide(allowlists.Query{Target: target})
		if fields[1] == "allowed" {
			decision = allowlists.Decision{Verdict: allowlists.Allowed, Reason: allowlists.ReasonListed}
		}
		finish, err := run.Begin(audit.Request{Time: when, Kind: "connect", Target: target, Decision: decision})
		ts.Check(err)
		finish(audit.Completion{})
	}
	ts.Check(run.End(audit.Ending{}))
}
