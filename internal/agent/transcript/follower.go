// Package transcript follows the files in which agents keep their conversations. That
// shows what an agent does however it was started, and whatever it prints. Start at [Open].
//
// The files are in a sandbox's private home, so they may be anything at all, and other
// runs of the project may be writing theirs beside them (peers.go).
package transcript

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"sync"
	"time"

	"sbx/internal/agent/headless"
	"sbx/internal/text/lazy"
)

// patterns say where in its home each agent keeps them.
var patterns = map[headless.Agent]string{
	headless.Claude: ".claude/projects/*/*.jsonl",
	headless.Codex:  ".codex/sessions/*/*/*/rollout-*.jsonl",
	headless.Gemini: ".gemini/tmp/*/chats/session-*.jsonl",
}

// Pattern matches an agent's transcripts, from its home.
func Pattern(a headless.Agent) string { return patterns[a] }

// These bound the work that a sandbox can cause.
const (
	maxEntries  = 20_000   // of directories, in one poll
	maxRead     = 64 << 20 // likewise
	maxSessions = 256
	earlierSize = 1 << 20
	markWithin  = 1 << 20
)

var sessionID = lazy.Regexp(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// Options say whose transcripts to follow.
type Options struct {
	Agent   headless.Agent
	Home    string // on the host
	Script  bool   // the command may start the agent many times
	Mark    string // if set, a text that this run's agent writes early in a transcript
	OnEvent func(headless.Event)
}

// A Follower reads what the agents of one run add. It is safe for concurrent use.
type Follower struct {
	Options
	home  *os.Root
	peers *peers

	mu       sync.Mutex
	files    map[string]*file
	sessions []*file // this run's, the latest to change last
}

type file struct {
	offset  int64
	noticed time.Time // when it was first seen to have grown
	foreign bool
	marked  bool

	// These are set once it is this run's.
	id         string
	transcript *headless.Transcript
	resumed    bool // and has not grown since
}

// Open notes what is there already. The caller must call Close.
func Open(o Options) (_ *Follower, err error) {
	f := &Follower{Options: o, files: map[string]*file{}}
	if f.home, err = os.OpenRoot(o.Home); err != nil {
		return nil, err
	}
	if f.peers, err = joinPeers(o.Home + ".runs"); err != nil {
		return nil, errors.Join(err, f.home.Close())
	}
	find(f.home, patterns[o.Agent], func(name string, size int64) { f.files[name] = &file{offset: size} })
	return f, nil
}

// Registry returns the directory to show as Claude Code's list of its processes.
func (f *Follower) Registry() string { return f.peers.registry() }

// Close releases what Open has taken.
func (f *Follower) Close() {
	f.peers.leave()
	_ = f.home.Close()
}

// Poll reads what is new. It returns the sums of all conversations, with the failure
// of the latest.
func (f *Follower) Poll() (total headless.Progress) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.poll()
	for _, s := range f.sessions {
		p := s.transcript.Progress()
		p.Turns, p.Tokens = p.Turns+total.Turns, p.Tokens.Plus(total.Tokens)
		p.Cost = headless.AddCost(total.Cost, p.Cost)
		total = p
	}
	return total
}

// A Session is one conversation.
type Session struct {
	ID string
	headless.Progress
}

// Ended returns the conversation of an agent that has just ended, or false. pid is
// the agent's, inside. Each is returned again only once it has grown.
func (f *Follower) Ended(pid int) (Session, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.poll()
	wanted := f.peers.sessionOf(pid)
	for _, s := range slices.Backward(f.sessions) {
		if !s.resumed && s.id != "" && (wanted == "" || wanted == s.id) {
			s.resumed = true
			return Session{s.id, s.transcript.Progress()}, true
		}
	}
	return Session{}, false
}

func (f *Follower) poll() {
	f.peers.readRegistry()
	room := int64(maxRead)
	find(f.home, patterns[f.Agent], func(name string, size int64) {
		s := f.files[name]
		if s == nil && len(f.files) < 2*maxEntries {
			s = &file{}
			f.files[name] = s
		}
		if s == nil || size <= s.offset {
			return
		}
		if f.Mark != "" && s.transcript == nil && !s.foreign {
			room -= f.findMark(name, s, min(room, markWithin))
		}
		if s.transcript != nil || f.claim(name, s) {
			room -= f.read(name, s, room)
		}
	})
}

// findMark returns how much it has read.
func (f *Follower) findMark(name string, s *file, most int64) int64 {
	data, err := open(f.home, name, 0)
	if err != nil {
		return 0
	}
	defer data.Close()
	text, _ := io.ReadAll(io.NewSectionReader(data, s.offset, most)) // the next poll tries again
	s.marked = bytes.Contains(text, []byte(f.Mark))
	return int64(len(text))
}

// claim reports whether a file that has grown is this run's.
func (f *Follower) claim(name string, s *file) bool {
	const headStart = time.Second // of the run whose mark it has, or else of one that has no conversation yet
	if s.noticed.IsZero() {
		s.noticed = time.Now()
	}
	switch {
	case len(f.sessions) >= maxSessions:
		return false
	case s.marked, f.peers.isRegistered(sessionID().FindString(path.Base(name))):
		return f.peers.claim(name, surely) == ours
	case s.foreign:
		return false
	}
	how, waited := ifAlone, time.Since(s.noticed) > headStart
	if f.Agent != headless.Claude && (len(f.sessions) == 0 && (f.Mark == "" || waited) || f.Script && waited) {
		how = ifFirst
	}
	owner := f.peers.claim(name, how)
	s.foreign = owner == theirs
	return owner == ours
}

// read returns how much it has read.
func (f *Follower) read(name string, s *file, most int64) int64 {
	data, err := open(f.home, name, 0)
	if err != nil {
		return 0
	}
	defer data.Close()
	if s.transcript == nil {
		start := max(s.offset-earlierSize, 0)
		earlier, _ := io.ReadAll(io.NewSectionReader(data, start, s.offset-start)) // then its cost counts again
		s.id, s.transcript = findID(name, data), headless.NewTranscript(f.Agent, earlier, f.OnEvent)
	}
	n, _ := io.Copy(s.transcript, io.NewSectionReader(data, s.offset, most)) // the next poll tries again
	s.offset, s.resumed = s.offset+n, false
	f.sessions = append(slices.DeleteFunc(f.sessions, func(other *file) bool { return other == s }), s)
	return n
}

// findID takes a conversation's ID from its file's name, or else from the first line.
func findID(name string, data io.ReaderAt) string {
	if id := sessionID().FindString(path.Base(name)); id != "" {
		return id
	}
	head, _ := io.ReadAll(io.NewSectionReader(data, 0, 4096))
	first, _, _ := bytes.Cut(head, []byte("\n"))
	return idIn(first)
}

func idIn(object []byte) string {
	var v struct{ SessionID string }
	_ = json.Unmarshal(object, &v) // then it has none
	return sessionID().FindString(v.SessionID)
}
