package listfile

import (
	"cmp"
	"slices"
	"strings"

	"sbx/allowlists"
	"sbx/internal/tomlfile"
)

const blanks = " \t"

// A patch collects changes to the text of a valid list, by offsets in the old
// text, and makes them in one pass.
type patch struct {
	text    string
	top     []tomlfile.Node
	newline string
	splices []splice
	cuts    []splice // deletions that take the space around them along
}

type splice struct {
	start, end int
	text       string // with "\n" for line ends
}

func newPatch(text string) *patch {
	p := &patch{text: text, top: tomlfile.Layout(text), newline: "\n"}
	if strings.HasPrefix(text[lineEnd(text, 0):], "\r\n") {
		p.newline = "\r\n"
	}
	return p
}

// ruleNodes is in the order of [allowlists.List.Rules].
func (p *patch) ruleNodes() []tomlfile.Node {
	return slices.Concat(tomlfile.Entries(p.top, keyAllow), tomlfile.Entries(p.top, keyDeny))
}

func (p *patch) insert(at int, text string) { p.splices = append(p.splices, splice{at, at, text}) }
func (p *patch) cut(start, end int)         { p.cuts = append(p.cuts, splice{start: start, end: end}) }

func (p *patch) addRules(key string, rules []allowlists.Rule) {
	if len(rules) == 0 {
		return
	}
	if nodes := tomlfile.Entries(p.top, key); len(nodes) > 0 && nodes[0].Header {
		at := lineEnd(p.text, nodes[len(nodes)-1].End)
		for _, r := range rules {
			p.insert(at, "\n\n[["+key+"]]\n"+strings.Join(pairs(quote(r.Pattern.String()), r), "\n"))
		}
		return
	}
	elements := make([]string, len(rules))
	for i, r := range rules {
		elements[i] = element(quote(r.Pattern.String()), r)
	}
	p.addElements(key, elements)
}

// addElements follows the array's style: one line or many, and a comma after
// the last element or none.
func (p *patch) addElements(key string, elements []string) {
	lines := func(indent string) string { return indent + strings.Join(elements, ",\n"+indent) }
	i := slices.IndexFunc(p.top, func(n tomlfile.Node) bool { return n.Key == key })
	if i < 0 {
		p.addKey(key + " = [\n" + lines("  ") + ",\n]")
		return
	}
	array := p.top[i]
	closer := array.End - 1
	_, closerAlone := p.indent(closer)
	if len(array.Children) == 0 {
		if closerAlone {
			p.insert(lineStart(p.text, closer), lines("  ")+",\n")
		} else {
			p.splices = append(p.splices, splice{array.Value + 1, closer, "\n" + lines("  ") + ",\n"})
		}
		return
	}
	last := array.Children[len(array.Children)-1]
	indent, lastAlone := p.indent(last.Start)
	switch {
	case closerAlone && last.Comma > 0:
		p.insert(lineStart(p.text, closer), lines(indent)+",\n")
	case closerAlone:
		p.insert(last.End, ",")
		p.insert(lineStart(p.text, closer), lines(indent)+"\n")
	case lastAlone:
		p.insert(last.End, ",\n"+lines(indent))
	default:
		p.insert(last.End, ", "+strings.Join(elements, ", "))
	}
}

// indent returns the indentation of the line of pos, and whether that is all
// that comes before pos.
func (p *patch) indent(pos int) (string, bool) {
	before := p.text[lineStart(p.text, pos):pos]
	rest := strings.TrimLeft(before, blanks)
	return before[:len(before)-len(rest)], rest == ""
}

// addKey puts a new key above the first table, or it would belong to that.
func (p *patch) addKey(statement string) {
	tables := slices.IndexFunc(p.top, func(n tomlfile.Node) bool { return n.Header })
	switch {
	case tables > 0:
		p.insert(lineEnd(p.text, p.top[tables-1].End), "\n"+statement)
	case tables == 0:
		at := lineStart(p.text, p.top[0].Start)
		for at > 0 && strings.TrimSpace(p.text[lineStart(p.text, at-1):at]) != "" { // the table's own comments
			at = lineStart(p.text, at-1)
		}
		p.insert(at, statement+"\n\n")
	case p.text == "" || strings.HasSuffix(p.text, "\n"):
		p.insert(len(p.text), statement+"\n")
	default:
		p.insert(len(p.text), "\n"+statement+"\n")
	}
}

// hostNode returns the key "host" of a rule's table, or else the rule itself.
func hostNode(rule tomlfile.Node) tomlfile.Node {
	if i := slices.IndexFunc(rule.Children, func(field tomlfile.Node) bool { return field.Key == keyHost }); i >= 0 {
		return rule.Children[i]
	}
	return rule
}

