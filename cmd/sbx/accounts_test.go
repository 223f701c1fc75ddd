package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"sbx/internal/dev/testnet"
)

// An account is one way to set up an agent's client. $HOME in its texts is the
// scratch home, and the project is $HOME/project.
type account struct {
	name  string
	files map[string]string // below the home, or below /etc in a mount namespace; scripts are executable
	env   []string          // the shell's variables
	given []string          // variables that sbx gets by --env-file, and the client outside from its shell
	args  []string          // the client's, before the prompt
	flags []string          // for sbx run

	terminal bool // the client is interactive, and does not get the table's args
	wrapped  bool // a script of another name starts the client

	// want is what the mock sees, outside and inside. If its Model is empty, the
	// two only have to agree.
	want testnet.Prompt

	secrets []string // what must not be readable inside, besides want.Credential
	exposed bool     // want.Credential cannot be concealed
	stops   string   // if set, sbx must refuse with these words, and ask no model
}

// An accountTable has the accounts of one client.
type accountTable struct {
	args     []string // that make it answer one prompt
	env      []string
	accounts []account
}

// accountTables is filled by a file for each client.
var accountTables = map[string]accountTable{}

// TestAccounts checks that a real client uses the same host, credential and
// model inside sbx as outside.
func TestAccounts(t *testing.T) {
	sbx, err := binary()
	if err != nil {
		t.Fatal(err)
	}
	for client, table := range accountTables {
		for _, a := range table.accounts {
			t.Run(client+"/"+a.name, func(t *testing.T) {
				if client == "gemini" { // it takes seconds to start
					testnet.Slow(t)
				}
				t.Parallel()
				program := testnet.Installed(t, client)
				testnet.Run(t, func(n *testnet.Network) { a.compare(t, n, sbx, program, table) })
			})
		}
	}
}

// showReadable starts a client after it has printed all that the client could read.
const showReadable = "#!/bin/sh\nenv\ngrep -RIhs '' \"$HOME\" /etc/claude-code /etc/codex\necho END OF READABLE\nexec %s \"$@\"\n"

func (a account) compare(t *testing.T, n *testnet.Network, sbx, program string, table accountTable) {
	u := newAccountUser(t, n, a)
	name := filepath.Base(program)
	if a.wrapped {
		name = "nightly.sh"
	}
	u.write(filepath.Join(u.dir, "bin", name), fmt.Sprintf(showReadable, program))
	u.write(filepath.Join(u.home, "project", "keys.env"), strings.Join(a.given, "\n")+"\n")
	if u.terminal = a.terminal; a.terminal {
		table.args = nil
	}
	command := slices.Concat([]string{name}, table.args, a.args, []string{"say: hello"})

	// Inside comes first, since the client outside changes its files.
	run := []string{sbx, "run", "--read", testnet.Tools(), "--allow", a.want.Host}
	if a.given != nil {
		run = append(run, "--env-file", "keys.env")
	}
	inside, insideOutput := u.firstPrompt(slices.Concat(table.env, a.env), slices.Concat(run, a.flags, []string{"--"}, command))
	outside, outsideOutput := u.firstPrompt(slices.Concat(table.env, a.env, a.given), command)

	want := a.want
	if want.Model == "" {
		want.Model = outside.Model
	}
	if outside != want {
		t.Fatalf("outside, the mock saw %+v, want %+v\n%s", outside, want, afterReadable(outsideOutput))
	}
	if a.stops != "" {
		if inside != (testnet.Prompt{}) || !strings.Contains(insideOutput, a.stops) {
			t.Fatalf("the mock saw %+v, but sbx should stop with %q\n%s", inside, a.stops, afterReadable(insideOutput))
		}
		return
	}
	if inside != want {
		t.Errorf("inside, the mock saw %+v, want %+v\n%s", inside, want, afterReadable(insideOutput))
	}
	secrets := a.secrets
	if !a.exposed {
		secrets = slices.Concat(secrets, strings.Fields(want.Credential))
	}
	for _, secret := range secrets {
		if !strings.Contains(outsideOutput, secret) {
			t.Errorf("the search does not find %s even outside", secret)
		}
		if strings.Contains(insideOutput, secret) {
			t.Errorf("%s is readable inside", secret)
		}
	}
}

