package report

import (
	"slices"
	"time"

	"sbx/internal/rules/advice"
)

// A Project is one that was denied a host.
type Project struct {
	Path    string   `json:"project"`
	Count   int      `json:"count"`
	Lists   []string `json:"lists"`             // that a decision goes to
	Command string   `json:"command,omitempty"` // allows the host there
}

func (e *Entry) addProjects(all advice.List, now time.Time) {
	counts := map[string]int{}
	for _, a := range e.open {
		counts[a.project] = 0
	}
	for _, a := range e.host.groups {
		if _, open := counts[a.project]; open {
			counts[a.project] += a.count
		}
	}
	for _, path := range largestFirst(counts) {
		part := *e
		if len(counts) > 1 {
			part = e.In(path, now)
		}
		e.Projects = append(e.Projects, Project{path, counts[path], part.lists(), part.Command})
	}
	readsAll := !slices.ContainsFunc(e.open, func(a *denialGroup) bool { return !slices.Contains(a.policy.rules.Lists(), all.Name) })
	if readsAll && len(e.Projects) > 1 && len(e.lists()) > 1 {
		e.everywhere = all
		e.ForAll = e.Everywhere(now).Command
	}
}

// lists returns those that a decision on e goes to.
func (e *Entry) lists() []string {
	lists := []string{}
	for _, a := range e.open {
		if name := a.policy.list.Name; name != "" && !slices.Contains(lists, name) {
			lists = append(lists, name)
		}
	}
	return lists
}

// CanDeny reports whether a decision on e has a list to go to.
func (e *Entry) CanDeny() bool { return len(e.lists()) > 0 }

// IsIn reports whether project is one of e's Projects.
func (e *Entry) IsIn(project string) bool {
	return slices.ContainsFunc(e.Projects, func(p Project) bool { return p.Path == project })
}

// In returns the part of e that is one of its Projects'.
func (e *Entry) In(project string, now time.Time) Entry {
	part := e.with(slices.DeleteFunc(slices.Clone(e.host.groups), func(a *denialGroup) bool { return a.project != project }), now)
	part.Projects = slices.DeleteFunc(slices.Clone(e.Projects), func(p Project) bool { return p.Path != project })
	return part
}

// Everywhere returns e with the default list for its decisions. It needs ForAll.
func (e *Entry) Everywhere(now time.Time) Entry {
	groups := make([]*denialGroup, len(e.host.groups))
	for i, a := range e.host.groups {
		group, policy := *a, *a.policy
		policy.list, group.policy, group.advised, groups[i] = e.everywhere, &policy, nil, &group
	}
	return e.with(groups, now)
}

func (e *Entry) with(groups []*denialGroup, now time.Time) Entry {
	other, _ := (&deniedHost{groups, e.Reasons}).entry(e.Host)
	other.New, other.Trend, other.Telemetry, other.withdrawals = e.New, e.Trend, e.Telemetry, e.withdrawals
	other.advise(now)
	return other
}

// A Group is the denied hosts of one project, or those that several want.
type Group struct {
	Project string // "" for several
	Entries []Entry
}

// ByProject keeps the order of entries, and puts those of several projects last.
func ByProject(entries []Entry) (groups []Group) {
	var several []Entry
	places := map[string]int{}
	for _, e := range entries {
		if len(e.Projects) != 1 {
			several = append(several, e)
			continue
		}
		path := e.Projects[0].Path
		if _, known := places[path]; !known {
			places[path], groups = len(groups), append(groups, Group{Project: path})
		}
		groups[places[path]].Entries = append(groups[places[path]].Entries, e)
	}
	if several != nil {
		groups = append(groups, Group{Entries: several})
	}
	return groups
}
