package tighten

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/rules"
)

// The defaults for Propose's window and for Options.MinHistory.
const (
	DefaultWindow     = rules.UseWindow
	DefaultMinHistory = 7 * 24 * time.Hour
)

// Propose reads the list called name in dir and its history, and tightens it.
// db is nil if there is no log: expired and shadowed entries need none.
func Propose(db *audit.DB, dir, name string, since time.Time, o Options) (*Proposal, error) {
	list, err := Read(dir, name)
	if err != nil {
		return nil, err
	}
	if len(list.Own) == 0 && len(list.Includes) == 0 { // a mistyped name must not pass for a tight list
		if _, err := allowlists.Load(allowlists.Source{Dir: dir, Lists: []string{name}}); err != nil {
			return nil, err
		}
	}
	if db == nil {
		return Tighten(list, NewHistory(name, since, nil, nil), o)
	}
	history, err := ReadHistory(db, name, since)
	if err == nil && o.MinHistory > 0 {
		o.RecentEntries, err = RecentEntries(db, list, history, o.Now.Add(-o.MinHistory))
	}
	if err != nil {
		return nil, err
	}
	return Tighten(list, history, o)
}

// ProposeAdditions reads the list called name and the runs in scope, and proposes
// the entries that they lacked. db is nil if there is no log.
//
// Unless scope names runs or a project, it takes the runs of the folders that are bound to
// the list. For any other list, it takes those that are bound as dir is, or like it are not.
func ProposeAdditions(db *audit.DB, paths config.Paths, name, dir string, scope audit.Scope, now time.Time) (*Additions, error) {
	list, err := Read(paths.Lists(), name)
	if err != nil {
		return nil, err
	}
	settings, _ := config.Load(paths.File()) // whatever needs them reports that
	here := settings.BindingAt(paths, dir).List
	if settings.BindsList(name) {
		here = name
	}
	learned := new(Learned)
	if db != nil {
		wanted := func(run audit.Run) bool {
			if profile, _ := rules.ProfileOfRun(paths, settings, run); name == here && !slices.Contains(profile.Source(paths).Lists, name) {
				return false // the list would not help it
			}
			return scope.Project != "" || settings.BindingOfRun(paths, run.Profile, run.Project).List == here
		}
		if scope.Folders, err = rules.FoldersOf(db, paths, scope.Project); err != nil {
			return nil, err
		}
		if learned, err = ReadLearned(db, scope, wanted); err != nil {
			return nil, err
		}
	}
	learned.bound = settings.BindsFolders()
	return Learn(list, learned, learned.Constraints(paths), now), nil
}

// Only returns the proposal with the changes at those places alone. Apply checks it anew.
func (p *Proposal) Only(places []int) *Proposal {
	part := *p
	part.Changes = nil
	for i, c := range p.Changes {
		if slices.Contains(places, i) {
			part.Changes = append(part.Changes, c)
		}
	}
	return &part
}

// Digest identifies the changes. It leaves out their evidence, which grows with
// every request.
func (p *Proposal) Digest() string {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q\n", p.List)
	for _, c := range p.Changes {
		fmt.Fprintf(sum, "- %q %t\n", c.Entry, c.Deny)
		for _, line := range c.Into {
			fmt.Fprintf(sum, "+ %q %t %t %d\n", line.Entry, line.Deny, line.Private, line.Expires.Unix())
		}
	}
	return hex.EncodeToString(sum.Sum(nil))
}
