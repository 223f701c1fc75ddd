package importer

import (
	"slices"

	"sbx/allowlists"
)

type smokescreenFile struct {
	Version     string            `yaml:"version"`
	Services    []smokescreenRole `yaml:"services"`
	Default     *smokescreenRole  `yaml:"default"`
	GlobalAllow []yamlText        `yaml:"global_allow_list"`
	GlobalDeny  []yamlText        `yaml:"global_deny_list"`
	Other       otherKeys         `yaml:",inline"`
}

type smokescreenRole struct {
	Name    string     `yaml:"name"`
	Project string     `yaml:"project"`
	Action  string     `yaml:"action"`
	Allowed []yamlText `yaml:"allowed_domains"`
	Other   otherKeys  `yaml:",inline"`
}

func (r *reader) readSmokescreen(text string) {
	var file smokescreenFile
	if !r.parseYAML(text, &file) {
		return
	}
	role, err := file.role(r.Role)
	if err != nil {
		r.fail(r.at(0), err)
		return
	}
	r.unknownKeys(file.Other)
	r.unknownKeys(role.Other)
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

// role returns the role called name, or with no name the only one.
func (f smokescreenFile) role(name string) (smokescreenRole, error) {
	roles := slices.Clone(f.Services)
	if f.Default != nil {
		roles = append(roles, *f.Default)
		roles[len(roles)-1].Name = "default"
	}
	return choose(roles, func(r smokescreenRole) string { return r.Name }, name, "role")
}
