package sandbox

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"sbx/internal/agent"
	"sbx/internal/inside"
	"sbx/launcher"
)

// Where a sandbox finds an agent's starter, and the program whose place that has taken.
const (
	starterDir  = launcher.ReservedDir + "/starter"
	replacedDir = launcher.ReservedDir + "/agent"
)

// Agent returns the name of the run's agent, or "", and whether a script starts it.
func (s *Setup) Agent() (name string, wrapped bool) {
	if s.agent == nil {
		return "", false
	}
	return s.agent.Name, s.wrapped
}

// PrivateHome returns where the sandbox's home is on the host, or "" if it has the real one.
func (s *Setup) PrivateHome() string {
	if s.realHome {
		return ""
	}
	return s.privateHome
}

// agentProgram also looks where an installer puts it, since cron's PATH is short.
func (s *Setup) agentProgram() string {
	switch {
	case s.agent == nil:
		return ""
	case !s.wrapped:
		return s.lookPath(s.Command[0])
	}
	return cmp.Or(s.lookPath(s.agent.Name), s.lookPath("~/.local/bin/"+s.agent.Name), s.lookPath("~/."+s.agent.Name+"/local/"+s.agent.Name))
}

func (b *specBuilder) addRegistry(source string) {
	if b.agentSetup.Registry == "" || b.realHome {
		return
	}
	m := launcher.Mount{Kind: launcher.Scratch, Path: filepath.Join(b.home, b.agentSetup.Registry)}
	if source != "" {
		m.Kind, m.Source = launcher.Writable, source
		if e := b.elsewhere; e != nil {
			e.Mirrored[m.Path], e.Unwanted = []string{"*.json"}, append(e.Unwanted, m.Path)
		}
	}
	b.add(m)
}

// addStarter puts an inside.Starter in the agent's place, if that has anything to do.
func (b *specBuilder) addStarter() {
	s := inside.Starter{Program: b.agentProgram(), Retry: b.request.Profile.Retry > 0}
	if b.elsewhere != nil && b.agent != nil {
		s.Program = b.agent.Name
	}
	if b.wrapped {
		s.Args = b.agentSetup.Args
	}
	switch {
	case !s.Retry && len(s.Args) == 0:
		return
	case b.agent == nil:
		b.differencef("--retry does nothing for this command; if it starts an agent, name that with --agent")
		return
	case s.Program == "" && b.wrapped:
		b.differencef("%s is not on PATH, so sbx cannot step in when the command starts it, as --retry must", b.agent.Name)
		return
	case s.Program == "":
		return // and the command is not found
	}
	s.Agent = b.agent.Name
	paths := []string{starterDir + "/" + s.Agent}
	if !b.wrapped {
		b.program = paths[0]
	} else if b.prependPath(starterDir); s.Agent == "claude" && b.elsewhere == nil {
		// A script may name the program by its path. Only this one works in another place.
		if r, err := b.history.Resolve(s.Program); err == nil && isBinary(r.Path) && b.safeToShow(r.Path) && !b.isWritable(r.Path) {
			s.Program, paths = replacedDir+"/"+s.Agent, append(paths, r.Path)
			b.add(launcher.Mount{Kind: launcher.ReadOnly, Path: s.Program, Source: r.Path})
		}
	}
	for _, path := range paths {
		b.add(launcher.Mount{Kind: launcher.Content, Path: path, Data: s.File(), Executable: true})
	}
}

func isBinary(program string) bool { return strings.HasPrefix(head(program, 4), "\x7fELF") }

// head returns the start of a regular file, or "".
func head(path string, size int64) string {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	text, _ := io.ReadAll(io.NewSectionReader(f, 0, size))
	return string(text)
}

func (b *specBuilder) prependPath(dir string) { b.env.given["PATH"] = dir + ":" + b.env.value("PATH") }

// addOwnProgramToPath is for an sbx that was started by its path, as cron does.
func (b *specBuilder) addOwnProgramToPath() {
	if !b.request.Helper && (b.elsewhere != nil || b.lookPath("sbx") == "") {
		b.env.given["PATH"] = b.env.value("PATH") + ":" + filepath.Dir(inside.Program)
	}
}

// UnnamedAgent returns an agent that the command has started since a time, or names in
// its script, although it got no login for it. Otherwise it returns "".
func (s *Setup) UnnamedAgent(since time.Time) string {
	if s.agent != nil || s.isGivenAgentKey() || len(s.agentSetup.Credentials) > 0 || s.realHome {
		return ""
	}
	script := s.Command[len(s.Command)-1]
	if program := s.lookPath(s.Command[0]); !agent.IsShell(program) {
		script = head(program, 64<<10)
	} else if len(s.Command) == 2 {
		script = head(s.absolute(script), 64<<10)
	}
	if a := agent.InScript(script); a != nil {
		return a.Name
	}
	for _, name := range []string{"claude", "codex", "gemini"} {
		for _, trace := range []string{"/sessions", "/tmp"} {
			if info, err := os.Lstat(s.privateHome + "/." + name + trace); err == nil && info.ModTime().After(since) {
				return name
			}
		}
	}
	return ""
}
