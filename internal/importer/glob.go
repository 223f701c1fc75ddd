package importer

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"sbx/allowlists"
	"sbx/internal/hint"
)

// Docker Sandboxes and OpenShell have the same globs for hosts and paths:
// "*" is one label or segment, and "**" is any number of them.

// maxGlobDepth is how many segments stand in for a "**" inside an allowed path.
const maxGlobDepth = 4

// readOnlyMethods returns the methods that other tools call read-only.
func readOnlyMethods() []string { return []string{"GET", "HEAD", "OPTIONS"} }

// addGlob adds a host glob. In sbx, "*." covers any depth.
func (r *reader) addGlob(act action, e entry) {
	switch oneLabel := strings.HasPrefix(e.text, "*."); {
	case act == deny && e.requests.IsZero() && r.denyEveryHost(e):
	case strings.HasPrefix(e.text, "**."):
		r.add(act, e.named(e.text[1:]))
	case oneLabel && act == allow:
		r.unsupported(act, e.at, hint.With(fmt.Errorf("%.80q covers one label there, and any number in sbx", e.text),
			`list the hosts, or accept every depth by writing "**." in a copy of the file`))
	case oneLabel:
		r.notef(e.at, "the deny of %.80q covered one label there, and now covers any number", e.text)
		fallthrough
	default:
		r.add(act, e)
	}
}

// addRequests adds a host glob for some methods and path globs. None of either means all.
func (r *reader) addRequests(act action, e entry, methods, globs []string) {
	if !r.spend(e.at, len(methods)+len(globs)) {
		return
	}
	var paths []string
	for _, glob := range globs {
		paths = append(paths, r.pathsOf(act, e.at, glob)...)
	}
	if len(globs) > 0 && len(paths) == 0 {
		return
	}
	if slices.Contains(paths, "/*") {
		paths = nil
	}
	if slices.Contains(methods, "*") || slices.Contains(methods, "ANY") {
		methods = nil
	}
	var err error
	if e.requests, err = allowlists.ParseRequests(methods, paths); err != nil {
		r.unsupported(act, e.at, err)
		return
	}
	r.addGlob(act, e)
}

var starRun = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\*+`) })

// pathsOf translates a path glob: for an allow to no more than it matched, and
// for a deny to no less.
func (r *reader) pathsOf(act action, at position, glob string) []string {
	if glob == "**" {
		return []string{"/*"}
	}
	segments := strings.Split(glob, "/")
	last := len(segments) - 1
	// sbx has no classes, no "**" before the end, and no star for only the last segment.
	inexact := func(i int) bool {
		s := segments[i]
		return strings.ContainsAny(s, `?[{\`) || i < last && s == "**" || i == last && s != "**" && s != "" && strings.Trim(s, "*") == ""
	}
	join := func(parts ...[]string) string {
		return starRun().ReplaceAllString(strings.Join(slices.Concat(parts...), "/"), "*")
	}
	var flaws []int
	for i := range segments {
		if inexact(i) {
			flaws = append(flaws, i)
		}
	}
	if len(flaws) == 0 {
		return []string{join(segments)}
	}
	switch i := flaws[0]; {
	case act == deny:
		wider := join(segments[:i]) + "/*"
		r.notef(at, "the denied path %.200q is widened to %.200q, the nearest that sbx has", glob, wider)
		return []string{wider}
	case len(flaws) == 1 && segments[i] == "**":
		r.notef(at, "in the path %.200q, the inner ** is narrowed to at most %d segments", glob, maxGlobDepth)
		var paths []string
		for depth := range maxGlobDepth {
			paths = append(paths, join(segments[:i], slices.Repeat([]string{"*"}, depth+1), segments[i+1:]))
		}
		return paths
	}
	r.notef(at, `skipped the path %.200q, since sbx's nearest pattern allows more; to accept all below a path, end it in "/**" in a copy of the file`, glob)
	return nil
}
