package web

import (
	"os/exec"
	"strings"
	"testing"

	"sbx/internal/dev/testnet"
)

func TestThePageSpellsOutWhatDrawsNothing(t *testing.T) {
	ui, err := staticFiles.ReadFile("static/dom.js")
	if err != nil {
		t.Fatal(err)
	}
	const (
		given = "a\u202eb\ufe01\U000e0100\u3164\ufe0f\ufe0f é\t\u2764\ufe0f"
		want  = `a\u202eb\ufe01\U000e0100\u3164\ufe0f` + "\ufe0f é\t\u2764\ufe0f"
	)
	node := exec.CommandContext(t.Context(), testnet.Program(t, "node"), "--input-type=module")
	node.Stdin = strings.NewReader(string(ui) + "\nprocess.stdout.write(spell('" + given + "'));")
	if got, err := node.Output(); err != nil || string(got) != want {
		t.Errorf("got %+q, %v; want %+q", got, err, want)
	}
}
