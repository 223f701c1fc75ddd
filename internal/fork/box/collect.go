package box

import (
	"bufio"
	"context"
	_ "embed" // for the scripts
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"strconv"
	"strings"
	"time"

	"sbx/internal/audit"
	"sbx/internal/job"
	"sbx/internal/plan"
	"sbx/internal/repo"
	"sbx/internal/sandbox"
	"sbx/internal/text/printable"
	"sbx/launcher"
)

var (
	//go:embed collect.sh
	collectScript string
	//go:embed unfiltered.sh
	unfilteredScript string
)

const (
	collectTimeout = 5 * time.Minute
	maxComplaint   = 2 << 10
	maxListing     = 64 << 20
)

// collectGrace is how long a collection goes on once sbx is told to stop. Many
// begin at that moment, and systemd kills after 90 seconds.
var collectGrace = time.Minute

// collect brings back the work in t's checkout, and sets o's Tip, Pack and Kept.
func (l *Local) collect(ctx context.Context, t Task, o *Outcome) error {
	ctx, cancel := withGrace(ctx, collectGrace)
	defer cancel()
	f, notice := folder(t.Dir), l.job(t, "").Notice
	h, err := l.gather(ctx, t)
	if err != nil {
		o.Kept = f.checkout()
		return fmt.Errorf("cannot bring back the work, which stays in %s: %w", o.Kept, err)
	}
	var left []string
	if !h.whole {
		left = append(left, h.complaint)
	} else if h.complaint != "" {
		notice(h.complaint)
	}
	if h.uncommitted != "" {
		left = append(left, "ignored by git, or not committed: "+h.uncommitted)
	}
	if o.Tip = h.tip; h.tip != t.Start.Commit {
		o.Pack = f.pack()
	}
	if len(left) == 0 {
		return nil
	}
	why := strings.Join(left, "; ")
	o.Kept, o.OnlyIgnored = f.checkout(), h.whole
	notice(fmt.Sprintf("some work could not be committed, and stays in %s: %s", o.Kept, why))
	return os.WriteFile(f.kept(), []byte(why), 0o600)
}

// withGrace returns a context that ends that long after ctx does.
func withGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	lasting, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, giveUp) })
	return lasting, func() { stop(); giveUp() }
}

// A harvest is what the script said.
type harvest struct {
	tip         repo.Commit
	whole       bool
	complaint   string
	uncommitted string // the files that are work, and not in tip
}

// gather runs the script. Its pack comes through a pipe, so that the file is one
// that no sandbox could reach.
func (l *Local) gather(ctx context.Context, t Task) (h harvest, err error) {
	f := folder(t.Dir)
	filters, err := t.Repo.Filters(ctx, t.Start.Commit)
	if err := errors.Join(err, os.RemoveAll(f.kept()), f.removeFIFOs()); err != nil {
		return h, err
	}
	j := l.job(t, f.scratch())
	j.Workspace, j.Profile.Timeout = scriptView{t, launcher.ReadOnly, filterEnv(filters, f.workingFilters(filters))}, collectTimeout
	j.Command = []string{
		"/bin/sh", "-c", filtersScript + unfilteredScript + collectScript, "collect",
		string(t.Start.Commit), t.Branch, strconv.FormatBool(f.timesTell()),
	}
	for i := range t.Start.Objects {
		j.Command = append(j.Command, t.Start.ObjectsPath(objectsAt, i))
	}
	var others []string
	h.complaint, err = runScript(ctx, j, f, func(r io.Reader) (err error) {
		others, err = h.read(r, f.pack())
		return err
	})
	if err != nil {
		return h, err
	}
	if len(h.tip) != len(t.Start.Commit) {
		return h, errors.New("git named no commit")
	}
	h.uncommitted, err = f.uncommittedWork(others)
	return h, errors.Join(err, f.gatherLFS(filters.LFS()))
}

// runScript runs job with a new home, and returns its stderr as one line.
func runScript(ctx context.Context, j job.Job, f folder, read func(io.Reader) error) (complaint string, err error) {
	if err := Remove(f.scratch()); err != nil { // from an earlier script
		return "", err
	}
	var p pipes
	var readErr error
	j.Stdout = p.readBy(func(r io.Reader) { readErr = read(r) })
	j.Stderr = p.readBy(func(r io.Reader) {
		text, _ := io.ReadAll(io.LimitReader(r, maxComplaint))
		complaint = printable.Line(strings.Join(strings.Fields(strings.ReplaceAll(strings.TrimSpace(string(text)), "\n", "; ")), " "))
	})
	var exit launcher.Exit
	if p.err == nil {
		exit, err = job.RunHelper(ctx, j)
	}
	switch err = errors.Join(err, p.close()); {
	case ctx.Err() != nil:
		return "", errors.New("sbx was stopped before git had finished")
	case err != nil:
		return "", err
	case exit.TimedOut:
		return "", fmt.Errorf("git took more than %s", j.Profile.Timeout)
	case exit.Code != 0:
		return "", fmt.Errorf("git exited %d: %s", exit.Code, complaint)
	}
	return complaint, readErr
}

// read takes the script's first line, returns the paths that follow, and saves
// the rest as pack.
func (h *harvest) read(r io.Reader, pack string) (others []string, err error) {
	in := bufio.NewReaderSize(r, 64<<10)
	line, err := in.ReadSlice('\n')
	tip, extent, _ := strings.Cut(string(line), " ")
	if _, hexErr := hex.DecodeString(tip); err != nil || hexErr != nil {
		return nil, errors.New("git named no commit")
	}
	h.tip, h.whole = repo.Commit(tip), extent == "whole\n"
	for room := maxListing; ; {
		path, err := in.ReadSlice(0)
		if room -= len(path); err != nil || room < 0 {
			return nil, errors.New("git's list of the other files has no end")
		} else if len(path) == 1 {
			break
		}
		others = append(others, string(path[:len(path)-1]))
	}
	file, err := os.OpenFile(pack, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	_, err = in.WriteTo(file)
	return others, errors.Join(err, file.Close())
}

// A scriptView shows a task's checkout to a script. Nothing of it is hidden there,
// so what --hide covered does not look emptied.
type scriptView struct {
	task Task
	kind launcher.MountKind
	env  map[string]string
}

// Prepare implements workspace.Workspace.
func (v scriptView) Prepare(_ context.Context, p plan.Project) (sandbox.Layout, error) {
	checkout := launcher.Mount{Kind: v.kind, Path: p.Root, Source: folder(v.task.Dir).checkout()}
	env := map[string]string{"LC_ALL": "C"}
	maps.Copy(env, v.task.Env)
	maps.Copy(env, v.env)
	return sandbox.Layout{Mounts: append(objectMounts(v.task), checkout), Env: env}, nil
}

// Collect implements workspace.Workspace. Its maker brings the work back.
func (scriptView) Collect(context.Context, audit.RunID) error { return nil }
