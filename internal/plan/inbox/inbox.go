// Package inbox takes plans from sandboxes that see a tree read-only, and holds
// the worker that applies them once they are approved. Start at [Inbox] and [Worker].
//
// An inbox is a directory in sbx's state. The sandbox can write only drop/:
//
//	binding.json  the root, and what the run could not see
//	drop/         $SBX_INBOX
//	replies/      $SBX_INBOX_REPLIES, read-only inside
//	taken/N/NAME  a file that has left drop/, until its result is written
//	results/N     what became of it
package inbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/plan"
	"sbx/internal/plan/store"
	"sbx/internal/sandbox"
	"sbx/internal/statefile"
	"sbx/launcher"
)

// What the sandbox sees.
const (
	dropInside    = "/run/sbx/inbox"
	repliesInside = "/run/sbx/replies"
	schemaInside  = "/run/sbx/plan.schema.json"
)

// format is the version of the files that this package keeps.
const format = 1

// An inboxDir is the directory of one inbox.
type inboxDir string

func (d inboxDir) binding() string { return filepath.Join(string(d), "binding.json") }
func (d inboxDir) drop() string    { return filepath.Join(string(d), "drop") }
func (d inboxDir) replies() string { return filepath.Join(string(d), "replies") }
func (d inboxDir) taken() string   { return filepath.Join(string(d), "taken") }
func (d inboxDir) results() string { return filepath.Join(string(d), "results") }

func inboxes(paths config.Paths) string  { return filepath.Join(paths.State, "inboxes") }
func setAside(paths config.Paths) string { return filepath.Join(paths.State, "set-aside") }

// A binding ties an inbox to one run's project. Names are bytes, since a JSON
// string would lose those that are not UTF-8.
type binding struct {
	Format    int      `json:"format"`
	Root      []byte   `json:"root"`
	Hidden    [][]byte `json:"hidden"`
	Protected [][]byte `json:"protected"`
}

func convert[To, From string | []byte](names []From) []To {
	converted := make([]To, len(names))
	for i, name := range names {
		converted[i] = To(name)
	}
	return converted
}

// origin returns the origin of the plans in the inbox.
func (d inboxDir) origin() (store.Origin, error) {
	b, err := statefile.ReadJSON[binding](d.binding(), format)
	if err != nil {
		return store.Origin{}, err
	}
	if b.Format != format || len(b.Root) == 0 {
		return store.Origin{}, fmt.Errorf("%s is damaged, or from a newer sbx", d.binding())
	}
	return store.Origin{Kind: store.Inbox, Root: string(b.Root), Hidden: convert[string](b.Hidden), Protected: convert[string](b.Protected)}, nil
}

// An Inbox is the workspace of one run. It shows the project read-only, beside a
// directory in which the command leaves plans.
type Inbox struct {
	Results []Result // set by Collect: of all the run's files, also those that a worker took

	paths config.Paths
	plans *store.Store
	dir   inboxDir
	lease *statefile.Handle // on the directory; nil unless prepared
}

// New returns an inbox that Prepare has yet to make.
func New(paths config.Paths, plans *store.Store) *Inbox { return &Inbox{paths: paths, plans: plans} }

// Plans implements workspace.Planner.
func (in *Inbox) Plans() (ids []string) {
	for _, r := range in.Results {
		if r.Plan != "" {
			ids = append(ids, string(r.Plan))
		}
	}
	return ids
}

// Prepare makes the inbox and binds it to p.
func (in *Inbox) Prepare(_ context.Context, p plan.Project) (sandbox.Layout, error) {
	if err := in.create(p); err != nil {
		return sandbox.Layout{}, fmt.Errorf("cannot make the inbox: %w", err)
	}
	return sandbox.Layout{
		Mounts: []launcher.Mount{
			{Kind: launcher.Writable, Path: dropInside, Source: in.dir.drop()},
			{Kind: launcher.ReadOnly, Path: repliesInside, Source: in.dir.replies()},
			{Kind: launcher.Content, Path: schemaInside, Data: plan.Schema()},
		},
		Env: map[string]string{"SBX_INBOX": dropInside, "SBX_INBOX_REPLIES": repliesInside, "SBX_PLAN_SCHEMA": schemaInside},
	}, nil
}

func (in *Inbox) create(p plan.Project) error {
	lock, err := lockInboxes(in.paths)
	if err != nil {
		return err
	}
	defer lock.Unlock()
	parent, err := filepath.EvalSymlinks(inboxes(in.paths)) // the launcher follows no link
	if err != nil {
		return err
	}
	d := inboxDir(filepath.Join(parent, newName()))
	for _, dir := range []string{string(d), d.drop(), d.replies(), d.taken(), d.results()} {
		if err := os.Mkdir(dir, 0o700); err != nil {
			return err
		}
	}
	if err := statefile.WriteJSON(d.binding(), binding{format, []byte(p.Root), convert[[]byte](p.Hidden), convert[[]byte](p.Protected)}); err != nil {
		return err
	}
	in.dir = d
	in.lease, err = statefile.Lease(d).Acquire()
	return err
}

// Collect submits what the ended run has left, and clears the inbox away. After an
// error, the rest is left for the worker.
func (in *Inbox) Collect(_ context.Context, run audit.RunID) error {
	if in.lease == nil {
		return nil
	}
	defer func() {
		in.lease.Unlock()
		in.lease = nil
	}()
	lock, err := lockInboxes(in.paths)
	if err != nil {
		return err
	}
	defer lock.Unlock()
	c := collector{dir: in.dir, submit: in.plans.Submit, aside: setAside(in.paths), run: run, ended: true}
	failure := c.collect()
	in.Results, err = in.dir.allResults()
	if err = errors.Join(failure, err); err != nil {
		return in.dir.uncollected(err)
	}
	return in.dir.clear()
}

// Collect submits the plans that are ready in every inbox, and clears away the
// inboxes of runs that are over. One that fails does not hold up the others.
func Collect(paths config.Paths, plans *store.Store) ([]Result, error) {
	entries, err := os.ReadDir(inboxes(paths))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	failures := []error{err}
	var results []Result
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		c := collector{dir: inboxDir(filepath.Join(inboxes(paths), entry.Name())), submit: plans.Submit, aside: setAside(paths)}
		if err := c.visit(paths); err != nil {
			failures = append(failures, c.dir.uncollected(err))
		}
		results = append(results, c.fresh...)
	}
	return results, errors.Join(failures...)
}

// visit collects from the inbox of another process, which may have been killed.
func (c *collector) visit(paths config.Paths) error {
	lock, err := lockInboxes(paths)
	if err != nil {
		return err
	}
	defer lock.Unlock()
	lease, err := statefile.Lease(c.dir).Acquire()
	if err == nil {
		defer lease.Unlock()
		_, err = os.Stat(c.dir.binding())
	}
	switch {
	case errors.Is(err, statefile.ErrLocked):
		return c.collect()
	case errors.Is(err, fs.ErrNotExist): // half made, or half cleared
		return c.dir.clear()
	case err != nil:
		return err
	}
	c.ended = true
	if err := c.collect(); err != nil {
		return err
	}
	return c.dir.clear()
}

func (d inboxDir) uncollected(cause error) error {
	err := fmt.Errorf("cannot collect the inbox %s: %w", d, cause)
	if errors.Is(err, syscall.ENOSPC) {
		return hint.With(err, "free some room, perhaps in that folder; `sbx plan worker --once` then collects its plans")
	}
	return err
}
