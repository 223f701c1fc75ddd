package flow

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/config"
	"sbx/internal/flow/site"
	"sbx/internal/flow/spec"
	"sbx/internal/hint"
)

// shortestDigest is how much of a digest names it.
const shortestDigest = 12

// stageGate shows a stage's hand-off, and the work once there can be any.
func (d *driver) stageGate(ctx context.Context) error {
	stage := d.stage()
	if stage.Role != spec.Scout && stage.Role != spec.Planner {
		return d.workGate(ctx, "")
	}
	text := describeOutput(stage.Role, d.progress().Output)
	if slices.ContainsFunc(d.Recipe.Stages[:d.At+1], writes) {
		return d.workGate(ctx, text+"\n")
	}
	return d.gate(text, "")
}

// workGate asks about the snapshot that would be delivered.
func (d *driver) workGate(ctx context.Context, preface string) error {
	if err := d.freeze(ctx); err != nil {
		return err
	}
	diff, err := os.ReadFile(filepath.Join(d.snapshotDir(), site.DiffFile))
	if err != nil {
		return err
	}
	snapshot, err := digestFolder(d.snapshotDir())
	if err != nil {
		return err
	}
	if err := d.gate(preface+d.describeWork(diff), snapshot); err != nil {
		return err
	}
	// The person may have taken hours, so the delivery compares this once more.
	d.Accepted = snapshot
	return nil
}

// gate returns nil if a person approves text and snapshot as they are now. An
// approval is used once.
func (d *driver) gate(text, snapshot string) error {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\x00%s\x00%s\x00%s", d.ID, d.Stage, snapshot, text))
	gate := &Gate{Stage: d.Stage, Digest: hex.EncodeToString(sum[:]), Text: text}
	if d.Gate == nil || !d.Gate.Approved || d.Gate.Digest != gate.Digest {
		if d.Gate != nil && d.Gate.Approved {
			warn(d.job, fmt.Errorf("the approval of flow %s is void: what it was for has changed", d.ID))
		}
		d.Gate = gate
		if err := d.ask(); err != nil {
			return err
		}
	}
	d.Gate, d.Told = nil, ""
	d.become(Running, "")
	return writeJSON(filepath.Join(d.Dir, "approved", gate.Digest[:shortestDigest]+".json"), Gate{gate.Stage, gate.Digest, gate.Text, true})
}

func (d *driver) ask() error {
	if d.watch.Ask == nil {
		return errWaiting
	}
	d.become(Waiting, "")
	if err := d.commit(); err != nil {
		return err
	}
	answer, err := d.watch.Ask(d.record())
	switch {
	case err != nil: // a terminal that went away has decided nothing
		warn(d.job, err)
	case answer == Approved:
		return nil
	case answer == Refused:
		return errRejected
	}
	return errWaiting
}

// digestFolder covers the names, kinds and contents of all that is in dir.
func digestFolder(dir string) (string, error) {
	all := sha256.New()
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		var content string
		switch entry.Type() {
		case 0:
			content, err = digestFile(path)
		case fs.ModeSymlink:
			content, err = os.Readlink(path)
		}
		_, _ = fmt.Fprintf(all, "%q %s %q\n", path[len(dir):], entry.Type(), content)
		return err
	})
	return hex.EncodeToString(all.Sum(nil)), err
}

func digestFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, f)
	return string(sum.Sum(nil)), err
}

// Approve records that a person accepts the gate with that digest, of which
// twelve characters are enough. The next resume goes on from there.
func Approve(paths config.Paths, id ID, digest string) error {
	s, release, err := take(paths, id)
	if err != nil {
		return err
	}
	defer release()
	if err := s.waitsWith(digest); err != nil {
		return err
	}
	s.Gate.Approved = true
	return s.save()
}

// Refuse is Reject for a flow that still waits at the gate with that digest.
func Refuse(paths config.Paths, id ID, digest, why string) error {
	s, release, err := take(paths, id)
	if err != nil {
		return err
	}
	defer release()
	if err := s.waitsWith(digest); err != nil {
		return err
	}
	return s.reject(why)
}

func (s *state) waitsWith(digest string) error {
	show := fmt.Sprintf("see `sbx flow show %s`", s.ID)
	switch {
	case s.State != Waiting || s.Gate == nil:
		return hint.With(fmt.Errorf("flow %s is not at a gate: its state is %q", s.ID, s.State), show)
	case len(digest) < shortestDigest || !strings.HasPrefix(s.Gate.Digest, digest):
		return hint.With(fmt.Errorf("%q is not the digest of what flow %s waits with", digest, s.ID), "it may have changed since you read it; "+show)
	}
	return nil
}

// Reject ends a flow for good. Its files stay until they are cleaned.
func Reject(paths config.Paths, id ID, why string) error {
	s, release, err := take(paths, id)
	if err != nil {
		return err
	}
	defer release()
	if s.State == Done {
		return hint.With(fmt.Errorf("flow %s is done, and its work is delivered", s.ID), fmt.Sprintf("`sbx flow show %s` says where", s.ID))
	}
	return s.reject(why)
}

func (s *state) reject(why string) error {
	s.Gate = nil
	s.become(Rejected, cmp.Or(why, "rejected by the user"))
	return s.save()
}
