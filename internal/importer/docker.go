package importer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A dockerKit has its network rules in one of four places, by its version.
type dockerKit struct {
	Network struct {
		Allow []dockerEntry `yaml:"allowedDomains"`
		Deny  []dockerEntry `yaml:"deniedDomains"`
		Other otherKeys     `yaml:",inline"`
	} `yaml:"network"`
	Caps         struct{ Network dockerLists } `yaml:"caps"`
	Permissions  struct{ Network dockerLists } `yaml:"permissions"`
	Capabilities []dockerCapability            `yaml:"capabilities"`
	Other        otherKeys                     `yaml:",inline"`
}

type dockerCapability struct {
	Type   yamlText
	Config yaml.Node
	Other  otherKeys `yaml:",inline"`
}

type dockerLists struct {
	Allow, Deny []dockerEntry
	Other       otherKeys `yaml:",inline"`
}

// A dockerEntry is written as one host, or as a mapping.
type dockerEntry struct {
	Hosts          []yamlText
	Methods, Paths []string
	Other          otherKeys `yaml:",inline"`
	line           int
}

func (e *dockerEntry) UnmarshalYAML(node *yaml.Node) error {
	if e.line = node.Line; node.Kind == yaml.ScalarNode {
		e.Hosts = []yamlText{{node.Value, node.Line}}
		return nil
	}
	type mapping dockerEntry // without this method
	return node.Decode((*mapping)(e))
}

func (r *reader) readDocker(text string) {
	var kit dockerKit
	if !r.parseYAML(text, &kit) {
		return
	}
	for _, key := range []string{"extends", "mixins", "kits"} {
		if node, ok := kit.Other[key]; ok {
			r.notef(r.at(node.Line), "the kits under %q are not in this file, and neither their allows nor their denies were imported", key)
		}
	}
	r.addDockerLists(dockerLists(kit.Network), "")
	r.addDockerLists(kit.Caps.Network, "")
	r.addDockerLists(kit.Permissions.Network, ":443")
	for _, c := range kit.Capabilities {
		r.readDockerCapability(c)
	}
}

func (r *reader) readDockerCapability(c dockerCapability) {
	version, isPolicy := strings.CutPrefix(c.Type.text, "com.docker.sandbox/network-policy@")
	if c.Type.text == "" {
		r.skipDockerGroup(c.Other)
	}
	if !isPolicy {
		return
	}
	var phases struct {
		Install yaml.Node
		Runtime dockerLists
		Other   otherKeys `yaml:",inline"`
	}
	if version != "1" && version != "2" {
		r.unsupported(deny, r.at(c.Type.line), fmt.Errorf("sbx does not know %.80q, which may hold one", c.Type.text))
	} else if err := c.Config.Decode(&phases); err != nil {
		r.failYAML(err, "")
	}
	if !phases.Install.IsZero() {
		r.notef(r.at(phases.Install.Line), "skipped the rules for installing the kit, which do not hold for its agent")
	}
	r.unknownKeys(phases.Other)
	r.addDockerLists(phases.Runtime, "")
}

// skipDockerGroup passes over an entry without a type, unless it may deny something.
func (r *reader) skipDockerGroup(keys otherKeys) {
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		node := keys[key]
		if hasScalar(&node, "deny") {
			r.unsupported(deny, r.at(node.Line), fmt.Errorf("it lies within %.80q", key))
		}
		r.unknownKey(r.at(node.Line), key)
	}
}

func hasScalar(node *yaml.Node, value string) bool {
	return node.Value == value || node.Alias != nil && hasScalar(node.Alias, value) ||
		slices.ContainsFunc(node.Content, func(n *yaml.Node) bool { return hasScalar(n, value) })
}

// addDockerLists gives an allowed host without a port the suffix defaultPort.
func (r *reader) addDockerLists(lists dockerLists, defaultPort string) {
	r.unknownKeys(lists.Other)
	for _, e := range lists.Deny {
		if r.unknownKeys(e.Other); len(e.Hosts) == 0 {
			r.unsupported(deny, r.at(e.line), errors.New("this entry has no hosts"))
		}
		r.addDockerEntry(deny, e, "")
	}
	for _, e := range lists.Allow {
		if isEmpty := func(list []string) bool { return list != nil && len(list) == 0 }; len(e.Other) > 0 || isEmpty(e.Methods) || isEmpty(e.Paths) {
			r.notef(r.at(e.line), "skipped an entry with an empty list, or with keys other than hosts, methods and paths")
			continue
		}
		r.addDockerEntry(allow, e, defaultPort)
	}
}

func (r *reader) addDockerEntry(act action, e dockerEntry, defaultPort string) {
	for _, host := range e.Hosts {
		if defaultPort != "" && !strings.Contains(host.text, ":") {
			r.notef(r.at(0), "an allow entry without a port is read as port 443, as this version of a kit defines it; for another, add HOST:PORT")
			host.text += defaultPort
		}
		r.addRequests(act, entry{text: host.text, at: r.at(host.line)}, e.Methods, e.Paths)
	}
}
