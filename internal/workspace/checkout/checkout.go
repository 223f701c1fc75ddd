// Package checkout is the workspace of forks, checks and flows: a git checkout of
// the sandbox's own, whose work comes back as a pack of objects.
//
// What a command wrote is untrusted, so the host never runs git in a checkout that
// a sandbox has used. The shell scripts in this directory do that, in a sandbox.
//
// Start at [Checkout.Prepare] and [Checkout.Pack].
package checkout

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/plan"
	"sbx/internal/repo"
	"sbx/internal/sandbox"
	"sbx/launcher"
)

// objectsAt is where a sandbox finds the repository's objects.
const objectsAt = launcher.ReservedDir + "/objects"

// A Checkout is a workspace.Workspace. The first Prepare makes it, and it stays in
// Dir until Remove, so it can serve several jobs in turn and outlive sbx.
type Checkout struct {
	Repo   *repo.Repo
	Start  repo.Start
	Branch string // the one that is checked out
	Dir    string // in sbx's state; see dir.go for what it holds

	// RunScript starts the sandboxes in which git runs. Package job has it.
	RunScript func(context.Context, Script) (launcher.Exit, error)

	// The rest is optional.
	Env       map[string]string // over all other variables
	ReadOnly  bool
	Warm      bool // its home starts with the project's caches
	NoCollect bool // Collect does nothing: the work is for a later Pack
	Unwanted  bool // Collect does nothing, and the work need not leave the place where it is done
	Notice    func(string)

	// FixedDate dates the commit of uncommitted work when the checkout was made,
	// so that the same work always gives the same commit.
	FixedDate bool

	// Work is set by Collect, also if that fails.
	Work Work
}

// CheckProfile refuses the options that do not go with a checkout.
func CheckProfile(p config.Profile) error {
	const advice = "leave it out, or choose a profile without it"
	switch {
	case p.Stage != "":
		return hint.With(errors.New("--stage does not apply: the work is done in a checkout, and comes back as a branch"), advice)
	case p.Inbox:
		return hint.With(errors.New("--inbox does not apply: the work is done in a checkout, and comes back as a branch"), advice)
	case len(p.Publish) > 0:
		return hint.With(errors.New("--publish does not apply: several sandboxes cannot share a port of the host"), advice)
	}
	return nil
}

// Origin describes the repository to a job in the checkout. Its private home is in Dir.
func (c *Checkout) Origin() *sandbox.Origin {
	r := c.Repo
	bare := r.URL != "" || filepath.Clean(r.Dir) == filepath.Clean(r.GitDir)
	origin := &sandbox.Origin{Dir: r.Dir, GitDir: r.GitDir, Bare: bare, Home: c.path(homeDir)}
	if c.Warm {
		origin.Caches = c.path(cachesDir)
	}
	return origin
}

// Prepare implements workspace.Workspace. It makes the checkout unless a complete
// one is in Dir.
func (c *Checkout) Prepare(ctx context.Context, p plan.Project) (sandbox.Layout, error) {
	if !c.Ready() {
		err := c.create(ctx)
		if err == nil {
			err = c.markReady()
		}
		if err != nil {
			return sandbox.Layout{}, fmt.Errorf("cannot make the checkout: %w", err)
		}
	}
	if !c.ReadOnly {
		return c.layout(p.Root, launcher.Writable, nil), nil
	}
	// git-lfs needs a place to write, even for `git status`.
	return c.layout(p.Root, launcher.ReadOnly, map[string]string{"GIT_CONFIG_PARAMETERS": "'lfs.storage=/tmp/sbx-lfs'"}), nil
}

// working has a slot for each checkout that is being made or packed. A thousand
// forks in another place begin and end together, and this machine does that part.
var working = make(chan struct{}, max(16, 4*runtime.NumCPU()))

func takeTurn() (done func()) {
	working <- struct{}{}
	return func() { <-working }
}

func (c *Checkout) create(ctx context.Context) error {
	defer takeTurn()()
	// A killed sbx may have left half a checkout.
	if err := errors.Join(os.MkdirAll(c.Dir, 0o700), fstree.Remove(c.Tree())); err != nil {
		return err
	}
	if err := c.Repo.Checkout(ctx, c.Start, c.Tree(), c.Branch, objectsAt); err != nil {
		return err
	}
	tags, err := c.Repo.Tags(ctx)
	if err == nil && tags != "" {
		err = os.WriteFile(c.path(tagsFile), []byte(tags), 0o600)
	}
	if err != nil {
		return err
	}
	return c.smudge(ctx)
}

// Ready is false only if Dir is known to have no complete checkout.
func (c *Checkout) Ready() bool {
	_, err := os.Lstat(c.path(readyFile))
	return !errors.Is(err, fs.ErrNotExist)
}

func (c *Checkout) markReady() error { return os.WriteFile(c.path(readyFile), nil, 0o600) }

// layout shows the checkout at the path at, with the objects that it borrows.
func (c *Checkout) layout(at string, kind launcher.MountKind, extraEnv map[string]string) sandbox.Layout {
	env := map[string]string{}
	maps.Copy(env, c.Env)
	maps.Copy(env, extraEnv)
	return sandbox.Layout{Env: env, Unwanted: c.Unwanted, Mounts: append(c.objectMounts(), launcher.Mount{Kind: kind, Path: at, Source: c.Tree()})}
}

func (c *Checkout) objectMounts() (mounts []launcher.Mount) {
	if dir := c.Repo.LFSObjects(); dir != "" { // git-lfs looks for it beside each alternate
		mounts = append(mounts, launcher.Mount{Kind: launcher.ReadOnly, Path: objectsAt + "/lfs/objects", Source: dir})
	}
	for i, dir := range c.Start.Objects {
		at := c.Start.ObjectsPath(objectsAt, i)
		mounts = append(mounts, launcher.Mount{Kind: launcher.ReadOnly, Path: at, Source: dir})
		// This file names the other stores by their host paths, and git would warn of each.
		if _, err := os.Lstat(dir + "/info/alternates"); err == nil {
			mounts = append(mounts, launcher.Mount{Kind: launcher.Hidden, Path: at + "/info/alternates"})
		}
	}
	return mounts
}

// Collect implements workspace.Workspace. It sets Work, unless no command ran.
func (c *Checkout) Collect(ctx context.Context, run audit.RunID) (err error) {
	if run != "" && !c.NoCollect && !c.Unwanted {
		c.Work, err = c.Pack(ctx)
	}
	return err
}

func (c *Checkout) noticef(format string, args ...any) {
	if c.Notice != nil {
		c.Notice(fmt.Sprintf(format, args...))
	}
}
