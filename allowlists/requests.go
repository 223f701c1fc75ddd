package allowlists

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/hint"
)

const (
	maxMethod       = 32
	maxRequestItems = 1000 // methods, or paths, in one rule
)

// Requests limits a rule to some methods, some paths, or both. Requests are
// comparable, and equal whatever their spelling and order were. The zero value
// means every request.
type Requests struct {
	methods, paths string // sorted, with spaces between
}

// ParseRequests reads methods and path patterns. None of either means all.
//
// In a pattern, a star that is the whole last segment covers everything below.
// Any other stays within its segment.
func ParseRequests(methods, paths []string) (Requests, error) {
	m, err := joinParsed(methods, ParseMethod)
	if err != nil {
		return Requests{}, err
	}
	p, err := joinParsed(paths, parsePathPattern)
	if err != nil {
		return Requests{}, err
	}
	return Requests{m, p}, nil
}

func joinParsed(items []string, parse func(string) (string, error)) (string, error) {
	if len(items) > maxRequestItems {
		return "", hint.With(fmt.Errorf("a rule has more than the limit of %d methods or paths", maxRequestItems), "split it into several rules")
	}
	parsed := make([]string, len(items))
	for i, item := range items {
		var err error
		if parsed[i], err = parse(strings.TrimSpace(item)); err != nil {
			return "", err
		}
	}
	slices.Sort(parsed)
	return strings.Join(slices.Compact(parsed), " "), nil
}

// ParseMethod returns an HTTP method in upper case.
func ParseMethod(s string) (string, error) {
	invalid := func(r rune) bool { return r > 'z' || r == '.' || !isUnreserved(byte(r)) }
	if s == "" || len(s) > maxMethod || s[0] == '-' || strings.ContainsFunc(s, invalid) {
		return "", hint.With(fmt.Errorf("%.40q is not an HTTP method", s), "name each method by itself, as in GET; a rule that names none covers all")
	}
	return strings.ToUpper(s), nil
}

func parsePathPattern(s string) (string, error) {
	const example = `a path looks like "/user", "/repos/me/*" or "/*/info/refs"`
	switch {
	case len(s) > maxInput:
		return "", fmt.Errorf("a rule's path is longer than the limit of %d bytes", maxInput)
	case s == "":
		return "", hint.With(errors.New("a rule's path is empty"), example)
	case s[0] != '/':
		return "", hint.With(fmt.Errorf("the path %q does not start with a slash", s), example)
	case strings.Contains(s, "?"):
		return "", hint.With(fmt.Errorf("the path %q has a query, and queries are never matched", s), "end it before the question mark")
	case strings.Contains(s, "**"):
		return "", hint.With(fmt.Errorf("the path %q has two stars in a row", s), `one star as the last segment covers everything below, as in "/repos/me/*"`)
	}
	p, err := ParsePath(s)
	if err != nil {
		return "", err
	}
	// A comma separates the paths of a flag.
	pattern := strings.ReplaceAll(p.String(), ",", "%2C")
	if len(pattern) > maxInput {
		return "", fmt.Errorf("a rule's path is, once escaped, longer than the limit of %d bytes", maxInput)
	}
	return pattern, nil
}

// Methods returns the methods, sorted, or nil for all.
func (q Requests) Methods() []string { return words(q.methods) }

// Paths returns the path patterns, sorted, or nil for all.
func (q Requests) Paths() []string { return words(q.paths) }

func words(s string) []string {
	if s == "" {
		return nil
	}
	return strings.Split(s, " ")
}

// IsZero reports whether q means every request.
func (q Requests) IsZero() bool { return q == Requests{} }

// String returns "GET,HEAD /repos/me/*,/user", one half of that, or "".
func (q Requests) String() string {
	return strings.TrimSpace(commas(q.methods) + " " + commas(q.paths))
}

func commas(s string) string { return strings.ReplaceAll(s, " ", ",") }

// Scope returns the rule's pattern, and its methods and paths if it has any.
func (r *Rule) Scope() string {
	return strings.TrimSpace(r.Pattern.String() + " " + r.Requests.String())
}
