package place

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"sbx/internal/backend/remote"
)

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatal(err)
	}
	return v
}

func TestPolicyOpensOnlyThePodsThatItSelects(t *testing.T) {
	ours := decode[pod](t, `{"metadata": {"labels": {"team": "a"}}}`)
	for selector, want := range map[string]bool{
		`{}`:                              true,
		`{"matchLabels": {"team": "a"}}`:  true,
		`{"matchLabels": {"team": "b"}}`:  false,
		`{"matchLabels": {"absent": ""}}`: false,
		`{"matchExpressions": [{"key": "team", "operator": "In", "values": ["a", "b"]}]}`: true,
		`{"matchExpressions": [{"key": "team", "operator": "NotIn", "values": ["a"]}]}`:   false,
		`{"matchExpressions": [{"key": "absent", "operator": "NotIn", "values": ["a"]}]}`: true,
		`{"matchExpressions": [{"key": "absent", "operator": "Exists"}]}`:                 false,
		`{"matchExpressions": [{"key": "absent", "operator": "DoesNotExist"}]}`:           true,
		`{"matchExpressions": [{"key": "team", "operator": "OfALaterRelease"}]}`:          true,
	} {
		for rules, allows := range map[string]bool{`"egress": [{}]`: true, `"ingress": [{}]`: true, `"egress": []`: false} {
			if got := decode[networkPolicy](t, fmt.Sprintf(`{"spec": {"podSelector": %s, %s}}`, selector, rules)).opens(ours); got != (want && allows) {
				t.Errorf("%s with %s: got %v", selector, rules, got)
			}
		}
	}
}

// These are the ends that a cluster of one healthy node does not show.
func TestPodSaysHowItWasLost(t *testing.T) {
	for status, want := range map[string]string{
		`{"phase": "Failed", "reason": "Evicted", "message": "The node was low on memory."}`:                                  "the pod was evicted: The node was low on memory.",
		`{"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC", "message": "no node"}]}`: "the pod was lost: no node",
		`{"phase": "Failed", "reason": "DeadlineExceeded"}`:                                                                   "the pod has ended: DeadlineExceeded",
	} {
		if err := decode[pod](t, `{"status": `+status+`}`).checkAlive(); !errors.Is(err, remote.ErrGone) || err.Error() != want {
			t.Errorf("%s: got %v, want %q", status, err, want)
		}
	}
	killed := decode[pod](t, `{"status": {"containerStatuses": [
		{"name": "sbx", "restartCount": 1, "state": {"running": {}}, "lastState": {"terminated": {"reason": "OOMKilled"}}}]}}`)
	if err := killed.checkSameGuest(pod{}); !errors.Is(err, remote.ErrOutOfMemory) || killed.checkSameGuest(killed) != nil {
		t.Errorf("got %v for a container that was killed for its memory", err)
	}
}
