package plan

import (
	"maps"
	"math/rand/v2"
	"path"
	"strings"
	"testing"
)

// A model is a tree as a map from each path to its content, or to aDir.
type model map[string]string

const aDir = "/"

// under returns the entry at top and all below it, by the rest of their paths.
func (m model) under(top string) model {
	part := model{}
	for at, content := range m {
		if strings.HasPrefix(at+"/", top+"/") {
			part[at[len(top):]] = content
		}
	}
	return part
}

func (m model) remove(top string) {
	for rest := range m.under(top) {
		delete(m, top+rest)
	}
}

// put adds a part at top, if that is free and in a directory.
func (m model) put(top string, part model) bool {
	if dir := path.Dir(top); len(part) == 0 || m[top] != "" || dir != "." && m[dir] != aDir {
		return false
	}
	for rest, content := range part {
		m[top+rest] = content
	}
	return true
}

// operate returns the tree after o, and whether the manual allows o.
func (m model) operate(o Operation) (model, bool) {
	next, part, to := maps.Clone(m), m.under(o.Path), o.To
	switch o.Op {
	case Delete:
		next.remove(o.Path)
		return next, len(part) == 1 || len(part) > 1 && o.Recursive
	case Mkdir:
		if part, to = (model{"": aDir}), o.Path; m[to] == aDir {
			return next, true
		}
	case Write:
		part, to = model{"": o.Content}, o.Path
	default:
		if strings.HasPrefix(to+"/", o.Path+"/") {
			return nil, false
		}
	}
	for dir := path.Dir(to); dir != "."; dir = path.Dir(dir) {
		if next[dir] == "" {
			next[dir] = aDir
		} else if next[dir] != aDir {
			return nil, false
		}
	}
	if o.Overwrite && o.Op != Mkdir && m[to] != aDir {
		next.remove(to)
	}
	if o.Op == Move {
		next.remove(o.Path)
	}
	return next, next.put(to, part)
}

func (m model) step(s Step) bool {
	part := m.under(s.Path)
	switch s.Action {
	case MakeDir:
		return m.put(s.Path, model{"": aDir})
	case MakeFile:
		return m.put(s.Path, model{"": s.Content})
	case CopyFile:
		return m[s.Path] != aDir && m.put(s.To, part)
	case Rename:
		m.remove(s.Path)
		return m.put(s.To, part)
	default:
		m.remove(s.Path)
		return s.Action == Remove && len(part) > 0
	}
}

func TestCheckAgreesWithAModel(t *testing.T) {
	root := plant(t, "a/a/a a/b b/a/ c")
	start := model{"a": aDir, "a/a": aDir, "a/a/a": "a/a/a", "a/b": "a/b", "b": aDir, "b/a": aDir, "c": "c"}
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 0))
		somewhere := func() (at string) {
			for range 1 + r.IntN(3) {
				at = path.Join(at, string(rune('a'+r.IntN(3))))
			}
			return at
		}
		var p Plan
		want, refused := start, map[int]bool{}
		for i := range 25 {
			o := Operation{
				Op: []Op{Mkdir, Write, Copy, Move, Move, Delete}[r.IntN(6)], Path: somewhere(), To: somewhere(),
				Content: string(rune('A' + i)), Overwrite: r.IntN(2) == 0, Recursive: r.IntN(2) == 0,
			}
			p.Operations = append(p.Operations, o)
			if next, ok := want.operate(o); ok {
				want = next
			} else {
				refused[i+1] = true
			}
		}
		report, got, found := Check(root, &p, Policy{}), maps.Clone(start), map[int]bool{}
		for _, problem := range report.Problems {
			found[problem.Operation] = true
		}
		for _, s := range report.Steps {
			if !got.step(s) {
				t.Fatalf("seed %d: impossible step %+v", seed, s)
			}
		}
		if !maps.Equal(found, refused) || !maps.Equal(got, want) {
			t.Fatalf("seed %d: refused %v and gave %v, want %v and %v", seed, found, got, refused, want)
		}
		if again := Check(root, &p, Policy{Base: report.Base}); len(again.Problems) != len(report.Problems) {
			t.Fatalf("seed %d: the plan's own base is stale: %v", seed, again.Problems)
		}
	}
}
