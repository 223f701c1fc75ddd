package listfile

import (
	"fmt"
	"strings"
	"time"
	"unicode"

	"sbx/allowlists"
)

// The keys that an edit looks for.
const (
	keyInclude = "include"
	keyAllow   = "allow"
	keyDeny    = "deny"
	keyHost    = "host"
)

// A field is a key of a rule's table, and its value as TOML; "" for the default.
type field struct{ key, value string }

func (f field) String() string { return f.key + " = " + f.value }

func fields(r allowlists.Rule) [6]field {
	expires, private, pinned, reason := field{key: "expires"}, field{key: "private"}, field{key: "pinned"}, field{key: "reason"}
	if !r.Expires.IsZero() {
		expires.value = r.Expires.UTC().Format(time.RFC3339Nano)
	}
	if r.Private {
		private.value = "true"
	}
	if r.Pinned {
		pinned.value = "true"
	}
	if r.Reason != "" {
		reason.value = quote(r.Reason)
	}
	return [...]field{{"methods", array(r.Requests.Methods())}, {"paths", array(r.Requests.Paths())}, expires, private, pinned, reason}
}

// array returns items as a TOML array, or "" if there are none.
func array(items []string) string {
	if len(items) == 0 {
		return ""
	}
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = quote(item)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// pairs returns the lines of r's table. host is in quotes already.
func pairs(host string, r allowlists.Rule) []string {
	lines := []string{field{keyHost, host}.String()}
	for _, f := range fields(r) {
		if f.value != "" {
			lines = append(lines, f.String())
		}
	}
	return lines
}

// element returns r in its shortest form for an array.
func element(host string, r allowlists.Rule) string {
	if lines := pairs(host, r); len(lines) > 1 {
		return "{ " + strings.Join(lines, ", ") + " }"
	}
	return host
}

// quote returns s as a TOML string. Go's own escapes are not all TOML.
func quote(s string) string {
	var b strings.Builder
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			b.WriteString(`\` + string(r))
		case unicode.IsPrint(r) || r > 0xffff:
			b.WriteRune(r)
		default:
			fmt.Fprintf(&b, `\u%04X`, r)
		}
	}
	return `"` + b.String() + `"`
}
