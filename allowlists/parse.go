package allowlists

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sbx/internal/hint"
	"sbx/internal/text/textfile"
	"sbx/internal/text/units"
	"sbx/internal/tomlfile"
)

// The keys of a list, and of a rule that is written as a table.
const (
	keyInclude = "include"
	keyAllow   = "allow"
	keyDeny    = "deny"

	keyHost    = "host"
	keyMethods = "methods"
	keyPaths   = "paths"
	keyExpires = "expires"
	keyPrivate = "private"
	keyPinned  = "pinned"
	keyReason  = "reason"
)

// ruleKeys are the keys of an allow rule. A deny rule has all but the last.
var ruleKeys = []string{keyHost, keyMethods, keyPaths, keyExpires, keyReason, keyPinned, keyPrivate}

// A List is the content of one file or preset, without what it includes.
type List struct {
	Origin   Origin // without a line
	Text     string
	Includes []string // as they are written
	Rules    []Rule   // the allow rules and then the deny rules, each in the order of the text

	includeLines []int
	notices      []string
}

// ParseList reads the text of a list. No key is ignored, and every error has its
// line.
func ParseList(text string, origin Origin) (*List, error) {
	l := &List{Origin: origin, Text: text}
	values, err := tomlfile.Decode(text)
	if err != nil {
		return nil, l.syntaxError(err, text)
	}
	top := tomlfile.Layout(text)
	if err := l.checkKeys(top, []string{keyInclude, keyAllow, keyDeny}); err != nil {
		return nil, err
	}
	for _, key := range []string{keyInclude, keyAllow, keyDeny} {
		if err := l.readKey(key, values[key], top); err != nil {
			return nil, err
		}
	}
	return l, nil
}

func (l *List) syntaxError(err error, text string) error {
	syntax, ok := errors.AsType[*tomlfile.SyntaxError](err)
	if !ok {
		return err
	}
	message, advice := syntax.Message, cmp.Or(textfile.Diagnose(text),
		`a list is TOML, with quotes around each rule and commas between them: allow = ["example.com", "*.example.org"]`)
	if message == tomlfile.TooDeep {
		message = "this is nested too deeply or too long for a list"
	} else if strings.Contains(message, "already") {
		advice = "a key may appear once: merge the two"
	}
	return l.errorAt(syntax.Line, hint.With(errors.New(message), advice))
}

func (l *List) checkKeys(nodes []tomlfile.Node, known []string) error {
	for _, n := range nodes {
		if !slices.Contains(known, n.Key) {
			return l.errorAt(n.Line, hint.With(fmt.Errorf("unknown key %q", n.Key), keyHint(n.Key, known)))
		}
	}
	return nil
}

func keyHint(key string, known []string) string {
	switch lower := strings.ToLower(key); {
	case slices.Contains(known, lower):
		return fmt.Sprintf("write %q", lower)
	case slices.Contains(known, lower+"s"):
		return fmt.Sprintf("write %q, with an array", lower+"s")
	case key == keyInclude || key == keyAllow || key == keyDeny:
		return "a key below [[allow]] or [[deny]] belongs to that rule: move this one to the top of the file"
	case lower == "ttl" && slices.Contains(known, keyExpires):
		return "write the deadline, as in expires = 2027-01-07T18:00:00Z, or use `sbx allow add --ttl`"
	}
	return "the keys here are: " + strings.Join(known, ", ")
}

func (l *List) readKey(key string, value any, top []tomlfile.Node) error {
	first := slices.IndexFunc(top, func(n tomlfile.Node) bool { return n.Key == key })
	if first < 0 && value == nil {
		return nil
	}
	items, ok := value.([]any)
	if tables, isTables := value.([]map[string]any); isTables {
		for _, table := range tables {
			items, ok = append(items, table), true
		}
	}
	nodes := tomlfile.Entries(top, key)
	if !ok || len(items) != len(nodes) {
		line := 1
		if first >= 0 {
			line = top[first].Line
		}
		return l.errorAt(line, hint.With(fmt.Errorf("%s is not an array", key), fmt.Sprintf(`write %s = ["NAME", "NAME"]`, key)))
	}
	if key == keyInclude {
		return l.readIncludes(items, nodes)
	}
	l.Rules = slices.Grow(l.Rules, len(items))
	for i, item := range items {
		if err := l.readRule(item, nodes[i], key == keyDeny); err != nil {
			return err
		}
	}
	return nil
}

