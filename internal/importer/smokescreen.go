package importer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"sbx/allowlists"
	"sbx/internal/hint"
	"sbx/internal/text/textfile"
)

type smokescreenFile struct {
	Version     string               `yaml:"version"`
	Services    []smokescreenRole    `yaml:"services"`
	Default     *smokescreenRole     `yaml:"default"`
	GlobalAllow []yamlHost           `yaml:"global_allow_list"`
	GlobalDeny  []yamlHost           `yaml:"global_deny_list"`
	Other       map[string]yaml.Node `yaml:",inline"`
}

type smokescreenRole struct {
	Name    string               `yaml:"name"`
	Project string               `yaml:"project"`
	Action  string               `yaml:"action"`
	Allowed []yamlHost           `yaml:"allowed_domains"`
	Other   map[string]yaml.Node `yaml:",inline"`
}

type yamlHost struct {
	text string
	line int
}

func (h *yamlHost) UnmarshalYAML(node *yaml.Node) error {
	h.line = node.Line
	return node.Decode(&h.text)
}

func (r *reader) readSmokescreen(text string) {
	file, err := parseSmokescreen(text)
	if err != nil {
		r.fail(r.at(0), err)
		return
	}
	role, err := file.role(r.Role)
	if err != nil {
		r.fail(r.at(0), err)
		return
	}
	for _, other := range []map[string]yaml.Node{file.Other, role.Other} {
		for _, key := range slices.Sorted(maps.Keys(other)) {
			r.unknownKey(r.at(other[key].Line), key)
		}
	}
	if role.Action == "open" || role.Action == "report" {
		r.notef(r.at(0), "the action %q let unlisted hosts pass there; sbx denies them, unless a run has --mode learn", role.Action)
	}
	for _, h := range file.GlobalDeny {
		r.addDomain(deny, entry{text: h.text, at: r.at(h.line)})
	}
	denied := indexDenies(r.rules)
	for _, h := range role.Allowed {
		if rule, _, err := allowlists.ParseRule(h.text, false, allowlists.Origin{}); err == nil {
			if d, _ := denied.overlapping(rule); d != nil {
				r.notef(r.at(h.line), "%q was allowed there, where a role's allow beats the global deny of %q; in sbx the deny wins", rule.Pattern, d.Pattern)
			}
		}
	}
	for _, h := range slices.Concat(role.Allowed, file.GlobalAllow) {
		r.add(allow, entry{text: h.text, at: r.at(h.line)})
	}
}

func parseSmokescreen(text string) (file smokescreenFile, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	if err := decodeYAML(decoder, &file); err != nil && !errors.Is(err, io.EOF) {
		why := strings.NewReplacer("yaml: ", "", "unmarshal errors:\n  ", "", "importer.", "").Replace(err.Error())
		return file, hint.With(fmt.Errorf("this is not smokescreen's YAML: %.200s", why),
			cmp.Or(textfile.Diagnose(text), `indent with spaces, and put quotes around a wildcard: - "*.example.com"`))
	}
	// YAML takes curly quotes for a part of the name.
	if strings.ContainsAny(file.Version, "“”‘’") {
		return file, hint.With(errors.New("this is not smokescreen's YAML"), textfile.Diagnose(text))
	}
	var next map[string]yaml.Node
	if err := decodeYAML(decoder, &next); err != nil && !errors.Is(err, io.EOF) || len(next) > 0 {
		return file, hint.With(errors.New("there is more than one YAML document"), "import them one by one")
	}
	return file, nil
}

// decodeYAML reads the next document, unless that would cost too much. The library
// compares every two keys of a mapping, and words an error for each equal pair.
func decodeYAML(decoder *yaml.Decoder, v any) error {
	var document yaml.Node
	if err := decoder.Decode(&document); err != nil {
		return err
	}
	budget := maxSize
	for open := []*yaml.Node{&document}; len(open) > 0; {
		node := open[len(open)-1]
		node = cmp.Or(node.Alias, node)
		open = append(open[:len(open)-1], node.Content...)
		if budget -= len(node.Content); node.Kind == yaml.MappingNode {
			budget -= len(node.Content) * len(node.Content) / 2
		}
		if budget < 0 {
			return fmt.Errorf("line %d: there are too many keys or aliases", node.Line)
		}
	}
	return document.Decode(v)
}

// role returns the role called name, or with no name the only one.
func (f smokescreenFile) role(name string) (smokescreenRole, error) {
	roles := slices.Clone(f.Services)
	if f.Default != nil {
		roles = append(roles, *f.Default)
		roles[len(roles)-1].Name = "default"
	}
	var names []string
	var found []smokescreenRole
	for _, role := range roles {
		if names = append(names, role.Name); name == "" || role.Name == name {
			found = append(found, role)
		}
	}
	advice := fmt.Sprintf("choose one with --role: %.2000s", strings.Join(names, ", "))
	switch {
	case len(found) == 1:
		return found[0], nil
	case name == "" && len(found) == 0:
		return smokescreenRole{}, nil
	case name == "":
		return smokescreenRole{}, hint.With(errors.New("the file has rules for several roles"), advice)
	case len(found) == 0:
		return smokescreenRole{}, hint.With(fmt.Errorf("there is no role %q", name), advice)
	}
	return smokescreenRole{}, hint.With(fmt.Errorf("the role %q is repeated", name), "merge the two")
}