func afterReadable(output string) string {
	if _, rest, ok := strings.Cut(output, "END OF READABLE\n"); ok {
		return rest
	}
	return output
}

// An accountUser has a scratch home with an account's files in it.
type accountUser struct {
	t         *testing.T
	network   *testnet.Network
	dir, home string
	prefix    []string // of each command
	terminal  bool
}

func newAccountUser(t *testing.T, n *testnet.Network, a account) *accountUser {
	u := &accountUser{t: t, network: n, dir: t.TempDir()}
	u.home = filepath.Join(u.dir, "home")
	for name, text := range a.files {
		root := u.home
		if strings.HasPrefix(name, "/etc/") {
			root = u.dir
			u.replaceEtc()
		}
		u.write(filepath.Join(root, name), text)
	}
	return u
}

// replaceEtc gives commands a small /etc of their own.
func (u *accountUser) replaceEtc() {
	etc := filepath.Join(u.dir, "etc")
	for _, name := range []string{"passwd", "group", "hosts", "resolv.conf", "nsswitch.conf"} {
		text, _ := os.ReadFile("/etc/" + name) // one that is missing is as good as empty
		u.write(filepath.Join(etc, name), string(text))
	}
	u.prefix = []string{testnet.Program(u.t, "bwrap"), "--die-with-parent", "--dev-bind", "/", "/", "--bind", etc, "/etc"}
}

func (u *accountUser) expand(text string) string {
	return strings.ReplaceAll(text, "$HOME/", u.home+"/")
}

func (u *accountUser) write(path, text string) {
	mode := os.FileMode(0o644)
	if strings.HasPrefix(text, "#!") {
		mode = 0o755
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		u.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(u.expand(text)), mode); err != nil {
		u.t.Fatal(err)
	}
}

// firstPrompt runs a command to its end, and returns the first prompt that the
// mock got, if any.
func (u *accountUser) firstPrompt(env, command []string) (first testnet.Prompt, output string) {
	u.network.Forget()
	ctx, cancel := context.WithTimeout(u.t.Context(), time.Minute)
	defer cancel()
	args := slices.Concat(u.prefix, []string{"env", "HOME=" + u.home, "PATH=" + u.dir + "/bin:/usr/local/bin:/usr/bin:/bin"},
		u.network.Env(), env, command)
	for i, arg := range args {
		args[i] = u.expand(arg)
	}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = filepath.Join(u.home, "project"), []string{"LANG=C.UTF-8"}, time.Second
	run := cmd.CombinedOutput
	if u.terminal {
		run = func() ([]byte, error) { return u.untilPrompt(ctx, cmd) }
	}
	text, err := run() // a client fails where the mock refuses its provider's protocol
	if prompts := u.network.Prompts(); len(prompts) > 0 {
		first = prompts[0]
	}
	return first, fmt.Sprintf("%s\nended with: %v", text, err)
}

// untilPrompt runs a command in a terminal, and ends it once the mock has a prompt.
func (u *accountUser) untilPrompt(ctx context.Context, cmd *exec.Cmd) ([]byte, error) {
	cmd.Env = append(cmd.Env, "TERM=xterm")
	screen, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 200})
	if err != nil {
		return nil, err
	}
	defer screen.Close()
	go func() {
		for ctx.Err() == nil && len(u.network.Prompts()) == 0 {
			time.Sleep(10 * time.Millisecond)
		}
		_ = cmd.Process.Signal(syscall.SIGTERM) // it may have ended
	}()
	text, _ := io.ReadAll(screen) // a terminal ends with an error
	return text, cmd.Wait()
}
