package importer

import (
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"

	"mvdan.cc/sh/v3/syntax"
)

const (
	maxSteps = 1_000_000 // commands and values, in a script
	maxCalls = 16        // the depth of its functions

	// gitHubRanges stands for the addresses that GitHub's API lists.
	gitHubRanges = "https://api.github.com/meta"
)

// A tracer follows hosts through a shell script without running it. A loop's body is
// read once, with all its values, and a name stands for the addresses that it resolves to.
type tracer struct {
	*reader
	variables map[string][]traced
	functions map[string]*syntax.Stmt
	other     func(at position, args []argument) // is given the commands that the tracer does not know

	optional     bool // within a branch that may not be taken
	steps, calls int
}

// A traced is a name, an address or a range.
type traced struct {
	entry
	optional bool
}

// An argument is a word's text, with a mark for each expansion, and the hosts in it.
type argument struct {
	text  string
	hosts []traced
}

var (
	hostShape    = regexp.MustCompile(`^([\w*-]+(\.[\w-]+)+\.?|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*)(/\d+)?$`)
	expansionTag = regexp.MustCompile(`^\x00(\d+)\x00(/32)?$`)
)

// run returns the hosts that statements print, given those on their input.
func (t *tracer) run(in []traced, statements ...*syntax.Stmt) (out []traced) {
	for _, s := range statements {
		if t.steps += 1 + len(in); t.steps > maxSteps {
			t.fail(t.at(0), fmt.Errorf("the script takes more steps than the limit of %d", maxSteps))
		}
		if t.err != nil {
			return nil
		}
		input, printed := in, true
		for _, r := range s.Redirs {
			switch {
			case r.Hdoc != nil:
				input = t.expand(r.Hdoc).hosts
			case r.Op == syntax.WordHdoc, r.Op == syntax.RdrIn && isProcess(r.Word):
				input = t.expand(r.Word).hosts
			case r.Op == syntax.RdrIn:
				input = nil
			case r.N == nil:
				printed = false
			}
		}
		if hosts := t.command(input, s.Cmd); printed {
			out = append(out, hosts...)
		}
	}
	return out
}

func isProcess(word *syntax.Word) bool {
	_, ok := word.Parts[0].(*syntax.ProcSubst)
	return ok
}

func (t *tracer) command(in []traced, command syntax.Command) (out []traced) {
	switch c := command.(type) {
	case *syntax.CallExpr:
		t.assign(c.Assigns)
		return t.call(in, c)
	case *syntax.DeclClause:
		t.assign(c.Args)
	case *syntax.FuncDecl:
		if c.Name != nil {
			t.functions[c.Name.Value] = c.Body
		}
	case *syntax.Block:
		return t.run(in, c.Stmts...)
	case *syntax.Subshell:
		return t.run(in, c.Stmts...)
	case *syntax.WhileClause:
		return t.run(in, slices.Concat(c.Cond, c.Do)...)
	case *syntax.ForClause:
		if loop, ok := c.Loop.(*syntax.WordIter); ok {
			t.variables[loop.Name.Value] = hostsOf(t.expandAll(loop.Items))
		}
		return t.run(in, c.Do...)
	case *syntax.BinaryCmd:
		if out = t.run(in, c.X); c.Op == syntax.Pipe || c.Op == syntax.PipeAll {
			return t.run(out, c.Y)
		}
		return append(out, t.branch(in, t.testsHosts(c.X), c.Y)...)
	case *syntax.IfClause:
		for taken := true; c != nil; c = c.Else {
			t.run(in, c.Cond...)
			taken = taken && (len(c.Cond) == 0 || t.testsHosts(c.Cond...))
			out = append(out, t.branch(in, taken, c.Then...)...)
		}
	case *syntax.CaseClause:
		for _, item := range c.Items {
			out = append(out, t.branch(in, false, item.Stmts...)...)
		}
	}
	return out
}

func (t *tracer) branch(in []traced, taken bool, statements ...*syntax.Stmt) []traced {
	defer func(was bool) { t.optional = was }(t.optional)
	t.optional = t.optional || !taken
	return t.run(in, statements...)
}

// testsHosts reports whether a condition is about the hosts at hand, as in "did it resolve?".
func (t *tracer) testsHosts(condition ...*syntax.Stmt) (found bool) {
	for _, s := range condition {
		syntax.Walk(s, func(node syntax.Node) bool {
			p, ok := node.(*syntax.ParamExp)
			t.steps++
			found = found || ok && p.Param != nil && len(t.variables[p.Param.Value]) > 0
			return !found
		})
	}
	return found
}

func (t *tracer) assign(assignments []*syntax.Assign) {
	for _, a := range assignments {
		if a.Name == nil {
			continue
		}
		hosts := t.expand(a.Value).hosts
		if a.Array != nil {
			for _, element := range a.Array.Elems {
				hosts = append(hosts, t.expand(element.Value).hosts...)
			}
		}
		if old := t.variables[a.Name.Value]; a.Append || a.Index != nil {
			hosts = slices.Concat(old, hosts)
		} else if t.optional {
			hosts = slices.Concat(asOptional(old), hosts)
		}
		t.steps += len(hosts)
		t.variables[a.Name.Value] = hosts
	}
}

func (t *tracer) call(in []traced, c *syntax.CallExpr) []traced {
	args := t.expandAll(c.Args)
	for len(args) > 0 && (args[0].text == "sudo" || args[0].text == "command") {
		args = args[1:]
	}
	if len(args) == 0 {
		return nil
	}
	name, hosts := path.Base(args[0].text), hostsOf(args[1:])
	if body := t.functions[name]; body != nil {
		return t.callFunction(in, body, args[1:])
	}
	switch name {
	case "echo", "printf":
		return hosts
	case "dig", "getent", "host", "nslookup": // an address among the arguments is the server's
		return slices.DeleteFunc(hosts, func(h traced) bool { _, err := netip.ParseAddr(h.text); return err == nil })
	case "curl", "wget":
		if slices.ContainsFunc(args, func(a argument) bool { return a.text == gitHubRanges }) {
			return []traced{{entry{text: gitHubRanges, at: t.lineOf(c)}, t.optional}}
		}
	case "read", "mapfile", "readarray":
		t.variables[args[len(args)-1].text] = in
	case "aggregate", "awk", "cat", "cut", "grep", "head", "jq", "sed", "sort", "tail", "tr", "uniq":
		return in
	default:
		args[0].text = name
		t.other(t.lineOf(c), args)
	}
	return nil
}

func (t *tracer) callFunction(in []traced, body *syntax.Stmt, args []argument) []traced {
	if t.calls == maxCalls {
		return nil
	}
	bound := map[string][]traced{"@": hostsOf(args), "*": hostsOf(args)}
	for i := range 9 {
		bound[strconv.Itoa(i+1)] = hostsOf(args[min(i, len(args)):min(i+1, len(args))])
	}
	swap := func() {
		for name := range bound {
			t.variables[name], bound[name] = bound[name], t.variables[name]
		}
	}
	swap()
	t.calls++
	out := t.run(in, body)
	t.calls--
	swap()
	return out
}

func (t *tracer) lineOf(node syntax.Node) position { return t.at(int(node.Pos().Line())) }

func hostsOf(args []argument) (hosts []traced) {
	for _, a := range args {
		hosts = append(hosts, a.hosts...)
	}
	return hosts
}

func asOptional(hosts []traced) []traced {
	hosts = slices.Clone(hosts)
	for i := range hosts {
		hosts[i].optional = true
	}
	return hosts
}
