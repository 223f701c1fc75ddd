package checkout

import (
	"bufio"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"sbx/internal/repo"
	"sbx/launcher"
)

const (
	packTimeout = 5 * time.Minute
	maxListing  = 64 << 20
)

// packGrace is how long Pack goes on once sbx is asked to stop. Many begin at that
// moment, and systemd kills after 90 seconds.
var packGrace = time.Minute

// Work is what a checkout holds beyond its start, in the form that repo.Receive takes.
type Work struct {
	// Tip descends from the start unless the sandbox lies. It is the start if
	// nothing changed, and empty if nothing was brought back.
	Tip  repo.Commit
	Pack string // an unchecked file of objects; "" if nothing changed. See also repo.LFSDir

	// Kept is the path of work that could not be brought back. There may be a Pack
	// with the rest. The checkout must then not be removed.
	Kept string

	// OnlyIgnored says that all of the kept work is files that git ignores.
	OnlyIgnored bool
}

// Pack commits what is in the checkout and packs the new objects. It can be
// repeated, also after sbx was killed. Work.Kept holds even with an error.
func (c *Checkout) Pack(ctx context.Context) (Work, error) {
	// In a checkout that was never completed, the missing files are no deletions.
	if !c.Ready() {
		return Work{Tip: c.Start.Commit}, nil
	}
	defer takeTurn()()
	result, err := c.runCollectScript(ctx)
	if err != nil {
		return Work{Kept: c.Tree()}, fmt.Errorf("cannot bring back the work, which stays in %s: %w", c.Tree(), err)
	}
	work := Work{Tip: result.tip}
	if result.tip != c.Start.Commit {
		work.Pack = c.path(packFile)
	}

	var left []string
	if !result.whole {
		left = append(left, result.stderr)
	} else if result.stderr != "" {
		c.noticef("%s", result.stderr)
	}
	if result.uncommitted != "" {
		left = append(left, "ignored by git, or not committed: "+result.uncommitted)
	}
	if len(left) == 0 {
		return work, nil
	}
	why := strings.Join(left, "; ")
	work.Kept, work.OnlyIgnored = c.Tree(), result.whole
	c.noticef("some work could not be committed, and stays in %s: %s", work.Kept, why)
	return work, os.WriteFile(c.path(keptFile), []byte(why), 0o600)
}

// A collectResult is what collect.sh reported.
type collectResult struct {
	tip         repo.Commit
	whole       bool     // git left nothing out; otherwise stderr says what
	untracked   []string // the paths that tip lacks
	uncommitted string   // the first few of those that are work
	stderr      string
}

// runCollectScript takes the pack through a pipe, so that its file is one that no
// sandbox could reach.
func (c *Checkout) runCollectScript(ctx context.Context) (result collectResult, err error) {
	filters, err := c.Repo.Filters(context.WithoutCancel(ctx), c.Start.Commit)
	trustTimes, surveyErr := c.survey()
	if err := errors.Join(err, surveyErr, os.RemoveAll(c.path(keptFile))); err != nil {
		return result, err
	}
	fromSetup, err := c.unchangedSetup()
	if err != nil {
		return result, err
	}
	result.stderr, err = c.run(ctx, c.collectCommand(filters, fromSetup, trustTimes), func(r io.Reader) error { return result.read(r, c.path(packFile)) })
	if err != nil {
		return result, err
	}
	if len(result.tip) != len(c.Start.Commit) {
		return result, errors.New("git named no commit")
	}
	slices.Sort(fromSetup)
	result.untracked = slices.DeleteFunc(result.untracked, func(path string) bool {
		_, found := slices.BinarySearch(fromSetup, strings.TrimSuffix(path, "/"))
		return found
	})
	result.uncommitted, err = describeWork(c.Tree(), result.untracked)
	return result, errors.Join(err, c.linkLFSObjects(filters.LFS()))
}

func (c *Checkout) collectCommand(filters repo.Filters, excluded []string, trustTimes bool) Script {
	command := []string{
		"/bin/sh", "-c", filtersScript + unfilteredScript + collectScript, "collect",
		string(c.Start.Commit), c.Branch, strconv.FormatBool(trustTimes),
	}
	for i := range c.Start.Objects {
		command = append(command, c.Start.ObjectsPath(objectsAt, i))
	}
	env := filterEnv(filters, c.workingFilters(filters))
	if ready, err := os.Lstat(c.path(readyFile)); err == nil && c.FixedDate {
		date := ready.ModTime().UTC().Format(time.RFC3339)
		env["GIT_AUTHOR_DATE"], env["GIT_COMMITTER_DATE"] = date, date
	}
	tags, _ := os.ReadFile(c.path(tagsFile)) // without it, they come back as further parents
	inputs := map[string][]byte{"tags": tags, "exclude": excludeFile(excluded)}
	return Script{Command: command, Workspace: scriptWorkspace{c, launcher.ReadOnly, env, inputs}, Timeout: packTimeout, Grace: packGrace}
}

// read parses the output that collect.sh describes, and saves its pack.
func (result *collectResult) read(r io.Reader, pack string) error {
	in := bufio.NewReaderSize(r, 64<<10)
	line, err := in.ReadSlice('\n')
	tip, extent, _ := strings.Cut(string(line), " ")
	if _, hexErr := hex.DecodeString(tip); err != nil || hexErr != nil {
		return errors.New("git named no commit")
	}
	result.tip, result.whole = repo.Commit(tip), extent == "whole\n"
	for remaining := maxListing; ; {
		path, err := in.ReadSlice(0)
		if remaining -= len(path); err != nil || remaining < 0 {
			return errors.New("git's list of the other files has no end")
		} else if len(path) == 1 {
			break
		}
		result.untracked = append(result.untracked, string(path[:len(path)-1]))
	}
	file, err := os.OpenFile(pack, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = in.WriteTo(file)
	return errors.Join(err, file.Close())
}