// update rewrites the entry n, and keeps the spelling of its host.
func (p *patch) update(n tomlfile.Node, old, r allowlists.Rule) {
	if sameRule(old, r) {
		return
	}
	host := hostNode(n)
	if !n.Header && (len(n.Children) == 0 || !strings.Contains(p.text[n.Start:n.End], "\n")) {
		spelling := strings.ReplaceAll(p.text[host.Value:host.End], "\r\n", "\n")
		p.splices = append(p.splices, splice{n.Start, n.End, element(spelling, r)})
		return
	}
	// Field by field, since there may be comments between them.
	drop, before := make([]bool, len(n.Children)), fields(old)
	for k, f := range fields(r) {
		switch i := slices.IndexFunc(n.Children, func(field tomlfile.Node) bool { return field.Key == f.key }); {
		case f == before[k]:
		case f.value == "":
			drop[i] = true
		case i >= 0:
			p.splices = append(p.splices, splice{n.Children[i].Value, n.Children[i].End, f.value})
		case n.Header:
			indent, _ := p.indent(host.Start)
			p.insert(lineEnd(p.text, host.End), "\n"+indent+f.String())
		default:
			p.insert(host.End, ", "+f.String())
		}
	}
	p.remove(n.Children, drop)
}

// replace gives the entry n the host of the first rule, and puts the others
// after it.
func (p *patch) replace(n tomlfile.Node, rules []allowlists.Rule) {
	host := hostNode(n)
	p.splices = append(p.splices, splice{host.Value, host.End, quote(rules[0].Pattern.String())})
	for _, r := range rules[1:] {
		name := quote(r.Pattern.String())
		// Not p.indent, which would search all of a list that is one long line.
		before := strings.TrimRight(p.text[:n.Start], blanks)
		switch {
		case n.Header:
			p.insert(lineEnd(p.text, n.End), "\n\n[["+arrayOf(r)+"]]\n"+strings.Join(pairs(name, r), "\n"))
		case strings.HasSuffix(before, "\n"):
			p.insert(n.End, ",\n"+p.text[len(before):n.Start]+element(name, r))
		default:
			p.insert(n.End, ", "+element(name, r))
		}
	}
}

// remove cuts those members of one array or table for which drop is true.
// Comments beside them stay.
func (p *patch) remove(nodes []tomlfile.Node, drop []bool) {
	var lastKept tomlfile.Node
	for i, n := range nodes {
		switch {
		case !drop[i]:
			lastKept = n
			continue
		case n.Header:
			p.cut(n.Start, n.Value)
			for _, field := range n.Children {
				p.cut(field.Start, field.End)
			}
		default:
			p.cut(n.Start, n.End)
		}
		if n.Comma > 0 {
			p.cut(n.Comma, n.Comma+1)
		} else if lastKept.Comma > 0 { // the last member had no comma; nor does the new last one
			p.cut(lastKept.Comma, lastKept.Comma+1)
		}
	}
}

func (p *patch) result() string {
	byStart := func(a, b splice) int { return cmp.Compare(a.start, b.start) }
	slices.SortFunc(p.cuts, byStart)
	for i := 0; i < len(p.cuts); {
		run := p.cuts[i]
		for i++; i < len(p.cuts) && strings.Trim(p.text[run.end:p.cuts[i].start], blanks) == ""; i++ {
			run.end = p.cuts[i].end
		}
		p.splices = append(p.splices, p.withSpace(run))
	}
	slices.SortStableFunc(p.splices, byStart)
	var b strings.Builder
	done := 0
	for _, s := range p.splices {
		b.WriteString(p.text[done:max(done, s.start)])
		b.WriteString(strings.ReplaceAll(s.text, "\n", p.newline))
		done = max(done, s.end)
	}
	return b.String() + p.text[done:]
}

// withSpace widens a cut so that it leaves neither a gap nor an empty line.
func (p *patch) withSpace(c splice) splice {
	before, after := strings.TrimRight(p.text[:c.start], blanks), strings.TrimLeft(p.text[c.end:], blanks)
	startsLine := before == "" || strings.HasSuffix(before, "\n")
	nextLine, endsLine := strings.CutPrefix(strings.TrimPrefix(after, "\r"), "\n")
	switch endsLine = endsLine || after == ""; {
	case startsLine && endsLine:
		c.start, c.end = len(before), len(p.text)-len(nextLine)
	case !startsLine && (endsLine || strings.ContainsAny(after[:1], "#]}")):
		c.start = len(before)
	default:
		c.end = len(p.text) - len(after)
	}
	return c
}

// lineStart returns the offset at which the line of pos starts.
func lineStart(text string, pos int) int { return strings.LastIndexByte(text[:pos], '\n') + 1 }

// lineEnd returns the offset of the "\n" or "\r\n" that ends the line of pos.
func lineEnd(text string, pos int) int {
	line, _, _ := strings.Cut(text[pos:], "\n")
	return pos + len(strings.TrimSuffix(line, "\r"))
}
