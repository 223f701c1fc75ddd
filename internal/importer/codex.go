package importer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sbx/allowlists"
	"sbx/internal/hint"
	"sbx/internal/text/textfile"
	"sbx/internal/tomlfile"
)

// A codexNetwork is a network table of Codex's, after those that it extends.
type codexNetwork struct {
	domains map[string]codexDomain // by pattern
	order   []string
	hooked  []entry // hosts whose requests must match a hook
	enabled tomlfile.Item
	limited bool
}

type codexDomain struct {
	entry
	verdict any
}

func (r *reader) readCodex(text string) {
	root, err := tomlfile.Parse(text)
	if err != nil {
		r.fail(r.at(0), hint.With(fmt.Errorf("this is not TOML: %.200s", err.Error()), cmp.Or(textfile.Diagnose(text), "mend it there")))
		return
	}
	profile := r.readCodexNetwork(r.codexProfile(root)...)
	networks := []codexNetwork{
		profile,
		r.readCodexNetwork(child(root, "features", "network_proxy")),
		r.readCodexNetwork(child(root, "experimental_network")),
		// Earlier releases had these.
		r.readCodexNetwork(child(root, "network_proxy"), child(root, "network_proxy", "policy")),
		r.readCodexNetwork(child(root, "permissions", "network")),
		r.readCodexNetwork(child(root, "network")),
	}
	if !slices.ContainsFunc(networks, func(n codexNetwork) bool { return len(n.order) > 0 }) {
		r.fail(r.at(0), hint.With(errors.New("these settings of Codex name no domains"), "`sbx init` writes a first list"))
	}
	if profiles := child(root, "profiles"); profiles.IsTable() {
		r.notef(r.at(profiles.Line), "the settings under [profiles] were not imported")
	}
	if profile.enabled.Value == nil && child(root, "sandbox_workspace_write", "network_access").Value != true {
		r.notef(r.at(0), "nothing in this file turns Codex's network on, so it may have allowed less than these rules do")
	}
	r.addCodexNetworks(networks)
}

// child follows keys down from a table. What is missing is the zero Item.
func child(item tomlfile.Item, keys ...string) tomlfile.Item {
	for _, key := range keys {
		i := slices.IndexFunc(item.Children, func(c tomlfile.Item) bool { return c.Key == key })
		if i < 0 {
			return tomlfile.Item{}
		}
		item = item.Children[i]
	}
	return item
}

// codexProfile returns the network tables of the chosen permission profile and of
// those that it extends, parents first.
func (r *reader) codexProfile(root tomlfile.Item) (tables []tomlfile.Item) {
	const maxParents = 100
	all := child(root, "permissions")
	name, _ := child(root, "default_permissions").Value.(string)
	if name = cmp.Or(r.Role, name); strings.HasPrefix(name, ":") && len(all.Children) > 0 {
		r.notef(r.at(all.Line), "the built-in profile %.80q is in force; --role imports one of the file's own", name)
	}
	if name == "" || r.Role != "" {
		withRules := slices.DeleteFunc(slices.Clone(all.Children), func(p tomlfile.Item) bool {
			return !child(p, "network").IsTable() && child(p, "extends").Value == nil
		})
		chosen, err := choose(withRules, func(p tomlfile.Item) string { return p.Key }, name, "profile")
		if name = chosen.Key; err != nil {
			r.fail(r.at(0), err)
		}
	}
	for name != "" && name[0] != ':' { // a built-in profile names no domains
		profile := child(all, name)
		if !profile.IsTable() || len(tables) == maxParents {
			r.unsupported(deny, r.at(0), fmt.Errorf("the profile %.80q, which may hold one, is not in this file or extends itself", name))
			return nil
		}
		tables = slices.Insert(tables, 0, child(profile, "network"))
		name, _ = child(profile, "extends").Value.(string)
	}
	return tables
}

