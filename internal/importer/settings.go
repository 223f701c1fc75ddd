package importer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"sbx/internal/hint"
	"sbx/internal/text/textfile"
	"sbx/internal/text/units"
)

// maxContainers bounds the depth to which the parser recurses.
const maxContainers = 50_000

// settings reads the JSON, with comments or not, of Claude Code, srt and fence.
// All three have the same "network" object.
type settings struct {
	*reader
	newlines []int // their offsets
}

// A member is a key of an object, with its value.
type member struct {
	key   string
	value hujson.Value
	at    position
}

func (r *reader) readSettings(text string) {
	if strings.Count(text, "[")+strings.Count(text, "{") > maxContainers {
		r.fail(r.at(0), fmt.Errorf("there are more arrays and objects than the limit of %d", maxContainers))
		return
	}
	root, err := hujson.Parse([]byte(text + "\n")) // a last comment needs its line end
	if err != nil {
		r.fail(r.at(0), hint.With(fmt.Errorf("this is not JSON: %.200s", strings.TrimPrefix(err.Error(), "hujson: ")),
			cmp.Or(textfile.Diagnose(text), "mend it there; comments and trailing commas are fine")))
		return
	}
	s := settings{reader: r}
	for i := range len(text) {
		if text[i] == '\n' {
			s.newlines = append(s.newlines, i)
		}
	}
	top := s.members(member{"the file", root, r.at(0)})
	if r.Format = cmp.Or(r.Format, detectSettings(top, r.Name)); r.Format == "" {
		r.fail(r.at(0), unknownFormat("it is JSON without the settings of Claude Code, srt or fence"))
	}
	for _, m := range top {
		s.readTop(m)
	}
}

func (s settings) readTop(m member) {
	switch claude := s.Format == Claude; {
	case claude && m.key == "sandbox":
		for _, inner := range s.members(m) {
			if inner.key != "enabled" {
				s.readSandbox(inner)
			}
		}
	case claude && m.key == "permissions":
		s.readPermissions(m)
	case m.key == "$schema", claude && m.key != "network" && !strings.HasSuffix(m.key, "Domains"): // the model, hooks and so on
	case m.key == "extends":
		name, _ := stringOf(m.value)
		s.notef(m.at, "the rules of the template %.80q are not in this file, and neither its allows nor its denies were imported; "+
			"import it too, or choose presets with `sbx init`", name)
	default:
		s.readSandbox(m)
	}
}

func (s settings) readSandbox(m member) {
	switch m.key {
	case "network":
		for _, inner := range s.members(m) {
			s.readNetwork(inner)
		}
	case "filesystem":
		s.notef(m.at, "the file rules were not imported; see --read, --write and --hide in `sbx run --help`")
	case "allowedDomains", "deniedDomains":
		s.readNetwork(m)
	default:
		s.skip(m)
	}
}

func (s settings) readNetwork(m member) {
	switch m.key {
	case "allowedDomains":
		s.add(allow, s.entries(allow, m)...)
	case "deniedDomains":
		for _, e := range s.entries(deny, m) {
			s.addDenied(e)
		}
	case "deniedResolvedAddresses":
		for _, e := range s.entries(deny, m) {
			if prefix, err := netip.ParsePrefix(e.text); err == nil {
				e.text = prefix.Masked().String()
			}
			s.add(deny, e)
		}
	case "allowCategories":
		for _, e := range s.entries(allow, m) {
			s.include(e.at, e.text)
		}
	case "temporaryAllowlist":
		for _, grant := range s.members(m) {
			text, _ := stringOf(grant.value)
			if until, err := units.ParseTime(text, s.Now); err != nil || until.Year() <= 1 {
				s.unsupported(allow, grant.at, fmt.Errorf("%.80q has no deadline such as 2027-01-07T18:00:00Z", grant.key))
			} else {
				s.add(allow, entry{text: grant.key, at: grant.at, expires: until})
			}
		}
	default:
		s.skip(m)
	}
}

func (s settings) addDenied(e entry) {
	if !s.denyEveryHost(e) {
		s.addDomain(deny, e)
	}
}

// skip passes over a setting, in silence if it is off or empty.
func (s settings) skip(m member) {
	value := m.value.Clone()
	value.Minimize()
	switch packed := value.Pack(); {
	case slices.Contains([]string{"false", "null", "[]", "{}"}, string(packed)):
	case !bytes.ContainsRune(packed, '"'), m.key == "deniedDomainReasons": // no list of hosts
		s.notef(m.at, "the setting %.80q was not imported", m.key)
	default:
		s.unknownKey(m.at, m.key)
	}
}

func (s settings) positionOf(v hujson.Value) position {
	line, _ := slices.BinarySearch(s.newlines, v.StartOffset)
	return s.at(line + 1)
}

// members refuses a repeated key: to keep either one could lose a deny.
func (s settings) members(of member) (members []member) {
	object, ok := of.value.Value.(*hujson.Object)
	if !ok {
		if of.value.Value.Kind() != 'n' {
			s.fail(of.at, hint.With(errors.New(of.key+" is not a JSON object"), `settings look like {"network": {"allowedDomains": ["example.com"]}}`))
		}
		return nil
	}
	seen := map[string]bool{}
	for _, m := range object.Members {
		key, _ := stringOf(m.Name)
		if strings.HasPrefix(key, "//") || strings.HasPrefix(key, "_") { // a comment in strict JSON
			continue
		}
		if seen[key] {
			s.fail(s.positionOf(m.Name), hint.With(fmt.Errorf("the key %.80q is repeated", key), "merge the two"))
		}
		seen[key], members = true, append(members, member{key, m.Value, s.positionOf(m.Name)})
	}
	return members
}

// entries reads an array of strings, or one string in its place.
func (s settings) entries(of action, m member) (entries []entry) {
	values := []hujson.Value{m.value}
	if array, ok := m.value.Value.(*hujson.Array); ok {
		values = array.Elements
	}
	for _, v := range values {
		if text, ok := stringOf(v); ok {
			entries = append(entries, entry{text: text, at: s.positionOf(v)})
		} else if v.Value.Kind() != 'n' {
			s.unsupported(of, s.positionOf(v), fmt.Errorf("an entry of %s is not text in quotes", m.key))
		}
	}
	return entries
}

func stringOf(v hujson.Value) (string, bool) {
	literal, ok := v.Value.(hujson.Literal)
	if !ok || literal.Kind() != '"' {
		return "", false
	}
	return literal.String(), true
}
