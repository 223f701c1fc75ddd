package flow

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/statefile"
)

// shortestDigest is how much of a digest is enough to name it.
const shortestDigest = 12

// Approve records that a person accepts the gate with that digest, of which
// twelve characters are enough. The next resume goes on from there.
func Approve(paths config.Paths, id ID, digest string) (Record, error) {
	return storeAt(paths).update(id, func(s *state) error {
		if err := s.checkGate(digest); err != nil {
			return err
		}
		s.Gate.Approved = true
		return nil
	})
}

// ApproveShown approves r's gate with no digest, if that gate was shown to v.
func ApproveShown(paths config.Paths, r Record, v Viewer) (Record, error) {
	if r.Gate == nil {
		return Approve(paths, r.ID, "") // for its error
	}
	if !r.Gate.Approved && !r.WasShown(v) {
		return Record{}, hint.With(fmt.Errorf("flow %s waits at the gate of %s, which you have not been shown", r.ID, r.Gate.Stage),
			fmt.Sprintf("read it with `sbx flow show %s`, and approve again; a script can give --digest", r.ID))
	}
	return Approve(paths, r.ID, r.Gate.Digest)
}

// Reject ends a flow for good. Its files stay until they are cleaned.
func Reject(paths config.Paths, id ID, reason string) (Record, error) {
	return storeAt(paths).update(id, func(s *state) error {
		if s.State == Done {
			return hint.With(fmt.Errorf("flow %s is done, and its work is delivered", s.ID), fmt.Sprintf("`sbx flow show %s` says where", s.ID))
		}
		s.reject(reason)
		return nil
	})
}

// RejectGate is Reject for a flow that still waits at the gate with that digest.
func RejectGate(paths config.Paths, id ID, digest, reason string) (Record, error) {
	return storeAt(paths).update(id, func(s *state) error {
		if err := s.checkGate(digest); err != nil {
			return err
		}
		s.reject(reason)
		return nil
	})
}

// Abandon is Reject for a flow that has failed or was interrupted, and has not gone on since.
func Abandon(paths config.Paths, id ID, reason string) (Record, error) {
	return storeAt(paths).update(id, func(s *state) error {
		if !s.IsStuck() {
			return hint.With(fmt.Errorf("flow %s has not failed: its state is %q", s.ID, s.State), fmt.Sprintf("see `sbx flow show %s`", s.ID))
		}
		s.reject(cmp.Or(reason, "given up by the user"))
		return nil
	})
}

// checkGate fails unless the flow waits at the gate with that digest.
func (s *state) checkGate(digest string) error {
	show := fmt.Sprintf("see `sbx flow show %s`", s.ID)
	switch {
	case s.State != Waiting || s.Gate == nil:
		return hint.With(fmt.Errorf("flow %s is not at a gate: its state is %q", s.ID, s.State), show)
	case len(digest) < shortestDigest || !strings.HasPrefix(s.Gate.Digest, digest):
		return hint.With(fmt.Errorf("%q is not the digest of what flow %s waits with", digest, s.ID), "it may have changed since you read it; "+show)
	}
	return nil
}

func (s *state) reject(reason string) {
	s.Gate = nil
	s.setState(Rejected, cmp.Or(reason, "rejected by the user"))
}

// A Viewer is who is shown a gate. A script is kept apart, since no person may
// have read what it printed, as under cron.
type Viewer string

// The viewers.
const (
	Person Viewer = "person"
	Script Viewer = "script"
)

// shownFile holds the digest of the gate that was last shown. It is not in the
// state, so that showing needs no lease.
func (r Record) shownFile(to Viewer) string { return filepath.Join(r.Dir, "shown-to-"+string(to)) }

// NoteShown records that the whole text of r's gate was printed.
func (r Record) NoteShown(to Viewer) error {
	return statefile.Write(r.shownFile(to), []byte(r.Gate.Digest), 0o600)
}

// WasShown reports whether the gate at which r waits was shown to v, or to a person.
func (r Record) WasShown(v Viewer) bool {
	for _, to := range []Viewer{v, Person} {
		if digest, err := os.ReadFile(r.shownFile(to)); err == nil && r.Gate != nil && string(digest) == r.Gate.Digest {
			return true
		}
	}
	return false
}
