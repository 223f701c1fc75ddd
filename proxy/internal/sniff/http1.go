package sniff

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// This file reads HTTP/1 for the HostFilter. net/http will not do: it hides
// Host headers, and settles ambiguous framing in its own way. Here a request is
// recognised as loosely as any server might, and then held to the letter.

// blanks are what servers may take for a space (RFC 9112, 3), and the newline.
const blanks = " \t\v\f\r\n"

func isBlank(r rune) bool { return strings.ContainsRune(blanks, r) }

// commonMethods are those that mark a request before its first line is whole.
var commonMethods = [...]string{
	http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch,
	http.MethodDelete, http.MethodConnect, http.MethodOptions, http.MethodTrace,
}

// mayBeRequestLine reports whether start has a method, or a part of one.
func mayBeRequestLine(start []byte) bool {
	for _, b := range start {
		if !httpguts.IsTokenRune(rune(b)) {
			return isBlank(rune(b))
		}
	}
	return true
}

type requestLine struct{ method, target, version string }

// parseRequestLine reports false for a line of another protocol. If only the
// spelling is wrong, the result has no target.
func parseRequestLine(line string) (requestLine, bool) {
	words := strings.FieldsFunc(line, isBlank)
	if len(words) == 2 && words[0] == http.MethodGet && strings.HasPrefix(strings.ToLower(words[1]), "http://") {
		return requestLine{words[0], words[1], ""}, true // HTTP/0.9 can name a host too
	}
	isVersion := func(word string) bool { return strings.HasPrefix(strings.ToUpper(word), "HTTP/") }
	if len(words) < 3 || !slices.ContainsFunc(words[2:], isVersion) {
		return requestLine{}, false
	}
	if len(words) > 3 || strings.Join(words, " ") != strings.TrimSuffix(line, "\r") {
		return requestLine{method: words[0]}, true
	}
	return requestLine{words[0], words[1], words[2]}, true
}

// host returns the host in the request's target, or "" if it is a path.
func (l requestLine) host() (string, error) {
	scheme, rest, absolute := strings.Cut(l.target, "://")
	switch {
	case l.target == "" || l.version != "HTTP/1.1" && l.version != "HTTP/1.0" && l.version != "":
		return "", badHTTP("its first line is malformed")
	case l.method == http.MethodConnect:
		return l.target, nil
	case l.target[0] == '/' || l.target == "*":
		return "", nil
	case !absolute || !httpguts.ValidHeaderFieldName(scheme) || strings.IndexAny(rest, "/?") == 0:
		return "", badHTTP("it asks for neither a path nor a URL")
	}
	rest, _, _ = strings.Cut(rest, "?")
	rest, _, _ = strings.Cut(rest, "/")
	return rest, nil
}

// fields are the header fields that say where a request goes and where it ends.
type fields struct {
	hosts, lengths, encodings []string
	upgrade                   bool
}

// add takes a line without its end.
func (f *fields) add(line string) error {
	name, value, found := strings.Cut(line, ":")
	if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
		return badHTTP("it has a malformed or folded header")
	}
	value = strings.Trim(value, " \t")
	switch strings.ToLower(name) {
	case "host":
		f.hosts = append(f.hosts, value)
	case "content-length":
		f.lengths = append(f.lengths, value)
	case "transfer-encoding":
		f.encodings = append(f.encodings, value)
	case "upgrade":
		f.upgrade = true
	}
	return nil
}

// chunked is the length of a body that comes in chunks.
const chunked = -1

// bodyLength refuses whatever two servers might read differently.
func (f *fields) bodyLength(version string) (int64, error) {
	lengths := slices.Compact(f.lengths)
	switch {
	case len(lengths)+len(f.encodings) == 0:
		return 0, nil
	case len(lengths)+len(f.encodings) > 1:
	case len(lengths) == 1:
		if n, err := strconv.ParseUint(lengths[0], 10, 63); err == nil {
			return int64(n), nil
		}
	case version == "HTTP/1.1" && len(f.encodings[0]) == len("chunked") && strings.EqualFold(f.encodings[0], "chunked"):
		return chunked, nil
	}
	return 0, badHTTP("the length of its body is ambiguous")
}

// chunkSize reads the line before a chunk, with its end.
func chunkSize(line string) (int64, error) {
	line, ended := strings.CutSuffix(line, "\r\n")
	digits, extensions, _ := strings.Cut(line, ";")
	size, err := strconv.ParseUint(strings.TrimRight(digits, " \t"), 16, 63)
	if !ended || err != nil || !httpguts.ValidHeaderFieldValue(extensions) || strings.Count(extensions, `"`)%2 != 0 {
		return 0, badHTTP("it has a malformed chunk")
	}
	return int64(size), nil
}
