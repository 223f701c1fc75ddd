package scaffold

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/internal/hint"
)

// maxCommand is the longest command that Debian's cron takes.
const maxCommand = 998

const envTemplate = `# Variables for the runs that cron starts, as NAME=VALUE. Cron knows nothing of
# your shell, and a login expires, so put a lasting credential here. For Claude
# Code, "claude setup-token" prints one.
#
# CLAUDE_CODE_OAUTH_TOKEN=
# ANTHROPIC_API_KEY=
# ANTHROPIC_AUTH_TOKEN=
# CODEX_API_KEY=
# GEMINI_API_KEY=
`

// CronOptions describe a run that cron is to start.
type CronOptions struct {
	Paths          config.Paths
	Program        string // how this sbx was called: os.Args[0]
	Dir            string // the project
	Schedule       string // as CheckSchedule accepts it
	Timeout, Retry string
	Agent          string // that Command starts; if it is "", Cron looks into a script
	PromptFile     string
	List           string   // "" for the profile's
	Command        []string // nil for an example
}

// Cron returns the crontab line, and what the user should know about it.
// It makes the file of variables that the line needs.
func Cron(opts CronOptions) (line string, notes []string, err error) {
	c := &cron{CronOptions: opts}
	if err := c.findProject(); err != nil {
		return "", nil, err
	}
	if err := c.findPrompt(); err != nil {
		return "", nil, err
	}
	c.findPath()
	if err := c.findAgent(); err != nil {
		return "", nil, err
	}
	words, err := c.words()
	if err != nil {
		return "", nil, err
	}
	command, err := c.fit(words)
	if err != nil {
		return "", nil, err
	}
	if err := c.makeFiles(); err != nil {
		return "", nil, err
	}
	return strings.Join(strings.Fields(opts.Schedule), " ") + " " + command, c.notes, nil
}

type cron struct {
	CronOptions
	path      []string // the directories of PATH
	essential []string // those that the command cannot start without
	venv      string   // the project's active virtual environment
	notes     []string
}

func (c *cron) notef(format string, args ...any) {
	c.notes = append(c.notes, fmt.Sprintf(format, args...))
}

func (c *cron) envFile() string { return filepath.Join(c.Paths.Config, "cron.env") }

func (c *cron) findProject() (err error) {
	const advice = "change to the project's folder, or name it with --dir"
	if c.Dir, err = filepath.Abs(c.Dir); err != nil {
		return err
	}
	if info, err := os.Stat(c.Dir); err != nil || !info.IsDir() {
		return hint.With(fmt.Errorf("the project %s is not a folder", c.Dir), advice)
	}
	if c.inProject(c.Paths.Home) {
		return hint.With(fmt.Errorf("the project would be %s, which holds all your files", c.Dir), advice)
	}
	return nil
}

func (c *cron) inProject(path string) bool {
	return slices.ContainsFunc([]string{path, resolved(path)}, func(path string) bool {
		return slices.ContainsFunc([]string{c.Dir, resolved(c.Dir)}, func(dir string) bool {
			return fstree.Within(filepath.Clean(path), dir)
		})
	})
}

func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// findPath keeps the user's PATH, where the agent finds its tools. A directory in
// the project is left out: a sandbox could plant a program there for the host.
func (c *cron) findPath() {
	c.essential = []string{"/usr/bin", "/bin"}
	venv := resolved(os.Getenv("VIRTUAL_ENV"))
	var all, leftOut []string
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), c.essential...) {
		dir = filepath.Clean(dir)
		switch info, err := os.Stat(dir); {
		case err != nil || !info.IsDir() || !filepath.IsAbs(dir) || slices.Contains(all, dir):
			continue
		case !c.inProject(dir):
			c.path = append(c.path, dir)
		case resolved(dir) == filepath.Join(venv, "bin") && fstree.Within(venv, resolved(c.Dir)):
			c.venv = venv // the run puts it on the sandbox's PATH
		default:
			leftOut = append(leftOut, dir)
		}
		all = append(all, dir)
	}
	if len(leftOut) > 0 {
		c.notef("PATH lacks the project's %s, where a sandbox could plant a program; for the sandbox alone, add after `run`: --env PATH=%s",
			strings.Join(leftOut, ", "), cronWord(strings.Join(all, ":")))
	}
}

// lookUp returns "" if the line's PATH has no such program.
func (c *cron) lookUp(name string) string {
	for _, dir := range c.path {
		if file, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return file
		}
	}
	return ""
}

