package transfer

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"sbx/internal/backend/wire"
	"sbx/internal/fstree"
)

// secretSource has the word "secret" wherever the far side must not look.
func secretSource(t tester) Source {
	p := newProject(t, "a")
	check(t, write(p.host+"/.env", "secret"), write(p.host+"/keys/secret", "secret"), write(p.host+"/../canary", "secret"),
		os.Symlink("secret", p.host+"/hidden-link"), os.Symlink("../canary", p.host+"/link"), unix.Mkfifo(p.host+"/fifo", 0o600),
		// The link stands for a file system that ignores case.
		os.Symlink(".", p.host+"/spelling"), write(p.host+"/folded/secret", "secret"))
	return Source{Path: p.host, Skip: []string{".env", "keys", "hidden-link", "spelling/folded"}}
}

func questions(wants ...want) []byte {
	var out bytes.Buffer
	for _, w := range wants {
		_ = wire.Report(&out, w)
	}
	return out.Bytes()
}

var everything = selection(bytes.Repeat([]byte{0xff}, 64))

// ask returns what Send answers, and fails if that has a secret or its sum.
func ask(t tester, source Source, questions io.Reader) (string, error) {
	t.Helper()
	var out strings.Builder
	_, err := Send(t.Context(), struct {
		io.Reader
		io.Writer
	}{questions, &out}, source)
	if sum, _ := fstree.Sum(context.Background(), strings.NewReader("secret")); strings.Contains(out.String(), "secret") || strings.Contains(out.String(), sum) {
		t.Fatalf("a secret was sent: %q", out.String())
	}
	return out.String(), err
}

func TestOnlyOfferedFilesAreSent(t *testing.T) {
	out, err := ask(t, secretSource(t), bytes.NewReader(questions(want{Sums: everything}, want{Data: everything}, want{})))
	if err != nil || !strings.Contains(out, oldSum) || !strings.Contains(out, "\x03old") {
		t.Errorf("the offered file is not in %q: %v", out, err)
	}
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }

func TestLinksSwappedInAfterTheOfferAreNotFollowed(t *testing.T) {
	p := newProject(t, "a", "d/canary", "pipe", "control")
	swap := readFunc(func([]byte) (int, error) {
		check(t, write(p.host+"/../canary", "secret"), os.Remove(p.host+"/a"), os.RemoveAll(p.host+"/d"), os.Remove(p.host+"/pipe"),
			os.Symlink("../canary", p.host+"/a"), os.Symlink("..", p.host+"/d"), unix.Mkfifo(p.host+"/pipe", 0o600))
		return 0, io.EOF
	})
	out, err := ask(t, Source{Path: p.host}, io.MultiReader(swap, bytes.NewReader(questions(want{Data: everything}, want{}))))
	if err != nil || strings.Count(out, "\x03old") != 1 {
		t.Errorf("got %q and %v, want only the control", out, err)
	}
}

func TestQuestionsAreBounded(t *testing.T) {
	again := bytes.Repeat(questions(want{Data: everything}), 10)
	if _, err := ask(t, secretSource(t), bytes.NewReader(again)); !errors.Is(err, wire.ErrProtocol) {
		t.Errorf("got %v", err)
	}
}

func TestPlaceholdersDoNotComeBack(t *testing.T) {
	p := newProject(t, ".env", "keys/a")
	p.send(".env", "keys")
	check(t, os.Remove(p.far.Dir+"/.env"), write(p.far.Dir+"/keys/b", "new"), write(p.far.Dir+"/control", "new"))
	if d, err := p.receive(p.changes()); err != nil || d.Len() != 1 || d.changes[0].path != "/p/control" {
		t.Errorf("got %+v and %v, want only the control", d, err)
	}
}

func FuzzSend(f *testing.F) {
	f.Add(questions(want{Sums: everything}, want{Data: selection{0x55}}, want{}))
	f.Add(questions(want{Data: everything}))
	f.Add([]byte("\xff\xff\xff\xff"))
	source := secretSource(f)
	f.Fuzz(func(t *testing.T, questions []byte) { _, _ = ask(t, source, bytes.NewReader(questions)) })
}