func (l *List) readIncludes(items []any, nodes []tomlfile.Node) error {
	for i, item := range items {
		name, ok := item.(string)
		if !ok {
			return l.errorAt(nodes[i].Line, hint.With(errors.New("include takes names in quotes"), `write include = ["@github"]`))
		}
		l.Includes, l.includeLines = append(l.Includes, strings.TrimSpace(name)), append(l.includeLines, nodes[i].Line)
	}
	return nil
}

func (l *List) readRule(item any, n tomlfile.Node, deny bool) error {
	r := Rule{Deny: deny, Origin: l.at(n.Line)}
	host, ok := item.(string)
	if table, isTable := item.(map[string]any); isTable {
		if err := l.readFields(&r, table, n); err != nil {
			return err
		}
		host, ok = table[keyHost].(string)
	}
	if !ok {
		return l.errorAt(r.Origin.Line, hint.With(errors.New("the rule has no host in quotes"),
			`write "example.com", or { host = "example.com", reason = "..." }`))
	}
	notice, warning, err := r.setHost(host)
	if err != nil {
		return l.errorAt(r.Origin.Line, err)
	}
	if notice != "" {
		l.notices = append(l.notices, fmt.Sprintf("%s: %s", r.Origin, notice))
	}
	if warning != "" && r.Reason == "" { // a reason shows that it is meant
		l.notices = append(l.notices, fmt.Sprintf("%s: %s", r.Origin, warning))
	}
	l.Rules = append(l.Rules, r)
	return nil
}

func (l *List) readFields(r *Rule, table map[string]any, n tomlfile.Node) error {
	known := ruleKeys
	if r.Deny {
		known = known[:len(known)-1]
	}
	if err := l.checkKeys(n.Children, known); err != nil {
		return err
	}
	for _, field := range n.Children {
		ok, example := true, ""
		switch value := table[field.Key]; field.Key {
		case keyHost:
			r.Origin.Line = field.Line
		case keyMethods, keyPaths:
			if err := r.Requests.set(field.Key, value); err != nil {
				return l.errorAt(field.Line, err)
			}
		case keyExpires:
			r.Expires, ok = deadline(value)
			example = "2027-01-07T18:00:00Z"
		case keyReason:
			r.Reason, ok = value.(string)
			example = `"TEXT"`
		case keyPrivate:
			r.Private, ok = value.(bool)
			example = "true"
		case keyPinned:
			r.Pinned, ok = value.(bool)
			example = "true"
		}
		if !ok {
			return l.errorAt(field.Line, hint.With(fmt.Errorf("%s has the wrong kind of value", field.Key),
				fmt.Sprintf("write %s = %s", field.Key, example)))
		}
	}
	return nil
}

// set reads the value of the key methods or paths.
func (q *Requests) set(key string, value any) (err error) {
	field, parse, example := &q.methods, ParseMethod, `write methods = ["GET", "HEAD"]`
	if key == keyPaths {
		field, parse, example = &q.paths, parsePathPattern, `write paths = ["/repos/me/*"]`
	}
	items, ok := value.([]any)
	texts := make([]string, len(items))
	for i := 0; ok && i < len(items); i++ {
		texts[i], ok = items[i].(string)
	}
	switch {
	case !ok:
		return hint.With(fmt.Errorf("%s has the wrong kind of value", key), example)
	case len(texts) == 0:
		return hint.With(fmt.Errorf("%s is empty, which could mean none or all", key), example+", or leave the key out to cover all")
	}
	*field, err = joinParsed(texts, parse)
	return err
}

// deadline reads a TOML date, or one in quotes. Without an offset it is local.
func deadline(value any) (time.Time, bool) {
	t, _ := value.(time.Time)
	if text, ok := value.(string); ok {
		t, _ = units.ParseTime(text, time.Now()) // zero on failure
	} else if strings.HasSuffix(t.Location().String(), "-local") {
		// The library applies today's offset, which is wrong across a change of
		// daylight saving time.
		t = time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), time.Local)
	}
	// A time of day alone is in year 0, and the zero Time would mean never.
	return t, t.Year() > 1
}

func (l *List) at(line int) Origin {
	o := l.Origin
	o.Line = line
	return o
}

func (l *List) errorAt(line int, err error) error { return fmt.Errorf("%s: %w", l.at(line), err) }
