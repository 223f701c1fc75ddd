package transfer

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"sbx/internal/backend/wire"
)

const transcripts = "logs/*/*.jsonl"

func newMirror(home string) *Mirror {
	return &Mirror{Dirs: map[string]string{"/home": home, "/p": home}, Patterns: map[string][]string{"/home": {transcripts}}}
}

// plantedHome returns a directory with a canary and a home, in which a local sandbox has left links.
func plantedHome(t tester) string {
	top := tempDir(t)
	logs := top + "/home/logs"
	check(t, write(top+"/canary", "old"), write(top+"/home/.profile", "old"), write(logs+"/a/plain.jsonl", "old"),
		os.Symlink("..", logs+"/up"), os.Symlink("../..", logs+"/out"), os.Symlink("../../.profile", logs+"/a/link.jsonl"),
		os.Link(top+"/canary", logs+"/a/hard.jsonl"), unix.Mkfifo(logs+"/a/fifo.jsonl", 0o600))
	return top
}

func TestMirrorFollowsWhatIsNew(t *testing.T) {
	far, home := tempDir(t), tempDir(t)
	follower, mirror := &Follower{Mount: "/home", Dir: far, Patterns: []string{transcripts}}, newMirror(home)
	check(t, write(far+"/logs/a/earlier.jsonl", "old"), follower.Poll(nil), write(far+"/other", "old"))
	long := strings.Repeat("x", maxChunk+1)
	for _, step := range []struct{ text, travels string }{{long, long}, {long + "more", "more"}, {"short", "short"}} {
		check(t, write(far+"/logs/a/b.jsonl", step.text))
		if follower.Poll(func(Chunk) error { return os.ErrClosed }) == nil {
			t.Error("a failure to send was dropped")
		}
		travelled := ""
		check(t, follower.Poll(func(c Chunk) error {
			travelled += string(c.Data)
			return mirror.Write(c)
		}))
		if got := list(t, home); travelled != step.travels || len(got) != 3 || !got.has(step.text) {
			t.Fatalf("%d bytes travelled, want %d; the home has %.20q", len(travelled), len(step.travels), got)
		}
	}
}

func TestMirrorRefusesOtherFiles(t *testing.T) {
	top := plantedHome(t)
	before, mirror := list(t, top), newMirror(top+"/home")
	for _, c := range []Chunk{
		{Name: ".profile"}, {Name: "logs/../a.jsonl"}, {Name: "/logs/a/a.jsonl"}, {Name: "logs/a/b/c.jsonl"}, {Name: "logs/a/\x00.jsonl"},
		{Name: "logs/up/a.jsonl"}, {Name: "logs/out/a.jsonl"}, {Name: "logs/a/link.jsonl", Offset: 1},
		{Name: "logs/a/hard.jsonl", Offset: 1}, {Name: "logs/a/fifo.jsonl", Offset: 1},
		{Name: "logs/a/plain.jsonl", Offset: -1}, {Name: "logs/a/plain.jsonl", Offset: maxMirrored + 1}, {Mount: "/p", Name: "logs/a/plain.jsonl"},
	} {
		if c.Data = []byte("new"); c.Mount == "" {
			c.Mount = "/home"
		}
		if mirror.Write(c) == nil {
			t.Errorf("%+v was written", c)
		}
	}
	wantSame(t, list(t, top), before)
	if check(t, mirror.Write(Chunk{"/home", "logs/a/plain.jsonl", 3, []byte("new")})); !list(t, top).has("oldnew") {
		t.Error("the control was not written")
	}
}

func TestMirrorIsBounded(t *testing.T) {
	for offset, most := range map[int64]int{0: maxMirrorFiles, maxMirrored / 2: 1} {
		mirror, written := newMirror(tempDir(t)), 0
		for written <= most && mirror.Write(Chunk{Mount: "/home", Name: wire.Name(fmt.Sprintf("logs/a/%d.jsonl", written)), Offset: offset}) == nil {
			written++
		}
		if written != most {
			t.Errorf("%d files were written at the offset %d, want %d", written, offset, most)
		}
	}
}

func FuzzMirror(f *testing.F) {
	f.Add("logs/a/plain.jsonl", int16(3), []byte("new"))
	f.Add("logs/up/a.jsonl", int16(0), []byte("new"))
	f.Add("logs/a/hard.jsonl", int16(0), []byte{})
	f.Fuzz(func(t *testing.T, name string, offset int16, data []byte) {
		top := plantedHome(t)
		before := list(t, top)
		err := newMirror(top + "/home").Write(Chunk{"/home", wire.Name(name), int64(offset), data})
		for _, changed := range before.differences(list(t, top)) {
			isFile, _ := path.Match("home/"+transcripts, changed)
			if isNewDir := path.Dir(changed) == "home/logs" && before[changed] == ""; !isFile && !isNewDir || errors.Is(err, wire.ErrProtocol) {
				t.Errorf("%q has changed", changed)
			}
		}
	})
}
