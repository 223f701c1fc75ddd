package plan

import (
	"encoding/json"
	"errors"
	"io/fs"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"sbx/internal/text/textfile"
	"sbx/internal/text/units"
)

// The limits of the format.
const (
	MaxSize        = 128 << 20 // bytes of JSON
	MaxOperations  = 1_000_000
	MaxContent     = 1 << 20 // bytes in one "content"
	MaxDescription = 64 << 10

	maxPath = 4095
	maxName = 255
)

const (
	shapeHint = `a plan looks like {"root": "/my/folder", "operations": [{"op": "mkdir", "path": "new"}]}`
	opHint    = "use mkdir, write, copy, move, delete, chmod or symlink"
)

// keys returns the keys that an operation must have and those that it may have,
// or nil if op is unknown.
func (op Op) keys() (required, optional []string) {
	switch op {
	case Mkdir:
		return []string{"op", "path"}, []string{"mode"}
	case Write:
		return []string{"op", "path"}, []string{"content", "blob", "mode", "mtime", "overwrite"}
	case Copy, Move:
		return []string{"op", "path", "to"}, []string{"overwrite"}
	case Symlink:
		return []string{"op", "path", "to"}, []string{"mtime", "overwrite"}
	case Delete:
		return []string{"op", "path"}, []string{"recursive"}
	case Chmod:
		return []string{"op", "path", "mode"}, nil
	}
	return nil, nil
}

// Parse reads a plan. Its error is always Problems, with every fault of form;
// what the operations would do is left to Check.
func Parse(raw []byte) (*Plan, error) {
	var p parser
	text, err := wellFormed(raw)
	if err != nil {
		p.report(err)
		return nil, p.problems
	}
	plan := p.plan(text)
	if p.problems != nil {
		return nil, p.problems
	}
	return plan, nil
}

// wellFormed returns the one JSON value in raw.
func wellFormed(raw []byte) (value, error) {
	if len(raw) > MaxSize {
		return "", fault("split it into several plans", "the plan is larger than the limit of %s", units.Bytes(MaxSize))
	}
	text, err := textfile.Decode(raw)
	if err != nil {
		return "", err
	}
	trimmed := strings.Trim(text, space)
	if trimmed == "" {
		return "", fault(shapeHint, "the plan is empty")
	}
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(ignored)))
	if !ok {
		return value(trimmed), nil
	}
	at := max(int(syntax.Offset)-1, 0)
	advice := "a plan is one JSON object, with straight double quotes and no comments"
	switch {
	case strings.HasPrefix(trimmed, "```"):
		advice = "remove the Markdown fence around the JSON"
	case strings.Contains(syntax.Error(), "unexpected end"):
		advice = "the file was cut short: write it again"
	case strings.Contains(syntax.Error(), "in string"):
		advice = `inside a string, write \n for a line break, \t for a tab and \\ for a backslash`
	case strings.HasSuffix(strings.TrimRight(text[:at], space), ",") && strings.ContainsAny(text[at:at+1], "]}"):
		advice = "remove the comma after the last item"
	}
	return "", fault(advice, "line %d is not valid JSON: %w", 1+strings.Count(text[:at], "\n"), syntax)
}

// ignored has json.Unmarshal check the syntax and build nothing.
type ignored struct{}

func (*ignored) UnmarshalJSON([]byte) error { return nil }

type parser struct {
	current  int // the number of the operation being read
	problems Problems
}

func (p *parser) report(err error) { p.problems.add(p.current, err) }

func (p *parser) plan(v value) *Plan {
	if v.kind() != anObject {
		p.report(fault(shapeHint, "the plan is %s, not an object", v.kind()))
		return nil
	}
	var plan Plan
	for key, v := range p.fields(v, "a plan", []string{"root", "operations"}, []string{"description", "version", "$schema"}) {
		switch key {
		case "root":
			plan.Root = p.path(key, v)
		case "description":
			plan.Description, _ = p.text(key, v, MaxDescription)
		case "$schema":
			p.text(key, v, maxPath)
		case "version":
			if v != version {
				p.report(fault(`write "version": `+version+", or use a newer sbx", "version %s of the format is unknown", quote(string(v))))
			}
		case "operations":
			plan.Operations = p.operations(v)
		}
	}
	return &plan
}

func (p *parser) operations(list value) (operations []Operation) {
	if !p.is("operations", list, aList) {
		return nil
	}
	defer func() { p.current = 0 }()
	for v := range list.items() {
		if p.current++; p.current > MaxOperations {
			p.report(fault("split it into several plans", "a plan has at most %d operations", MaxOperations))
			break
		}
		if operations = append(operations, p.operation(v)); p.problems.full() {
			break
		}
	}
	return operations
}

