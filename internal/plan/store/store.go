// Package store keeps plans, and takes each through its states: submitted, approved,
// applied and rolled back. Any number of processes may share one store. Start at
// [Open], [Store.Submit] and [Store.Apply].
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
//	.stages/        the copies and overlays that commands work on
//	.attempts/      when each project last asked for a plan
//	.locks/         the locks on records and on trees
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
	draftsDir  = ".drafts"
	stagesDir  = ".stages"
	locksDir   = ".locks"
	leftOutDir = ".left-out"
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
	stages  map[*stage.Stage]*tempDir
}

// A DescribeFunc returns what a sandbox in root would hide and protect. It is
// sandbox.DescribeProject, which lies in a higher layer.
type DescribeFunc func(paths config.Paths, root string) (plan.Project, error)

// Open returns the store, after it has recovered what a killed sbx left half done.
// [Store.Notices] says what that was.
func Open(paths config.Paths, settings *config.Config, describe DescribeFunc) (*Store, error) {
	s := &Store{paths: paths, settings: settings, describe: describe, dir: plansDir(paths), stages: map[*stage.Stage]*tempDir{}}
	for _, name := range []string{draftsDir, stagesDir, locksDir} {
		if err := os.MkdirAll(filepath.Join(s.dir, name), 0o700); err != nil {
			return nil, hint.With(fmt.Errorf("cannot keep plans: %w", err),
				"check the permissions and the free space, or set SBX_HOME to another folder")
		}
	}
	if err := s.Recover(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func plansDir(paths config.Paths) string { return filepath.Join(paths.State, "plans") }

// Close ends the use of the store. A stage that was neither submitted nor
// removed is left for the next Open to make a plan of.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, tmp := range s.stages {
		tmp.release()
	}
	clear(s.stages)
	if s.log == nil {
		return nil
	}
	return s.log.Close()
}

// Notices returns the messages for the user since the last call: what was recovered,
// and what went wrong without stopping the work.
func (s *Store) Notices() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	notices := s.notices
	s.notices = nil
	return notices
}

func (s *Store) noticef(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notices = append(s.notices, fmt.Sprintf(format, args...))
}
