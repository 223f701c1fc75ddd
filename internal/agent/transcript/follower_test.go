package transcript

import (
	"os"
	"path/filepath"
	"testing"

	"sbx/internal/agent/headless"
)

func TestRunsThatStartTogetherKeepTheirOwnTranscripts(t *testing.T) {
	home := t.TempDir()
	dir := filepath.Join(home, ".codex/sessions/2026/01/01")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	ids := []string{"11111111-1111-1111-1111-111111111111", "22222222-2222-2222-2222-222222222222"}
	var runs []*Follower
	for _, id := range ids {
		f, err := Open(Options{Agent: headless.Codex, Home: home, Mark: "mark " + id})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(f.Close)
		runs = append(runs, f)
	}
	for i, id := range ids {
		if err := os.WriteFile(filepath.Join(dir, "rollout-"+id+".jsonl"), []byte(`{"text": "mark `+id+`"}`+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		runs[1-i].Poll() // the other run sees it first
		if session, _ := runs[i].Ended(0); session.ID != id {
			t.Errorf("run %d has the conversation %q", i, session.ID)
		}
	}
}
