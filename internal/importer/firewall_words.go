package importer

import (
	"fmt"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

func (t *tracer) expandAll(words []*syntax.Word) (args []argument) {
	for _, word := range words {
		args = append(args, t.expand(word))
	}
	return args
}

// expand finds the hosts in a word. One that is put together, as in "api.$zone", is not found.
func (t *tracer) expand(word *syntax.Word) (arg argument) {
	if word == nil {
		return arg
	}
	var expansions [][]traced
	arg.text = t.flatten(word.Parts, &expansions)
	t.steps += len(arg.text) / 16
	for i, line := range strings.Split(arg.text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		for field := range strings.FieldsSeq(line) {
			if tag := expansionTag.FindStringSubmatch(field); tag != nil {
				n, _ := strconv.Atoi(tag[1])
				if n < len(expansions) {
					arg.hosts = append(arg.hosts, expansions[n]...)
				}
			} else if hostShape.MatchString(field) {
				arg.hosts = append(arg.hosts, traced{entry: entry{text: field, at: t.at(t.lineOf(word).line + i)}})
			}
		}
	}
	if t.optional {
		arg.hosts = asOptional(arg.hosts)
	}
	return arg
}

// flatten returns the text of parts, with a tag for each expansion whose hosts it appends.
func (t *tracer) flatten(parts []syntax.WordPart, expansions *[][]traced) string {
	var text strings.Builder
	for _, part := range parts {
		var hosts []traced
		switch p := part.(type) {
		case *syntax.Lit:
			text.WriteString(p.Value)
			continue
		case *syntax.SglQuoted:
			text.WriteString(p.Value)
			continue
		case *syntax.DblQuoted:
			text.WriteString(t.flatten(p.Parts, expansions))
			continue
		case *syntax.CmdSubst:
			hosts = t.run(nil, p.Stmts...)
		case *syntax.ProcSubst:
			hosts = t.run(nil, p.Stmts...)
		case *syntax.ParamExp:
			hosts = t.parameter(p)
		}
		if t.steps += len(hosts); t.steps > maxSteps {
			hosts = nil // the next statement reports it
		}
		fmt.Fprintf(&text, "\x00%d\x00", len(*expansions))
		*expansions = append(*expansions, hosts)
	}
	return text.String()
}

// parameter knows $name, ${name[@]} and ${name:-default}.
func (t *tracer) parameter(p *syntax.ParamExp) []traced {
	if p.Param == nil || p.Length || p.Excl || p.Slice != nil || p.Repl != nil {
		return nil
	}
	if index, _ := p.Index.(*syntax.Word); p.Index != nil && (index == nil || index.Lit() != "@" && index.Lit() != "*") {
		return nil
	}
	hosts := t.variables[p.Param.Value]
	switch {
	case p.Exp == nil:
		return hosts
	case p.Exp.Op != syntax.DefaultUnset && p.Exp.Op != syntax.DefaultUnsetOrNull:
		return nil
	case len(hosts) == 0:
		return t.expand(p.Exp.Word).hosts
	}
	return hosts
}
