package importer

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxEndpoints bounds the comparison of each endpoint with every other.
const maxEndpoints = 2000

type openShellPolicy struct {
	Policies map[string]struct {
		Name      string
		Endpoints []endpoint
		Binaries  []yaml.Node
		Other     otherKeys `yaml:",inline"`
	} `yaml:"network_policies"`
	Other otherKeys `yaml:",inline"`
}

// An endpoint is a host of an OpenShell policy, with the requests that it takes.
type endpoint struct {
	Host                          yamlText
	Port                          string
	Ports                         []string
	Path                          string // chooses among the endpoints of one host and port
	Protocol, Enforcement, Access string
	AllowedIPs                    []string `yaml:"allowed_ips"`
	Rules                         []struct{ Allow requestMatcher }
	DenyRules                     []requestMatcher `yaml:"deny_rules"`
	Other                         otherKeys        `yaml:",inline"`
	unused                        bool             // no program may reach it
}

type requestMatcher struct {
	Method string
	Path   yamlText
	Other  otherKeys `yaml:",inline"`
}

func (r *reader) readOpenShell(text string) {
	var file openShellPolicy
	if !r.parseYAML(text, &file) {
		return
	}
	delete(file.Other, "version")
	r.unknownKeys(file.Other)
	var all []endpoint // one for each port
	for _, name := range slices.Sorted(maps.Keys(file.Policies)) {
		policy := file.Policies[name]
		r.unknownKeys(policy.Other)
		for _, e := range policy.Endpoints {
			if e.Host.text == "" {
				r.notef(r.at(0), "skipped an endpoint of %.80q, which names no host", name)
				continue
			}
			if len(e.Ports) == 0 {
				e.Ports = []string{cmp.Or(e.Port, "0")}
			}
			if len(all)+len(e.Ports) > maxEndpoints {
				r.fail(r.at(e.Host.line), fmt.Errorf("there are more endpoints than the limit of %d", maxEndpoints))
				return
			}
			e.Host.text, e.Protocol, e.unused = strings.ToLower(e.Host.text), strings.ToLower(e.Protocol), len(policy.Binaries) == 0
			if e.Path == "**" || e.Path == "/**" {
				e.Path = ""
			}
			for _, e.Port = range e.Ports {
				all = append(all, e)
			}
		}
	}
	for _, e := range all {
		r.denyEndpoint(e, all)
		r.allowEndpoint(e, all)
	}
}

func (e endpoint) entry(at position) entry {
	return entry{text: net.JoinHostPort(e.Host.text, e.Port), at: at}
}

// isHTTP reports whether the endpoint's rules, if any, are about methods and paths.
func (e endpoint) isHTTP() bool {
	return e.Protocol == "" || e.Protocol == "tcp" || e.Protocol == "rest"
}

func (e endpoint) isLimited() bool {
	return !e.isHTTP() || len(e.Rules) > 0 || e.Access != "full" && (e.Access != "" || e.Protocol == "rest")
}

// overlaps errs on the side of yes for wildcards.
func (e endpoint) overlaps(other endpoint) bool {
	covers := func(glob, host string) bool {
		i := strings.LastIndexByte(glob, '*')
		return glob == host || i >= 0 && strings.HasSuffix(host, glob[i+1:])
	}
	return e.Port == other.Port && (covers(e.Host.text, other.Host.text) || covers(other.Host.text, e.Host.text))
}

func (r *reader) denyEndpoint(e endpoint, all []endpoint) {
	at := r.at(e.Host.line)
	// There the endpoint with the most specific path decides alone. Here allow rules add up.
	prefix, _, starred := strings.Cut(e.Path, "*")
	if e.Path != "" && e.isLimited() && slices.ContainsFunc(all, func(wider endpoint) bool {
		widerPrefix, _, _ := strings.Cut(wider.Path, "*")
		return wider.Protocol != "" && wider.Path != e.Path && strings.HasPrefix(prefix, widerPrefix) && e.overlaps(wider)
	}) {
		r.notef(at, "%.200q is denied, or else the host's wider endpoint would lift its limits", e.Path)
		if starred {
			prefix = prefix[:strings.LastIndexByte(prefix, '/')+1] + "**"
		}
		r.addRequests(deny, e.entry(at), nil, []string{prefix})
	}
	for _, m := range e.DenyRules {
		if !e.isHTTP() && m.Path.text == "" { // about messages, of which none is allowed
			continue
		}
		at := r.at(max(m.Path.line, at.line))
		if len(m.Other) > 0 {
			r.notef(at, "this deny had further conditions, such as a query; in sbx it always holds")
		}
		r.addRequests(deny, e.entry(at), strings.Fields(m.Method), strings.Fields(m.Path.text))
	}
}

func (r *reader) allowEndpoint(e endpoint, all []endpoint) {
	host := e.entry(r.at(e.Host.line))
	var why string
	switch {
	case e.unused:
		why = "its policy lists no program under `binaries`"
	case !e.isHTTP():
		why = fmt.Sprintf("sbx cannot judge the messages of the protocol %.20q", e.Protocol)
	case len(e.AllowedIPs) > 0:
		why = "sbx cannot tie a name to `allowed_ips`"
	case e.Protocol != "rest" && !e.isLimited() && slices.ContainsFunc(all, func(o endpoint) bool { return o.isLimited() && e.overlaps(o) }):
		why = "it would lift the limits that another endpoint puts on the host"
	}
	if why != "" {
		r.notef(host.at, "skipped %.80q: %s", host.text, why)
		return
	}
	r.unknownKeys(e.Other)
	r.notef(r.at(0), "broader than the file: its hosts were open only to the programs under `binaries`, and now are to every program in the sandbox")
	if e.isLimited() && (e.Protocol != "rest" || e.Enforcement != "enforce") {
		r.notef(host.at, "OpenShell did not enforce the methods and paths of %.80q; sbx does", host.text)
	}
	if len(e.Rules) == 0 {
		r.allowAccess(e, host)
	}
	for _, rule := range e.Rules {
		m := rule.Allow
		host.at = r.at(max(m.Path.line, e.Host.line))
		switch {
		case len(m.Other) > 0 || m.Method == "" || m.Path.text == "":
			r.notef(host.at, "skipped a rule for %.80q: sbx matches a method and a path, and nothing else, such as a query", host.text)
		case !e.selects(m.Path.text):
			r.notef(host.at, "skipped the path %.200q, which is not wholly within the endpoint's %.200q", m.Path.text, e.Path)
		default:
			r.addRequests(allow, host, []string{m.Method}, []string{m.Path.text})
		}
	}
}

// selects reports whether all that glob matches goes to this endpoint.
func (e endpoint) selects(glob string) bool {
	base, below := strings.CutSuffix(e.Path, "/**")
	return e.Path == "" || glob == base || below && strings.HasPrefix(glob, base+"/")
}

func (r *reader) allowAccess(e endpoint, host entry) {
	var methods, paths []string
	switch {
	case e.Access == "read-only":
		methods = readOnlyMethods()
	case e.Access == "read-write":
		methods = append(readOnlyMethods(), "POST", "PUT", "PATCH")
	case e.isLimited():
		r.notef(host.at, "skipped %.80q, which has neither rules nor an `access` that sbx knows", host.text)
		return
	}
	if e.Path != "" {
		paths = []string{strings.TrimSuffix(e.Path, "/**"), e.Path}
	}
	r.addRequests(allow, host, methods, paths)
}