func (c *cron) findAgent() error {
	example := len(c.Command) == 0
	if example {
		c.Command = exampleCommand(c.Agent, c.PromptFile == "")
	}
	if example && c.PromptFile == "" {
		c.notef("the prompt is an example; give --prompt-file, or your own command after --")
	}
	if err := c.nameAgent(); err != nil {
		return err
	}
	name := c.Command[0]
	for _, program := range []string{name, c.Agent, "node"} { // agents from npm start through it
		if file := c.lookUp(program); file != "" {
			c.essential = append(c.essential, filepath.Dir(file))
		}
	}
	if strings.Contains(name, "/") {
		if !filepath.IsAbs(name) {
			name = filepath.Join(c.Dir, name)
		}
		if _, err := exec.LookPath(name); err != nil {
			c.notef("%s is not a program yet, so the line will fail; check the path, and chmod +x it", name)
		}
		return nil
	} else if c.lookUp(name) != "" {
		return nil
	}
	switch file, err := exec.LookPath(name); {
	case err == nil:
		c.Command = append([]string{file}, c.Command[1:]...)
	case example:
		c.notef("%s is not on PATH, so the line will fail; install it, and print the line again", name)
	default:
		return hint.With(fmt.Errorf("there is no program %q on PATH", name), "install it, or give its full path")
	}
	return nil
}

// self prefers the name by which sbx was called: a package manager's link
// outlasts the version that it points to.
func (c *cron) self() (string, error) {
	path, err := os.Executable()
	if err != nil {
		return "", err
	}
	if called, err := exec.LookPath(c.Program); err == nil {
		if called, err = filepath.Abs(called); err == nil && resolved(called) == resolved(path) && !c.inProject(called) {
			path = called
		}
	}
	switch {
	case strings.Contains(path, "/go-build"):
		c.notef("%s is a temporary file of `go run`, so the line will not last; use `go install`, and print it again", path)
	case c.inProject(path):
		c.notef("%s is in the project, where a sandbox could replace it; install sbx elsewhere, and print the line again", path)
	}
	return path, nil
}

// words returns the line, quoted, from after its PATH.
func (c *cron) words() (words []string, err error) {
	sbx, err := c.self()
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"SBX_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"} {
		value := os.Getenv(name)
		if name == "SBX_HOME" && value != "" {
			value = filepath.Dir(c.Paths.Config) // it may be relative
		}
		if filepath.IsAbs(value) {
			words = append(words, name+"="+cronWord(value))
		}
	}
	if c.venv != "" {
		words = append(words, "VIRTUAL_ENV="+cronWord(c.venv))
	}
	args := []string{sbx, "run", "--exclusive", "--dir", c.Dir, "--env-file", c.envFile(), "--timeout", c.Timeout}
	for _, flag := range [][2]string{{"--retry", c.Retry}, {"--agent", c.Agent}, {"--prompt-file", c.PromptFile}, {"--list", c.List}} {
		if flag[1] != "" {
			args = append(args, flag[:]...)
		}
	}
	words = append(words, c.agentVariables()...)
	for _, arg := range slices.Concat(args, []string{"--"}, c.Command) {
		words = append(words, cronWord(arg))
	}
	return words, nil
}

// fit puts PATH before words, less its last directories if cron would refuse so
// long a line.
func (c *cron) fit(words []string) (string, error) {
	var dropped []string
	for i := len(c.path) - 1; ; i-- {
		command := "PATH=" + cronWord(strings.Join(c.path, ":")) + " " + strings.Join(words, " ")
		switch {
		case strings.ContainsFunc(command, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }):
			return "", hint.With(errors.New("a crontab line cannot hold a line break or another control character"),
				"put a long prompt in a file, and name that with --prompt-file")
		case len(command) <= maxCommand:
			if len(dropped) > 0 {
				c.notef("to keep the line short enough for cron, PATH lacks %s", strings.Join(dropped, ", "))
			}
			return command, nil
		case i < 0:
			return "", hint.With(fmt.Errorf("the command would be longer than cron's limit of %d bytes", maxCommand),
				"put a long prompt in a file for --prompt-file, and the agent's exported variables in "+c.envFile())
		case !slices.Contains(c.essential, c.path[i]):
			dropped, c.path = append(dropped, c.path[i]), slices.Delete(c.path, i, i+1)
		}
	}
}

func (c *cron) makeFiles() error {
	if err := os.MkdirAll(c.Paths.Config, 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(c.envFile(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		c.notef("the agent's credential goes in %s", c.envFile())
		return nil
	} else if err != nil {
		return err
	}
	_, err = f.WriteString(envTemplate)
	c.notef("made %s; put the agent's credential in it", c.envFile())
	return errors.Join(err, f.Close())
}