// readCodexNetwork lets each table override the keys of those before it.
func (r *reader) readCodexNetwork(tables ...tomlfile.Item) codexNetwork {
	n := codexNetwork{domains: map[string]codexDomain{}}
	for _, table := range tables {
		var domains []codexDomain
		for _, item := range table.Children {
			switch item.Key {
			case "domains":
				domains = append(domains, r.codexDomains(item, nil)...)
			case "allowed_domains":
				domains = append(domains, r.codexDomains(item, "allow")...)
			case "denied_domains":
				domains = append(domains, r.codexDomains(item, "deny")...)
			case "enabled":
				n.enabled = item
			case "mode":
				n.limited = item.Value != "full"
			case "mitm", "mitm_hooks":
				for _, hook := range slices.Concat(item.Children, child(item, "hooks").Children) {
					if host, ok := child(hook, "host").Value.(string); ok {
						n.hooked = append(n.hooked, entry{text: host, at: r.at(hook.Line)})
					}
				}
			case "policy":
			default:
				if item.Value != false {
					r.unknownKey(r.at(item.Line), item.Key)
				}
			}
		}
		n.override(domains)
	}
	return n
}

// codexDomains reads an array of patterns with one verdict, or with nil a table of verdicts.
func (r *reader) codexDomains(list tomlfile.Item, verdict any) (domains []codexDomain) {
	if _, isArray := list.Value.([]any); verdict == nil && !list.IsTable() || verdict != nil && !isArray {
		r.unsupported(verdict != "allow", r.at(list.Line), fmt.Errorf("%s is of the wrong type", list.Key))
		return nil
	}
	for _, item := range list.Children {
		d := codexDomain{entry{text: item.Key, at: r.at(item.Line)}, item.Value}
		if verdict != nil {
			d.text, d.verdict = fmt.Sprint(item.Value), verdict
		}
		d.text = strings.ToLower(strings.TrimSpace(d.text))
		domains = append(domains, d)
	}
	return domains
}

// override replaces earlier verdicts. Within one table a deny wins.
func (n *codexNetwork) override(domains []codexDomain) {
	denied := map[string]bool{}
	for _, d := range domains {
		if _, known := n.domains[d.text]; !known {
			n.order = append(n.order, d.text)
		}
		if !denied[d.text] {
			n.domains[d.text], denied[d.text] = d, d.verdict == "deny"
		}
	}
}

func (r *reader) addCodexNetworks(networks []codexNetwork) {
	var requests allowlists.Requests
	var hooked []entry
	var off bool
	for _, n := range networks {
		if hooked = append(hooked, n.hooked...); n.limited {
			requests, _ = allowlists.ParseRequests(readOnlyMethods(), nil)
		}
		if n.enabled.Value == false {
			off = true
			r.notef(r.at(n.enabled.Line), "the network or its proxy is turned off here, so the allowed domains were skipped")
		}
	}
	hooks := indexEntries(hooked)
	for _, n := range networks {
		for _, pattern := range n.order {
			switch d := n.domains[pattern]; {
			case d.verdict == "deny":
				r.addCodexDeny(d.entry)
			case d.verdict == "allow" && !off:
				d.requests = requests
				r.addCodexAllow(d.entry, hooks)
			case d.verdict != "allow" && d.verdict != "none":
				r.unsupported(deny, d.at, fmt.Errorf(`%.80q is set to neither "allow" nor "deny"`, d.text))
			}
		}
	}
}

func (r *reader) addCodexDeny(e entry) {
	if pattern, err := allowlists.ParsePattern(strings.TrimPrefix(e.text, "**.")); err == nil && pattern.Port() != 0 {
		r.notef(e.at, "Codex ignores the port of %.80q, so every port is denied", e.text)
		e.text = e.text[:strings.LastIndexByte(e.text, ':')]
	}
	if name, both := strings.CutPrefix(e.text, "**."); both {
		r.addWithSubdomains(deny, e.named(name))
	} else if !r.denyEveryHost(e) {
		r.add(deny, e)
	}
}

func (r *reader) addCodexAllow(e entry, hooks denyIndex) {
	name, both := strings.CutPrefix(e.text, "**.")
	switch {
	case hooks.overlaps(name), both && hooks.overlaps("*."+name):
		r.notef(e.at, "skipped %.80q: there a hook limits its requests; add it with --methods and --paths", e.text)
	case both:
		r.addWithSubdomains(allow, e.named(name))
	default:
		r.add(allow, e)
	}
}
