package headless

import (
	"bytes"
	"cmp"
	"fmt"
	"time"
)

// A Kind is a sort of [Event], and its label in a log.
type Kind string

// The kinds of event.
const (
	Message    Kind = "message"
	ToolCall   Kind = "tool"
	ToolResult Kind = "result"
	Error      Kind = "error" // not always the end: the agent may try again
	Other      Kind = "event"
)

// An Event is something that the agent did, with the counts so far.
type Event struct {
	Kind   Kind
	Text   string
	Turns  int    // replies of the model, this one included
	Tokens Tokens // a lower bound; Codex gives none before its end
}

// An End is how a run ended.
type End string

// The ends.
const (
	Finished    End = "finished"
	Failed      End = "failed"
	OutOfTurns  End = "out of turns"
	OutOfBudget End = "out of budget"
	OffSchema   End = "off schema" // the client gave up on output that fits
	NoResult    End = "no result"  // the agent was killed, or never started
)

// A Result is the outcome of a run.
type Result struct {
	End    End
	Text   string // the answer, or the cause
	Turns  int
	Tokens Tokens
	Cost   *USD // nil if it is unknown

	Output  string // the JSON that a schema asked for; "" if none came, even from a run that finished
	Limited bool   // it failed on a usage or rate limit, so it may work later

	// Unavailable says that it failed because the API was down, out of reach or no
	// longer took its token. That too may be temporary.
	Unavailable bool
}

// Progress returns the result as a transcript would give it.
func (r Result) Progress() Progress {
	p := Progress{Turns: r.Turns, Tokens: r.Tokens, Cost: r.Cost, Limited: r.Limited, Overloaded: r.Unavailable}
	if r.End != Finished {
		p.Failure = r.Text
	}
	return p
}

// maxLine bounds the memory that one agent can make a Stream hold.
const maxLine = 2 << 20

// A Stream reads an agent's stdout. It is not safe for concurrent use.
type Stream struct {
	state
	parser parser

	line    []byte // the start of one that has not ended
	tooLong bool   // the rest of this line is dropped
}

// A parser reads one agent's output, which has a JSON object on each line.
type parser interface {
	// read fails if the line is not such an object.
	read(line []byte, p *state) error
}

// state is what is known of a run, whichever the agent.
type state struct {
	onEvent   func(Event)
	turns     int
	tokens    Tokens
	lastError string

	end    End // "" until the agent gives a result, and again if it then works on
	text   string
	cost   *USD
	output string

	// What the API's last answer was, as in Result.
	limited, unavailable bool

	// Only a transcript has these.
	billed Tokens // in all runs of the conversation
	reset  time.Time
}

func (p *state) emit(kind Kind, text string) {
	if kind == Error {
		p.lastError = text
	}
	if p.onEvent != nil {
		p.onEvent(Event{kind, text, p.turns, p.tokens})
	}
}

// clearResult forgets a result that later work has outdated.
func (p *state) clearResult() {
	p.end, p.text, p.cost, p.limited, p.unavailable = "", "", nil, false, false
}

func (p *state) finish(end End, text string) {
	p.end, p.text = end, text
	if end != Finished && text != p.lastError {
		p.emit(Error, text)
	}
}

// NewStream returns a Stream that calls onEvent, unless it is nil, from Write and Result.
func NewStream(a Agent, onEvent func(Event)) *Stream {
	s := &Stream{state: state{onEvent: onEvent}, parser: &claudeParser{counted: map[messageKey]Tokens{}}}
	if a == Codex {
		s.parser = &codexParser{}
	}
	return s
}

// Write never fails: output that makes no sense is an event of kind [Other].
func (s *Stream) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		piece, ended := bytes.CutSuffix(piece, []byte("\n"))
		if s.tooLong = s.tooLong || len(s.line)+len(piece) > maxLine; s.tooLong {
			s.line = nil
		} else {
			s.line = append(s.line, piece...)
		}
		if ended {
			s.endLine()
		}
	}
	return len(data), nil
}

func (s *Stream) endLine() {
	switch line := bytes.TrimSpace(s.line); {
	case s.tooLong:
		s.emit(Other, fmt.Sprintf("a line of more than %d MiB was skipped", maxLine>>20))
	case len(line) > 0 && s.parser.read(line, &s.state) != nil:
		s.emit(Other, string(line))
	}
	s.line, s.tooLong = nil, false
}

// Result ends the stream. A run has finished only if the agent and its exit
// code both say so, as each alone can mislead.
func (s *Stream) Result(exitCode int) Result {
	s.endLine()
	r := Result{End: s.end, Text: s.text, Turns: s.turns, Tokens: s.tokens, Cost: s.cost}
	switch {
	case r.End == "":
		r.End, r.Text = NoResult, fmt.Sprintf("the agent exited with code %d and gave no result", exitCode)
		if s.lastError != "" {
			r.Text += "; its last error: " + s.lastError
		}
	case r.End == Finished && exitCode != 0:
		r.End, r.Text = Failed, fmt.Sprintf("the agent answered, but then exited with code %d", exitCode)
	}
	if r.End == Finished {
		r.Output = s.output
	}
	if r.End == Failed || r.End == NoResult {
		r.Limited, r.Unavailable = s.limited, s.unavailable
	}
	return r
}

// firstCause is the first text that is not empty.
func firstCause(texts ...string) string {
	return cmp.Or(cmp.Or(texts...), "the agent failed and gave no cause")
}

// isTransient reports whether a request that got an HTTP status may succeed later as it
// is. A 401 is what an expired token gets.
func isTransient(status int) bool { return status == unauthorized || status == 408 || status >= 500 }
