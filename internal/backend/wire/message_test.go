package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"sbx/internal/hint"
	"sbx/internal/text/printable"
	"sbx/launcher"
)

func framed(body string) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

func TestMessagesArriveOneByOne(t *testing.T) {
	const name = Name("a\xff\x00\"\n\u2028é")
	var stream bytes.Buffer
	if err := errors.Join(Order(&stream, Tree{Path: string(name)}), Report(&stream, name)); err != nil {
		t.Fatal(err)
	}
	if tree, err := ReadOrder[Tree](&stream); err != nil || tree.Path != string(name) {
		t.Errorf("the order is %+v: %v", tree, err)
	}
	if got, err := ReadReport[Name](&stream); err != nil || got != name {
		t.Errorf("the report is %q: %v", got, err)
	}
}

func TestMalformedReportIsRefused(t *testing.T) {
	for stream, want := range map[string]error{
		string(framed(`{"Value":"\"a\""}`)): nil,
		"":                                  io.EOF,
		"\x00\x00":                          io.ErrUnexpectedEOF,
		"\x00\x00\x00\x09":                  io.ErrUnexpectedEOF,
		"\x00\x10\x00\x01":                  ErrProtocol,
		string(framed("")):                  ErrProtocol,
		string(framed(`{"Value":1}`)):       ErrProtocol,
		string(framed(`{"Value":"a"}`)):     ErrProtocol,
		string(framed(strings.Repeat("[", 100000))): ErrProtocol,
	} {
		if _, err := ReadReport[Name](strings.NewReader(stream)); !errors.Is(err, want) {
			t.Errorf("%.30q: got %v, want %v", stream, err, want)
		}
	}
}

func TestFailureKeepsItsMeaningAtAnyLength(t *testing.T) {
	var stream bytes.Buffer
	long := fmt.Errorf("a\n\x1b[2J%w%s", launcher.ErrNotFound, strings.Repeat("x", maxReport))
	if err := Fail(&stream, hint.With(long, "b\x1b")); err != nil {
		t.Fatal(err)
	}
	_, err := ReadReport[bool](&stream)
	if !IsFailure(err) || !errors.Is(err, launcher.ErrNotFound) || !strings.HasPrefix(err.Error(), `a; \x1b[2J`) || hint.Of(err) != `b\x1b` {
		t.Errorf("got %.80q, with the hint %q", err, hint.Of(err))
	}
}

func FuzzReadReport(f *testing.F) {
	for _, seed := range []string{
		`{"Value":{"Exit":{"Code":1,"Reached":["memory"]},"To":"127.0.0.1:1","Data":"YQ==","Path":"\"a\""}}`,
		`{"Failure":{"Text":"\u001b[2J\n","Hint":"\u009b","Is":"x"}}`, `{"Value":{"To":"\u001b"}}`, "\x00\x00\x00\x02{}",
	} {
		f.Add(seed)
	}
	type everything struct {
		Event
		Arrival
		Screen
		Opened
		Path Name
	}
	f.Fuzz(func(t *testing.T, body string) {
		for _, stream := range [][]byte{framed(body), []byte(body)} {
			_, err := ReadReport[everything](bytes.NewReader(stream))
			if err == nil {
				continue
			}
			if text, advice := err.Error(), hint.Of(err); printable.Line(text) != text || printable.Text(advice) != advice || len(text) > 5*maxText {
				t.Errorf("the error %q, or its hint %q, is not fit for a terminal", text, advice)
			}
		}
	})
}
