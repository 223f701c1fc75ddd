package agent

import (
	"slices"
	"strconv"
	"strings"
)

// ResumePrompt is what an agent is told after a wait.
const ResumePrompt = "A usage limit or an outage interrupted you, and is now over. Continue the task from where you stopped."

// Arguments returns those with which a script starts the agent, joined with the
// Setup.Args that were prepared without them.
func (a *Agent) Arguments(prepared, given []string) []string {
	switch mode, _ := lastFlagValue(given, "--sandbox", "-s"); {
	case a.isOffline(given):
		return given
	case a.Name != "codex" || !hasFlag(prepared, "--sandbox"):
		return slices.Concat(prepared, given)
	case hasFlag(given, "--dangerously-bypass-approvals-and-sandbox", "--yolo") || !codexMayWrite(mode):
		return slices.Concat(withoutFlag(prepared, "--sandbox"), given) // with read-only, its commands fail
	}
	return withoutCodexSandbox(slices.Concat(prepared, given))
}

// CanResume reports whether args make the agent do one task and end.
func (a *Agent) CanResume(args []string, terminal bool) bool {
	switch {
	case a.isOffline(args):
		return false
	case a.Name == "codex":
		return hasFlag(args, "exec", "e") && !hasFlag(args, "review")
	case a.Name == "gemini":
		return !terminal || flagValues(args, "--prompt", "-p") != nil
	}
	format, _ := lastFlagValue(args, "--input-format")
	return (!terminal || hasFlag(args, "--print", "-p")) && format != "stream-json"
}

// PrintsOneAnswer reports whether the agent's stdout is one text or object, which is
// an error's if it fails.
func (a *Agent) PrintsOneAnswer(args []string) bool {
	format, _ := lastFlagValue(args, "--output-format", "-o")
	return a.Name == "claude" && format != "stream-json" || a.Name == "gemini" && format == "json"
}

// Resume returns the arguments that continue a conversation which args began, and
// which has taken so many turns.
func (a *Agent) Resume(args []string, session string, turns int) []string {
	args = flags(args) // what follows is the old prompt
	switch a.Name {
	case "codex":
		return append(withoutCodexSession(args), "resume", session, ResumePrompt)
	case "gemini":
		return append(withoutGeminiPrompt(args), "--resume", session, "--prompt", ResumePrompt)
	}
	args = slices.DeleteFunc(withoutFlag(args, "--resume", "-r", "--session-id", "--from-pr"), func(arg string) bool {
		return arg == "--continue" || arg == "-c" || arg == "--fork-session"
	})
	limit, _ := lastFlagValue(args, "--max-turns")
	if most, err := strconv.Atoi(limit); err == nil {
		args = withFlag(args, "--max-turns", strconv.Itoa(max(most-turns, 1)))
	}
	// The client takes the first prompt, and ignores the old one.
	return slices.Concat([]string{ResumePrompt, "--resume", session}, args)
}

// withoutCodexSession leaves the flags that `codex exec` takes before its subcommand.
func withoutCodexSession(args []string) []string {
	args = withoutFlag(args, "--image", "-i") // whose values would take in the subcommand
	i := slices.IndexFunc(args, func(arg string) bool { return arg == "resume" || arg == "fork" })
	if i < 0 {
		return args
	}
	rest := onlyFlags(args[i+1:], "-c", "--config", "--enable", "--disable", "-m", "--model", "--output-schema", "-o", "--output-last-message")
	return slices.Concat(args[:i], slices.DeleteFunc(rest, func(arg string) bool { return arg == "--last" || arg == "--all" }))
}

// withoutGeminiPrompt also drops a prompt that has no flag.
func withoutGeminiPrompt(args []string) (kept []string) {
	args = withoutFlag(args, "--prompt", "-p", "--resume", "-r", "--session-id")
	switches := []string{"-y", "--yolo", "-d", "--debug", "--skip-trust", "--raw-output", "--accept-raw-output-risk", "--screen-reader"}
	for i, arg := range args {
		if isFlag(arg) || i > 0 && isFlag(args[i-1]) && !strings.Contains(args[i-1], "=") && !slices.Contains(switches, args[i-1]) {
			kept = append(kept, arg)
		}
	}
	return kept
}

// onlyFlags keeps the flags of args, with the values of those that take one.
func onlyFlags(args []string, takeValue ...string) (kept []string) {
	for i, arg := range args {
		if isFlag(arg) || i > 0 && slices.Contains(takeValue, args[i-1]) {
			kept = append(kept, arg)
		}
	}
	return kept
}
