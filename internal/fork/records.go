package fork

import (
	"context"
	"fmt"
	"io"
	"path/filepath"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/repo"
	"sbx/internal/text/units"
)

// Dir returns the directory of a batch. It holds logs/, and a directory N for each
// fork whose work has not been brought back.
func Dir(paths config.Paths, id audit.BatchID) string {
	return filepath.Join(batchesDir(paths), string(id))
}

func batchesDir(paths config.Paths) string { return filepath.Join(paths.State, "forks") }

// Records gives access to all batches, running or ended. Transcripts
// and patches hold whatever an agent chose: whoever shows them must escape them.
type Records struct {
	DB      *audit.DB
	Paths   config.Paths
	Environ []string // for git
}

// Batch returns one batch. The ID may be audit.Last.
func (r Records) Batch(id audit.BatchID) (audit.Batch, error) {
	b, err := r.DB.Batch(id)
	if err == nil {
		b.Dir = Dir(r.Paths, b.ID)
	}
	return b, err
}

// Batches returns every batch, oldest first.
func (r Records) Batches() ([]audit.Batch, error) { return r.withDirs(r.DB.Batches()) }

// Before is [audit.DB.BatchesBefore].
func (r Records) Before(id audit.BatchID, limit int) ([]audit.Batch, error) {
	return r.withDirs(r.DB.BatchesBefore(id, limit))
}

func (r Records) withDirs(batches []audit.Batch, err error) ([]audit.Batch, error) {
	for i, b := range batches {
		batches[i].Dir = Dir(r.Paths, b.ID)
	}
	return batches, err
}

// Numbered returns one fork of b.
func Numbered(b audit.Batch, number int) (audit.Fork, error) {
	for _, f := range b.Forks {
		if f.Number == number {
			return f, nil
		}
	}
	return audit.Fork{}, hint.With(fmt.Errorf("there is no fork %d in batch %s, which has %s", number, b.ID, units.Count(len(b.Forks), "fork")),
		fmt.Sprintf("`sbx fork show %s` lists them", b.ID))
}

// Diff writes what a fork changed as a patch, or with stat as a line for each file.
func (r Records) Diff(ctx context.Context, b audit.Batch, number int, stat bool, w io.Writer) error {
	if stat {
		return r.compare(ctx, b, number, (*repo.Repo).Stat, w)
	}
	return r.compare(ctx, b, number, (*repo.Repo).Diff, w)
}

type comparison func(r *repo.Repo, ctx context.Context, from, to repo.Commit, w io.Writer) error

func (r Records) compare(ctx context.Context, b audit.Batch, number int, write comparison, w io.Writer) error {
	f, err := Numbered(b, number)
	if err != nil {
		return err
	}
	if f.Tip == "" {
		return noResult(b, f)
	}
	source, err := repo.Open(ctx, r.Paths, b.Repo, r.Environ)
	if err != nil {
		return err
	}
	return write(source, ctx, repo.Commit(b.Base), repo.Commit(f.Tip), w)
}

// DiffHead returns up to limit bytes from the start of a fork's patch, and whether
// there is more after them. A binary file is only named.
func (r Records) DiffHead(ctx context.Context, b audit.Batch, number, limit int) (text []byte, cut bool, err error) {
	ctx, stopGit := context.WithCancel(ctx)
	defer stopGit()
	head := headWriter{limit: limit, onFull: stopGit}
	if err := r.compare(ctx, b, number, (*repo.Repo).TextDiff, &head); err != nil && !head.cut {
		return nil, false, err
	}
	return head.text, head.cut, nil
}

// A headWriter keeps the first bytes that it gets, and calls onFull if there are more.
type headWriter struct {
	limit  int
	onFull func()
	text   []byte
	cut    bool
}

func (w *headWriter) Write(p []byte) (int, error) {
	remaining := w.limit - len(w.text)
	w.text = append(w.text, p[:min(remaining, len(p))]...)
	if len(p) > remaining {
		w.cut = true
		w.onFull()
	}
	return len(p), nil
}

func noResult(b audit.Batch, f audit.Fork) error {
	err := fmt.Errorf("fork %d of batch %s has no result: its status is %s", f.Number, b.ID, f.Status)
	switch {
	case !f.Status.Ended():
		return hint.With(err, fmt.Sprintf("`sbx fork logs %s %d --follow` shows what it is doing", b.ID, f.Number))
	case HasLeftovers(b, f):
		return hint.With(err, fmt.Sprintf("`sbx fork clean %s` brings its work back", b.ID))
	}
	return hint.With(err, fmt.Sprintf("see `sbx fork show %s`", b.ID))
}
