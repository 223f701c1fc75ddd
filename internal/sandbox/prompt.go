package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"sbx/internal/hint"
	"sbx/internal/text/textfile"
)

// loadPrompt reads --prompt-file. A shell's redirection would follow a link that an
// earlier run has put in its place. Forks and flows have prompts of their own.
func (s *Setup) loadPrompt() error {
	name := s.request.Profile.PromptFile
	if name == "" || s.origin != nil {
		return nil
	}
	raw, err := s.readUnlessHidden(s.absolute(name))
	if err == nil {
		s.Prompt, err = textfile.Decode(raw)
	}
	if s.Prompt = s.secrets.redact(strings.ReplaceAll(s.Prompt, "\r\n", "\n")); err == nil && strings.TrimSpace(s.Prompt) == "" {
		err = errors.New("it is empty")
	}
	if err != nil {
		return hint.With(fmt.Errorf("cannot use the prompt file %s: %w", name, err), cmp.Or(hint.Of(err), "write the task in it"))
	}
	return nil
}
