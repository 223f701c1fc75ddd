package scaffold

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/agent"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/secret"
	"sbx/internal/text/environ"
	"sbx/internal/text/textfile"
)

// exampleCommand has the agent read its task from stdin, unless it is to have a prompt.
func exampleCommand(name string, withPrompt bool) []string {
	var prompt []string
	if withPrompt {
		prompt = []string{"fix the failing tests"}
	}
	switch name {
	case "codex":
		return slices.Concat([]string{name, "exec"}, prompt)
	case "gemini":
		return slices.Concat([]string{name, "--yolo"}, prompt)
	}
	return slices.Concat([]string{"claude", "-p"}, prompt, []string{"--dangerously-skip-permissions"})
}

// nameAgent leaves Agent set only for a script, and Retry only if there is an agent.
func (c *cron) nameAgent() error {
	a, wrapped, err := agent.Choose(c.Command[0], c.Agent)
	if err != nil {
		return err
	} else if a == nil {
		a, wrapped = agent.InScript(c.script()), true
	}
	switch {
	case a == nil:
		c.Retry = ""
		c.notef("if the command starts an agent, name that with --agent, so that it gets its login and --retry")
	case !wrapped:
		c.Agent = ""
	case c.Agent == "":
		c.Agent = a.Name
		c.notef("the command starts %s, so the line has --agent %[1]s, which gives it your login for that", a.Name)
	}
	return nil
}

// agentVariables returns the exported settings that the file of variables lacks, as words of
// the line. Without them the job would ask another host or model than a run from the shell.
func (c *cron) agentVariables() (words []string) {
	text, _ := textfile.Read(c.envFile(), 1<<20)
	inFile, _ := config.ParseEnvFile(c.envFile(), text) // the run reports a broken one
	env := environ.Map(os.Environ())
	for _, name := range agent.SettingVariables(env) {
		switch _, given := inFile[name]; {
		case given:
		case strings.HasSuffix(name, "_HEADERS") || secret.InCommand(env[name]):
			c.notef("%s may hold a credential, so it is not in the line; copy it to %s, or the job will run without it", name, c.envFile())
		default:
			words = append(words, name+"="+cronWord(env[name]))
		}
	}
	return words
}

// script returns the text of the shell script that the command is or names, or "".
func (c *cron) script() string {
	file := c.Command[0]
	if agent.IsShell(file) {
		if file = c.Command[len(c.Command)-1]; len(c.Command) > 2 {
			return file
		}
	} else if !strings.Contains(file, "/") {
		file = c.lookUp(file)
	}
	if !filepath.IsAbs(file) {
		file = filepath.Join(c.Dir, file)
	}
	text, _ := textfile.Read(file, 64<<10) // a larger one is a program
	return string(text)
}

func (c *cron) findPrompt() (err error) {
	if c.PromptFile == "" {
		return nil
	}
	if c.PromptFile, err = filepath.Abs(c.Paths.Expand(c.PromptFile)); err != nil {
		return err
	}
	if info, err := os.Stat(c.PromptFile); err != nil || !info.Mode().IsRegular() {
		return hint.With(fmt.Errorf("the prompt file %s is not a file", c.PromptFile), "write the task in it first")
	}
	if c.inProject(c.PromptFile) {
		c.notef("%s is in the project, so one run can change the next one's task", c.PromptFile)
	}
	return nil
}
