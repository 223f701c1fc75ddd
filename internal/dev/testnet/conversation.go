package testnet

import (
	"encoding/json"
	"slices"
	"strings"
)

// A conversation is the part of a request that the mock reads.
type conversation struct {
	Model    string
	Tools    []tool
	Messages []message
}

type tool struct{ Name string }

type message struct {
	Role    string
	Content content
}

type content []block

type block struct {
	Type    string
	Text    string
	Content content // of a tool result
}

// UnmarshalJSON takes both forms of content: a string, or a list of blocks.
func (c *content) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		*c = content{{Type: "text", Text: text}}
		return nil
	}
	return json.Unmarshal(data, (*[]block)(c))
}

// What --retry, Claude Code and Gemini CLI put in a conversation that is resumed after an error.
const (
	resumePrompt = "Continue the task from where you stopped."
	noResponse   = "No response requested."
	cutResponse  = "[The previous response was interrupted before it completed.]"
)

// next is the model's next turn. The latest prompt but for that of --retry is the [script]. After its last
// line, the answer repeats the result of every tool call so far, those before a
// resume included. All of that is in the request, so the mock keeps no state.
func (c conversation) next() turn {
	var s script
	var results []string
	step := 0
	for _, m := range c.Messages {
		switch latest := m.Content.results(); {
		case m.Role == "assistant" && (m.Content.text() == noResponse || m.Content.text() == cutResponse):
		case m.Role == "assistant":
			step++
		case len(latest) > 0:
			results = append(results, latest...)
		case strings.Contains(m.Content.text(), resumePrompt):
		case m.Role == "user" && s.stage == "": // a stage has one prompt: the rest are the client's reminders
			s, step = parseScript(m.Content.text()), 0
		}
	}
	// The client also asks for titles and summaries, and offers no shell then.
	if step < len(s.turns) && (s.stage != "" || slices.Contains(c.Tools, tool{shellTool})) {
		return s.turns[step]
	}
	return turn{answer: strings.Join(append(results, "done"), "\n")}
}

func (c content) text() string {
	var texts []string
	for _, b := range c {
		texts = append(texts, b.Text)
	}
	return strings.Join(texts, "\n")
}

func (c content) results() []string {
	var results []string
	for _, b := range c {
		if b.Type == "tool_result" {
			results = append(results, b.Content.text())
		}
	}
	return results
}
