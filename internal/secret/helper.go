package secret

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/textfile"
)

// A Helper runs the commands that an agent's settings name for its credential.
// They were written for the agent, and not with a sandbox in mind, so it refuses
// one that names a file which a sandbox could write.
type Helper struct {
	Project string
	Environ map[string]string
	Tainted func(path string) bool // a sandbox could write it, or choose where it leads
}

// Run returns the credential that a command prints. A single argument is a line
// for the shell. The command also gets the variables of more.
func (h Helper) Run(ctx context.Context, args []string, more map[string]string) (string, error) {
	h.Environ = maps.Collect(maps.All(h.Environ))
	maps.Copy(h.Environ, more)
	env := h.environment()
	for _, word := range h.words(args) {
		if path := h.taintedFile(word, env["PATH"]); path != "" {
			return "", fmt.Errorf("its command uses %s, which a sandbox could write", path)
		}
	}
	environ := []string{} // nil would mean this process's
	for name, value := range env {
		environ = append(environ, name+"="+value)
	}
	if len(args) > 1 { // the program must come from the cleaned PATH
		args = slices.Concat([]string{"/bin/sh", "-c", `exec "$@"`, "sh"}, args)
	}
	raw, err := output(ctx, args, environ)
	if err != nil {
		return "", err
	}
	value := strings.TrimSpace(string(raw))
	return value, check(value)
}

// environment takes a sandbox's folders, such as an active venv in the project,
// out of PATH, PYTHONPATH and their like.
func (h Helper) environment() map[string]string {
	env := map[string]string{}
	for name, value := range h.Environ {
		if strings.HasSuffix(name, "PATH") && value != "" {
			value = strings.Join(slices.DeleteFunc(filepath.SplitList(value), func(dir string) bool {
				return filepath.IsAbs(dir) && h.Tainted(dir)
			}), ":")
			if value == "" {
				continue
			}
		}
		env[name] = value
	}
	return env
}

// words returns all that may name a file in a command, and some more.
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
