package sandbox

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"sbx/internal/config"
	"sbx/internal/inside"
	"sbx/internal/text/printable"
)

// instructions tell an agent where it is. Over HTTPS it would see only a 403 or a failed
// look-up, and take that for a fault to work around.
func (s *Setup) instructions() string {
	if s.agent == nil {
		return ""
	}
	return fmt.Sprintf(`# You are in an sbx sandbox

- %s
- %s
- A refused host shows as a 403, or as a name that does not resolve (ENOTFOUND). That is the user's rule and no fault. Do not work around it with a mirror, a proxy or another host.
- `+"`sbx check HOST` says whether a host is allowed, and `sbx allow list` shows the rules. sbx is at %s."+`
- If the task needs another host, run `+"`sbx request HOST --reason \"why\"`"+`. That grants nothing, and the user reads it later. Then do what you can without it, and say what is left.
%s`, s.describeWrites(), s.describeNetwork(), inside.Program, s.TranscriptMark)
}

// newTranscriptMark is only for Codex. Claude Code registers its conversations, and
// Gemini CLI does not save its instructions.
func (s *Setup) newTranscriptMark() string {
	if s.agent == nil || s.agent.Name != "codex" {
		return ""
	}
	return "- sbx finds this conversation by the mark " + rand.Text() + ", which you can ignore."
}

func (s *Setup) describeWrites() string {
	paths := slices.Clone(s.writable)
	if s.request.Profile.Inbox {
		paths[0] = "$SBX_INBOX"
	}
	return "You can write at most in " + printable.Line(strings.Join(paths, ", ")) + ", /tmp and a private home. The user's real home is not here."
}

func (s *Setup) describeNetwork() string {
	const most = 30
	var hosts []string
	for _, r := range s.request.Rules.Rules() {
		if name := r.Pattern.String(); !r.Deny && !r.Expired(time.Now()) && !slices.Contains(hosts, name) {
			if len(hosts) == most {
				hosts = append(hosts, "and more")
				break
			}
			hosts = append(hosts, name)
		}
	}
	for _, port := range s.request.Profile.HostPorts {
		hosts = append(hosts, fmt.Sprint("localhost:", port))
	}
	text := "You can reach only these hosts: " + strings.Join(hosts, ", ") + "."
	switch mode := s.request.Profile.Mode; {
	case mode == config.Learn:
		return "You can reach public hosts, unless a rule denies them."
	case mode == config.Ask:
		return text + " A connection to another waits while the user is asked."
	case len(hosts) == 0:
		return "You can reach no host."
	}
	return text
}
