package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"sbx/internal/config"
	"sbx/internal/fstree"
	"sbx/internal/hint"
	"sbx/internal/statefile"
)

// attemptsDir has the latest attempt of each directory.
const attemptsDir = ".attempts"

// An attempt is a staged run or a submission, which may come to no plan. No plan
// from before it is Last in its directory.
type attempt struct {
	Dir     string    `json:"dir"`     // escaped
	Project string    `json:"project"` // likewise; it differs from Dir for a run with --dir
	Time    time.Time `json:"time"`
	Plans   int       `json:"plans"` // the highest Number until then, in case the clock goes back
}

func (a attempt) precedes(r Record) bool { return r.Number > a.Plans && !r.Created.Before(a.Time) }

// NoteAttempt records that a user in dir has asked for a plan for project, so that
// Last stands for no earlier one in either. It needs no open Store, since the
// settings may be why the attempt fails.
func NoteAttempt(paths config.Paths, dir, project string) error {
	s := &Store{paths: paths, dir: plansDir(paths)}
	if err := os.MkdirAll(filepath.Join(s.dir, attemptsDir), 0o700); err != nil {
		return err
	}
	records, err := s.List()
	if err != nil {
		return err
	}
	dir, project = config.RealPath(dir), config.RealPath(project)
	a := attempt{Project: statefile.Escape(project), Time: time.Now()}
	if len(records) > 0 {
		a.Plans = records[len(records)-1].Number
	}
	save := func(dir string) error {
		a.Dir = statefile.Escape(dir)
		return writeStored(s.attemptFile(dir), a)
	}
	if fstree.Within(dir, project) || s.holdsHome(dir) {
		return save(project)
	}
	return errors.Join(save(project), save(dir))
}

func (s *Store) attemptFile(dir string) string {
	return filepath.Join(s.dir, attemptsDir, digestOf([]byte(dir))+".json")
}

// Last returns the plan that Last stands for in dir. If dir's project has none, or
// its latest run was for another project, the plan is another's and own is false.
func (s *Store) Last(dir string) (r Record, own bool, err error) {
	r, own, a, err := s.lastIn(dir)
	if a != nil && a.Project != a.Dir {
		r, _, a, err = s.lastIn(statefile.Unescape(a.Project))
		own = false
	}
	switch {
	case err != nil || a == nil:
		return r, own, err
	case r.ID == "":
		return Record{}, false, hint.With(fmt.Errorf("there is no plan: the latest staged run or submission in %s has made none", statefile.Unescape(a.Dir)),
			"`sbx plan list` shows those of other projects")
	}
	return Record{}, false, hint.With(fmt.Errorf("plan %s is not `last`: it is from before the latest staged run or submission in %s", r.ID, statefile.Unescape(a.Dir)),
		fmt.Sprintf("that may have made no plan, or not yet; to use the older one, name it: `sbx plan show %s`", r.ID))
}

// lastIn returns the newest plan of dir's project, and any attempt that came after it.
func (s *Store) lastIn(dir string) (r Record, own bool, later *attempt, err error) {
	records, err := s.List()
	if err != nil {
		return Record{}, false, nil, err
	}
	newest, err := newestOf(records)
	if err != nil {
		return Record{}, false, nil, err
	}
	var projects []string
	for _, r := range records {
		projects = append(projects, s.projectsOf(r)...)
	}
	dir = config.RealPath(dir)
	project := s.paths.ProjectAt(dir, projects)
	for _, other := range records {
		if slices.Contains(s.projectsOf(other), project) {
			r, own = other, true
		}
	}

	// A subdirectory counts as a project too, until the project has a later plan.
	dirs := []string{dir, project}
	for above := dir; above != project && s.paths.ProjectAt(dir, []string{above}) != "" && !s.holdsHome(above); above = filepath.Dir(above) {
		dirs = append(dirs, above)
	}
	for _, at := range dirs {
		switch a, err := readStored[attempt](s.attemptFile(at)); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return Record{}, false, nil, hint.With(fmt.Errorf("cannot tell which plan is the last: %w", err), "name the plan by its ID")
		case a.precedes(r), !own && s.holdsHome(at) && a.precedes(newest):
		case later == nil || a.Time.After(later.Time):
			later = &a
		}
	}
	if !own && later == nil {
		r = newest
	}
	return r, own, later, nil
}

// projectsOf returns the projects in which r may be Last: that of its root, and
// the one from which the user submitted it.
func (s *Store) projectsOf(r Record) []string {
	switch from := r.Origin.Root; {
	case r.Origin.fromSnapshot():
		return []string{from}
	case r.Origin.Kind != Host || s.holdsHome(from):
		return []string{r.Root}
	case fstree.Within(r.Root, from):
		return []string{from}
	default:
		return []string{from, r.Root}
	}
}

func (s *Store) shareProject(a, b Record) bool {
	return slices.ContainsFunc(s.projectsOf(a), func(project string) bool { return slices.Contains(s.projectsOf(b), project) })
}

func (pd planDir) shown() string { return filepath.Join(string(pd), "shown") }

// NoteShown records that a plan was printed for a person to read.
func (s *Store) NoteShown(id ID) error { return os.WriteFile(s.planDir(id).shown(), nil, 0o600) }

// ConfirmShown fails if r, which a person has called Last, was never shown and has
// taken the place of a plan that was, and that still waits for an answer.
func (s *Store) ConfirmShown(r Record) error {
	records, err := s.List()
	for _, other := range slices.Backward(records) {
		if other.Number > r.Number || !s.shareProject(r, other) {
			continue
		}
		_, unseen := os.Stat(s.planDir(other.ID).shown())
		switch {
		case other.State != Pending && other.State != Approved, unseen == nil && other.ID == r.ID:
			return nil
		case unseen == nil:
			return errLastMoved(r, other)
		}
	}
	return err
}

func errLastMoved(now, read Record) error {
	return hint.With(fmt.Errorf("`last` is now plan %s, which may have come in after you read plan %s", now.ID, read.ID),
		fmt.Sprintf("name the plan by its ID; `sbx plan show %s` shows the new one", now.ID))
}
