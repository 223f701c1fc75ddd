// Package store takes a plan through its life: submitted, validated, approved,
// applied and rolled back. Any number of processes may share one desk.
//
// The files below state/plans are the truth, so that a rollback survives the
// loss of the log:
//
//	ID/record.json  the plan's state
//	ID/plan.json    its content, which names its blobs by their hashes
//	ID/base.json    what it found when it was made
//	ID/blobs/       the data that it writes
//	ID/work/        the journal and backups of package apply
//	.left-out/      what staged runs wrote and no plan may hold
//	.drafts/        plans that are being submitted
//	.stages/        the stand-ins that commands work on
//	.attempts/      when each project last asked for a plan
//	.locks/         whose turn it is
package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/internal/plan"
	"sbx/internal/plan/stage"
)

const (
	draftsFolder  = ".drafts"
	stagesFolder  = ".stages"
	locksFolder   = ".locks"
	leftOutFolder = ".left-out"
)

// A Store holds the user's plans. It is safe for concurrent use.
type Store struct {
	paths    config.Paths
	settings *config.Config
	describe DescribeFunc
	dir      string

	mu      sync.Mutex // guards the fields below
	log     *audit.DB  // opened by the first event
	notices []string
	stages  map[*stage.Stage]*claim
}

// A DescribeFunc returns what a sandbox in root would hide and protect. It is
// sandbox.DescribeProject, which lies in a higher layer.
type DescribeFunc func(paths config.Paths, root string) (plan.Project, error)

// Open returns the desk, after it has ended what a killed sbx left half done.
// Notices tells of that.
func Open(paths config.Paths, settings *config.Config, describe DescribeFunc) (*Store, error) {
	d := &Store{paths: paths, settings: settings, describe: describe, dir: plansDir(paths), stages: map[*stage.Stage]*claim{}}
	for _, folder := range []string{draftsFolder, stagesFolder, locksFolder} {
		if err := os.MkdirAll(filepath.Join(d.dir, folder), 0o700); err != nil {
			return nil, hint.With(fmt.Errorf("cannot keep plans: %w", err),
				"check the permissions and the free space, or set SBX_HOME to another folder")
		}
	}
	if err := d.Recover(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func plansDir(paths config.Paths) string { return filepath.Join(paths.State, "plans") }

// Close ends the use of the desk. A stage that was neither submitted nor
// removed is left for the next Open to make a plan of.
func (d *Store) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, c := range d.stages {
		c.release()
	}
	clear(d.stages)
	if d.log == nil {
		return nil
	}
	return d.log.Close()
}

// Notices returns what the user has not been told yet: what was recovered, and
// what went wrong without stopping the work.
func (d *Store) Notices() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	notices := d.notices
	d.notices = nil
	return notices
}

func (d *Store) noticef(format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.notices = append(d.notices, fmt.Sprintf(format, args...))
}
