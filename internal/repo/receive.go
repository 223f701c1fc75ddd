package repo

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/hint"
)

// maxPack is the size in bytes of the largest pack that Receive takes.
const maxPack = 1 << 30

// A small pack can expand into a huge object or an endless tree.
const (
	maxObjects    = 1_000_000
	maxAllocation = "GIT_ALLOC_LIMIT=1g"
	maxCheckTime  = 10 * time.Minute
)

// Received describes a new branch, and how it differs from its start. Flows
// store it as JSON, so the tags must not change.
type Received struct {
	Branch    string   `json:"Branch"`
	Tip       Commit   `json:"Tip"`
	Commits   int      `json:"Commits"`
	Files     int      `json:"Files"`
	Added     int      `json:"Added"`
	Removed   int      `json:"Removed"`
	Protected []string `json:"Protected"` // changed paths that run code on the host once checked out
}

// Receive creates a branch at tip: the one named, or the next free one. The
// file pack holds the objects that s lacks, or is "" if there are none. Neither
// it nor tip is trusted, and nothing enters the repository until both have
// passed every check, in the directory scratch. Tip need not descend from s.
func (r *Repo) Receive(ctx context.Context, s Start, pack string, tip Commit, scratch, branch string) (Received, error) {
	if err := errors.Join(r.checkCommits(s.Commit, tip), checkRef(branch)); err != nil {
		return Received{}, err
	}
	var got Received
	var err error
	if tip != s.Commit {
		if got, err = r.importPack(ctx, s.Commit, pack, tip, scratch); err != nil {
			return Received{}, fmt.Errorf("the work was not taken into the repository: %w", err)
		}
	}
	if got.Branch, err = r.create(ctx, branch, tip); err != nil {
		return Received{}, err
	}
	got.Tip = tip
	return got, nil
}

// CheckWritable fails if Receive would lack the permission.
func (r *Repo) CheckWritable() error {
	for _, name := range []string{"objects", "refs/heads"} {
		if err := unix.Access(filepath.Join(r.GitDir, name), unix.W_OK); errors.Is(err, unix.EACCES) || errors.Is(err, unix.EROFS) {
			return hint.With(fmt.Errorf("no work could be brought back into %s: %w", r.GitDir, err), "make it writable, or work on a clone")
		}
	}
	return nil
}

// importPack verifies the objects in a quarantine below scratch, so that a kill
// leaves nothing in the repository, and then adds them to it.
func (r *Repo) importPack(ctx context.Context, base Commit, pack string, tip Commit, scratch string) (Received, error) {
	if pack == "" {
		got, _, err := r.verify(ctx, []string{maxAllocation}, base, pack, tip)
		return got, err
	}
	quarantine, err := os.MkdirTemp(scratch, "objects-")
	if err != nil {
		return Received{}, err
	}
	defer func() { _ = os.RemoveAll(quarantine) }()
	got, lfs, err := r.verify(ctx, r.quarantineEnv(quarantine), base, pack, tip)
	if err != nil || got.Commits == 0 {
		return got, err
	}
	if err := r.storeLFS(pack, lfs); err != nil {
		return Received{}, err
	}
	// Git reads the file itself, and so finishes even if sbx is killed.
	return got, r.indexPack(context.WithoutCancel(ctx), []string{maxAllocation}, pack)
}

// Preview checks pack and tip as Receive does, and writes their Diff from s. The
// objects go only to a temporary directory in scratch.
func (r *Repo) Preview(ctx context.Context, s Start, pack string, tip Commit, scratch string, diff io.Writer) (Received, error) {
	if err := r.checkCommits(s.Commit, tip); err != nil || tip == s.Commit {
		return Received{Tip: tip}, err
	}
	quarantine, err := os.MkdirTemp(scratch, "objects-")
	if err != nil {
		return Received{}, err
	}
	defer func() { _ = os.RemoveAll(quarantine) }()
	got, _, err := r.verify(ctx, r.quarantineEnv(quarantine), s.Commit, pack, tip)
	if err != nil {
		return Received{}, err
	}
	got.Tip = tip
	_, err = r.run(ctx, command{args: diffArgs(s.Commit, tip, "--patch", "--binary"), env: r.quarantineEnv(quarantine), stdout: diff})
	return got, err
}

// quarantineEnv returns the variables with which git writes objects only to quarantine.
func (r *Repo) quarantineEnv(quarantine string) []string {
	return []string{"GIT_OBJECT_DIRECTORY=" + quarantine, alternatesEnv(filepath.Join(r.GitDir, "objects")), maxAllocation}
}

// verify puts the objects where env says, checks them and counts the changes. It also
// returns the LFS objects that came with them.
func (r *Repo) verify(ctx context.Context, env []string, base Commit, pack string, tip Commit) (Received, []pointer, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, maxCheckTime, fmt.Errorf("not done after %v", maxCheckTime))
	defer cancel()
	if pack != "" {
		if err := r.indexPack(ctx, env, pack); err != nil {
			return Received{}, nil, err
		}
	}
	commits, err := r.checkConnected(ctx, env, base, tip)
	if err != nil {
		return Received{}, nil, err
	}
	lfs, err := r.checkLFS(ctx, env, base, pack, tip)
	if err != nil {
		return Received{}, nil, err
	}
	got, err := r.diffStats(ctx, env, base, tip)
	got.Commits = commits
	return got, lfs, err
}

func (r *Repo) indexPack(ctx context.Context, env []string, pack string) error {
	f, err := os.OpenFile(pack, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	var header [12]byte // "PACK", a version, the number of objects
	switch info, err := f.Stat(); {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errors.New("the pack is not a regular file")
	case info.Size() > maxPack:
		return hint.With(fmt.Errorf("the pack is larger than %d MiB", maxPack>>20), "list build output and downloads in .gitignore")
	}
	if _, err := f.ReadAt(header[:], 0); errors.Is(err, io.EOF) {
		return errors.New("the pack is cut short")
	} else if err != nil {
		return err
	}
	if binary.BigEndian.Uint32(header[8:]) > maxObjects {
		return fmt.Errorf("the pack claims more than %d objects", maxObjects)
	}
	_, err = r.run(ctx, command{env: env, stdin: f, args: []string{
		"index-pack", "--stdin", "--strict", "--fix-thin", "--threads=1", "--max-input-size=" + strconv.Itoa(maxPack),
	}})
	return err
}

// checkConnected checks that tip is a commit and that all it refers to is there. It
// counts the commits that base lacks.
func (r *Repo) checkConnected(ctx context.Context, env []string, base, tip Commit) (commits int, err error) {
	out, err := r.run(ctx, command{env: env, args: []string{"rev-list", "--objects", string(tip), "^" + string(base), "--"}})
	if err != nil {
		return 0, err
	}
	// Commits come first, and only their lines have no name after the hash.
	for line := range strings.SplitSeq(out, "\n") {
		if len(line) != len(tip) {
			break
		}
		commits++
	}
	if strings.HasPrefix(out+"\n", string(tip)+"\n") {
		return commits, nil
	}
	kind, err := r.run(ctx, command{env: env, args: []string{"cat-file", "-t", string(tip)}})
	if err == nil && kind != "commit" {
		err = fmt.Errorf("%s is a %s, not a commit", tip, kind)
	}
	return commits, err
}
