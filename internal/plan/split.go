package plan

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// Split divides the operations into those that no problem of the report concerns, and
// the others. Operations stay together if one names a path in or above another's, and
// so do all those in one .git directory.
func (p *Plan) Split(report Report) (rest, skipped []Operation) {
	groups := p.units()
	for _, name := range report.Conflicts {
		groups[unit(name)] = ""
	}
	for name := range groups {
		if dir := groups.above(name); dir != "" {
			groups.join(name, dir)
		}
	}
	for _, o := range p.Operations {
		if o.Op == Move || o.Op == Copy {
			groups.join(unit(o.Path), unit(o.To))
		}
	}

	faulty := map[string]bool{}
	for _, name := range report.Conflicts {
		faulty[groups.find(unit(name))] = true
	}
	for _, problem := range report.Problems {
		if problem.Operation > 0 {
			faulty[groups.find(unit(p.Operations[problem.Operation-1].Path))] = true
		}
	}
	// A repository may record a commit that only one inside it has.
	for name := range groups {
		if isGitName(name) && faulty[groups.find(name)] {
			for dir := path.Dir(name); dir != "." && dir != "/"; {
				dir = path.Dir(dir)
				faulty[groups.find(path.Join(dir, ".git"))] = true
			}
		}
	}
	for _, o := range p.Operations {
		if faulty[groups.find(unit(o.Path))] {
			skipped = append(skipped, o)
		} else {
			rest = append(rest, o)
		}
	}
	return rest, skipped
}

// units returns a group for the unit of each path that p names.
func (p *Plan) units() pathGroups {
	groups := pathGroups{}
	for _, o := range p.Operations {
		groups[unit(o.Path)] = ""
		if o.Op == Move || o.Op == Copy {
			groups[unit(o.To)] = ""
		}
	}
	return groups
}

// unit returns the outermost .git directory that name lies in, or else name.
func unit(name string) string {
	names := strings.Split(path.Clean(name), "/")
	for i := range names {
		if isGitName(names[i]) {
			return strings.Join(names[:i+1], "/")
		}
	}
	return path.Clean(name)
}

// pathGroups is a union-find structure. The path that stands for a group maps to "".
type pathGroups map[string]string

// above returns the nearest directory above name that g has, or "".
func (g pathGroups) above(name string) string {
	for dir := path.Dir(name); dir != "." && dir != "/"; dir = path.Dir(dir) {
		if _, ok := g[dir]; ok {
			return dir
		}
	}
	return ""
}

func (g pathGroups) find(name string) string {
	top := name
	for g[top] != "" {
		top = g[top]
	}
	for name != top {
		next := g[name]
		g[name], name = top, next
	}
	return top
}

func (g pathGroups) join(a, b string) {
	if a, b = g.find(a), g.find(b); a != b {
		g[a] = b
	}
}

// Names lists the paths of the operations once each, and a .git for all that is in it.
func Names(operations []Operation) []string {
	names := map[string]bool{}
	for _, o := range operations {
		names[unit(o.Path)] = true
	}
	return slices.Sorted(maps.Keys(names))
}

// For returns the stamps that concern p, a part of the plan that b was made for.
func (b Base) For(p *Plan) Base {
	named := p.units()
	part := Base{}
	for name, stamp := range b {
		if _, ok := named[unit(name)]; ok || named.above(unit(name)) != "" {
			part[name] = stamp
		}
	}
	return part
}
