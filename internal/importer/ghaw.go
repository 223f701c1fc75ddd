package importer

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"sbx/allowlists"
	"sbx/internal/hint"
)

// ecosystemPresets has, for an ecosystem of gh-aw's, the presets that lie wholly within it.
var ecosystemPresets = map[string][]string{
	"github":        {"github"},
	"go":            {"go"},
	"java":          {"maven"},
	"node":          {"npm"},
	"python":        {"pypi", "conda"},
	"python-native": {"pypi", "conda"},
	"ruby":          {"rubygems"},
	"rust":          {"cargo"},
}

// A workflowNetwork is written as a mapping, or as the word "defaults".
type workflowNetwork struct {
	Allowed, Blocked []yamlText
	Other            otherKeys `yaml:",inline"`
}

func (n *workflowNetwork) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		n.Allowed = []yamlText{{node.Value, node.Line}}
		return nil
	}
	type mapping workflowNetwork // without this method
	return node.Decode((*mapping)(n))
}

func (r *reader) readAgenticWorkflow(text string) {
	front := text
	if m := regexp.MustCompile(`(?ms)\A(.*?^---[ \t]*$.*?)^---[ \t]*$`).FindStringSubmatch(text); m != nil {
		front = m[1]
	}
	var workflow struct {
		Network workflowNetwork
		Imports yaml.Node
	}
	if !r.parseYAML(front, &workflow) {
		return
	}
	if regexp.MustCompile(`(?m)^[^#]*allow-urls`).MatchString(front) {
		r.unsupported(deny, r.at(0), errors.New("allow-urls refuses some paths of the allowed hosts"))
	}
	if !workflow.Imports.IsZero() {
		r.notef(r.at(workflow.Imports.Line), "the rules of the files under `imports` were not imported")
	}
	r.unknownKeys(workflow.Network.Other)
	for _, host := range workflow.Network.Blocked {
		r.addWorkflowHost(deny, entry{text: host.text, at: r.at(host.line)})
	}
	for _, host := range workflow.Network.Allowed {
		r.addWorkflowHost(allow, entry{text: host.text, at: r.at(host.line)})
	}
}

func (r *reader) addWorkflowHost(act action, e entry) {
	if isLabel(e.text) && e.text != "localhost" {
		r.addEcosystem(act, e)
		return
	}
	for scheme, port := range map[string]string{"http://": ":80", "https://": ":443"} {
		if host, ok := strings.CutPrefix(e.text, scheme); ok && !strings.Contains(host, ":") {
			e.text = strings.TrimSuffix(host, "/") + port
		}
	}
	name, wildcard := strings.CutPrefix(e.text, "*.")
	pattern, err := allowlists.ParsePattern(name)
	switch {
	case act == deny && r.denyEveryHost(e):
	case err != nil, split(pattern).prefix.IsValid(), split(pattern).local():
		r.add(act, e)
	case wildcard && act == allow:
		// gh-aw's manual counts the domain itself in, and its firewall does not.
		r.notef(e.at, "%.80q is imported without %.80q itself", e.text, name)
		r.add(act, e)
	default:
		r.notef(r.at(0), "a name is read as two rules: the name, and the names below it")
		r.addWithSubdomains(act, e.named(name))
	}
}

func (r *reader) addEcosystem(act action, e entry) {
	presets := ecosystemPresets[e.text]
	if act == deny || presets == nil {
		r.unsupported(act, e.at, hint.With(fmt.Errorf("sbx does not have the hosts of the ecosystem %.80q", e.text),
			"add those that you need with `sbx allow add`"))
		return
	}
	r.notef(e.at, "the ecosystem %q is narrowed to @%s", e.text, strings.Join(presets, " and @"))
	for _, preset := range presets {
		r.keepPreset(preset)
	}
}