func (p *parser) operation(object value) (o Operation) {
	if object.kind() != anObject {
		p.report(fault(shapeHint, "it is %s, not an object", object.kind()))
		return o
	}
	if o.Op = p.op(object); o.Op == "" {
		return o
	}
	required, optional := o.Op.keys()
	sources := 0
	for key, v := range p.fields(object, string(o.Op), required, optional) {
		switch key {
		case "path":
			o.Path = p.path(key, v)
		case "to":
			o.To = p.path(key, v)
		case "content":
			o.Content, _ = p.text(key, v, MaxContent)
			sources++
		case "blob":
			o.Blob = p.blob(v)
			sources++
		case "mode":
			o.Mode = p.mode(v)
		case "mtime":
			o.ModTime = p.time(v)
		case "overwrite":
			o.Overwrite = p.is(key, v, aBoolean) && v == "true"
		case "recursive":
			o.Recursive = p.is(key, v, aBoolean) && v == "true"
		}
	}
	if o.Op == Write && sources != 1 {
		p.report(fault(`for an empty file, write "content": ""`, `write needs either "content" or "blob"`))
	}
	return o
}

// op returns the kind of an operation, or "" after reporting why it has none.
func (p *parser) op(object value) Op {
	for key, v := range object.members() {
		if key != "op" {
			continue
		}
		name, ok := p.text(key, v, maxName)
		if required, _ := Op(name).keys(); required != nil {
			return Op(name)
		}
		if ok {
			p.report(fault(opHint, "there is no operation %s", quote(name)))
		}
		return ""
	}
	p.report(fault(opHint, `"op" is missing`))
	return ""
}

// fields yields the members of an object that belong there, and reports those
// that are unknown, repeated or missing.
func (p *parser) fields(object value, what string, required, optional []string) iter.Seq2[string, value] {
	return func(yield func(string, value) bool) {
		var seen []string
		known := slices.Concat(required, optional)
		for key, v := range object.members() {
			switch {
			case p.problems.full():
				return
			case !slices.Contains(known, key):
				p.report(fault("its keys are "+strings.Join(known, ", "), "%s has no key %s", what, quote(key)))
			case slices.Contains(seen, key):
				p.report(fault("remove one of them", "%q appears twice", key))
			default:
				if seen = append(seen, key); !yield(key, v) {
					return
				}
			}
		}
		for _, key := range required {
			if !slices.Contains(seen, key) {
				p.report(fault(what+" needs "+strings.Join(required, ", "), "%q is missing", key))
			}
		}
	}
}

func (p *parser) is(key string, v value, want kind) bool {
	if v.kind() != want {
		p.report(fault("write "+string(want)+" there", "%q is %s", key, v.kind()))
	}
	return v.kind() == want
}

func (p *parser) text(key string, v value, limit int) (string, bool) {
	if !p.is(key, v, aString) {
		return "", false
	}
	s, err := unquote(string(v))
	switch {
	case err != nil:
		p.report(fault(`only \udc80 to \udcff stand alone, for bytes that are not UTF-8`, "%q %w", key, err))
	case len(s) > limit && key == "content":
		p.report(fault("write large files under sbx run --stage", "%q is longer than the limit of %d bytes", key, limit))
	case len(s) > limit:
		p.report(fault("shorten it", "%q is longer than the limit of %d bytes", key, limit))
	default:
		return s, true
	}
	return "", false
}

func (p *parser) path(key string, v value) string {
	s, ok := p.text(key, v, maxPath)
	if ok && (s == "" || strings.Contains(s, "\x00")) {
		p.report(fault("name a file or folder", "%q is empty or holds a NUL byte", key))
	}
	return s
}

func (p *parser) blob(v value) Blob {
	s, ok := p.text("blob", v, maxName)
	if ok && !Blob(s).valid() {
		p.report(fault(`give text in "content"`, `"blob" is not a SHA-256 in lower-case hexadecimal`))
	}
	return Blob(s)
}

func (b Blob) valid() bool { return len(b) == 64 && strings.Trim(string(b), "0123456789abcdef") == "" }

func (p *parser) mode(v value) *fs.FileMode {
	// A number is refused: 644 and 420 are both likely ways to mean rw-r--r--.
	digits, _ := strings.CutPrefix(strings.TrimSuffix(string(v), `"`), `"`)
	n, err := strconv.ParseUint(digits, 8, 12)
	if v.kind() != aString || err != nil || len(digits) < 3 || len(digits) > 4 {
		p.report(fault(`write it like "0644"`, `"mode" is not a string of three or four octal digits`))
	}
	return new(fromOctal(n))
}

func (p *parser) time(v value) time.Time {
	s, ok := p.text("mtime", v, maxName)
	t, err := time.Parse(time.RFC3339, s)
	// Stamps and system calls hold a time as nanoseconds in 64 bits.
	if ok && (err != nil || !time.Unix(0, t.UnixNano()).Equal(t)) {
		p.report(fault(`write it like "2025-03-01T14:30:00Z"`, `"mtime" is not a time between the years 1678 and 2261`))
	}
	return t.UTC()
}
