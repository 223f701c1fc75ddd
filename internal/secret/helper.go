package secret

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/internal/text/textfile"
)

// A Helper runs the user's commands that print a credential. It refuses one that
// names a file which a sandbox could write.
type Helper struct {
	Project string
	Environ map[string]string
	Tainted func(path string) bool // a sandbox could write it, or choose where it leads
	DryRun  bool                   // a command that passes the checks is not run, and gives a made-up value
}

// Run returns the credential that a command prints. The command also gets the variables of more.
func (h Helper) Run(ctx context.Context, args []string, more map[string]string) (string, error) {
	h.Environ = maps.Collect(maps.All(h.Environ))
	maps.Copy(h.Environ, more)
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	cmd, err := h.Command(ctx, args)
	if err != nil {
		return "", err
	} else if h.DryRun {
		return rand.Text(), nil
	}
	// Stdin is left to the sandboxed command. A prompt can use the terminal.
	out := &limitedBuffer{}
	cmd.Stdout, cmd.Stderr = out, os.Stderr
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return "", fmt.Errorf("its command failed: %w", errors.Join(ctx.Err(), err))
	}
	text, err := textfile.Decode(out.data)
	if err != nil {
		return "", err
	}
	value := strings.TrimSpace(text)
	return value, checkLine(value)
}

// Command returns one of the user's commands, unless a sandbox could steer it. A single argument is a line for the shell.
func (h Helper) Command(ctx context.Context, args []string) (*exec.Cmd, error) {
	env := h.environment()
	for _, word := range h.words(args) {
		if path := h.taintedFile(word, env["PATH"]); path != "" {
			return nil, fmt.Errorf("its command uses %s, which a sandbox could write", path)
		}
	}
	if len(args) > 1 { // the program must come from the cleaned PATH
		args = slices.Concat([]string{`exec "$@"`, "sh"}, args)
	}
	cmd := exec.CommandContext(ctx, "/bin/sh", append([]string{"-c"}, args...)...)
	cmd.Dir = "/"               // in the project, a sandbox's files could change what it does
	cmd.WaitDelay = time.Second // an agent that it leaves running may hold its pipes
	cmd.Env = []string{}        // nil would mean this process's
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd, nil
}

// accountPrefixes start the names of variables that tell a tool where its logins are.
var accountPrefixes = []string{"AWS_", "AZURE_", "CLOUDSDK_", "GH_", "GNUPGHOME", "GOOGLE_", "KUBECONFIG", "OP_", "PASSWORD_STORE_", "VAULT_"}

// environment leaves out the variables that point to a sandbox's files, such as an
// active venv in the project, BASH_ENV or NODE_OPTIONS. PATH and its like keep their
// other directories.
func (h Helper) environment() map[string]string {
	tainted := func(path string) bool { return filepath.IsAbs(path) && h.Tainted(path) }
	env := map[string]string{}
	for name, value := range h.Environ {
		switch list := filepath.SplitList(value); {
		case name == "HOME", // programs would find it anyway
			!slices.ContainsFunc(list, tainted) && !slices.ContainsFunc(h.words([]string{value}), tainted):
			env[name] = value
		case slices.ContainsFunc(accountPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }):
			env[name] = "/nonexistent" // if it were unset, the tool would use another account
		case strings.HasSuffix(name, "PATH"):
			if list = slices.DeleteFunc(list, tainted); len(list) > 0 {
				env[name] = strings.Join(list, ":")
			}
		}
	}
	return env
}

// words returns every part of a command that may name a file. It errs towards too many.
func (h Helper) words(args []string) []string {
	line := os.Expand(strings.Join(args, " "), func(name string) string { return h.Environ[name] })
	quoted := strings.FieldsFunc(line, func(r rune) bool { return r == '"' || r == '\'' })
	bare := strings.FieldsFunc(strings.NewReplacer(`"`, "", "'", "", `\ `, "\x00").Replace(line), func(r rune) bool {
		return strings.ContainsRune(" \t\n;|&<>()`=", r)
	})
	words := slices.Concat(args, quoted, bare)
	for i, word := range words {
		if rest, ok := strings.CutPrefix(word, "~/"); ok {
			word = filepath.Join(h.Environ["HOME"], rest)
		}
		words[i] = strings.ReplaceAll(word, "\x00", " ")
	}
	return words
}

// taintedFile returns the file that a word leads to, or that file's interpreter,
// if a sandbox could write it.
func (h Helper) taintedFile(word, searchPath string) string {
	paths := []string{word}
	if !filepath.IsAbs(word) {
		// The command runs in /, but the agent would have run it in the project.
		dirs := []string{h.Project}
		if !strings.Contains(word, "/") {
			dirs = filepath.SplitList(searchPath)
		}
		paths = nil
		for _, dir := range dirs {
			if path := filepath.Join("/", dir, word); isFile(path) {
				paths = append(paths, path)
			}
		}
	}
	for _, path := range paths {
		for _, file := range append([]string{path}, interpreter(path)...) {
			if filepath.IsAbs(file) && h.Tainted(file) {
				return file
			}
		}
	}
	return ""
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// interpreter returns the words of a script's #! line.
func interpreter(path string) []string {
	if !isFile(path) {
		return nil
	}
	text, _ := textfile.Read(path, 1<<20)
	line, _, _ := strings.Cut(string(text), "\n")
	if line, ok := strings.CutPrefix(line, "#!"); ok {
		return strings.Fields(line)
	}
	return nil
}

type limitedBuffer struct{ data []byte }

func (l *limitedBuffer) Write(p []byte) (int, error) {
	if l.data = append(l.data, p...); len(l.data) > maxLength {
		return 0, errors.New("it prints too much")
	}
	return len(p), nil
}
