package importer

import (
	"strconv"
	"strings"

	"sbx/allowlists"
)

// denyEveryHost takes a deny of "*" or "*:PORT", and reports whether e is one.
// sbx has no such rule, so it is taken out of the file's allows.
func (r *reader) denyEveryHost(e entry) bool {
	host, port, stated := strings.Cut(strings.TrimSpace(e.text), ":")
	if host != "*" && host != "**" {
		return false
	}
	switch n, err := strconv.ParseUint(port, 10, 16); {
	case !stated, port == everyPort:
		r.closed[everyPort] = true
		r.notef(e.at, "the deny of %q covers every host, so none of the file's allows was imported; those in your lists stay", e.text)
	case err != nil:
		return false
	default:
		r.closed[strconv.FormatUint(n, 10)] = true
		r.notef(e.at, "the deny of %q is no rule in sbx: nothing imported allows port %d, but another rule of yours may", e.text, n)
	}
	return true
}

// closePorts narrows the allows to the ports that denyEveryHost left open.
func (r *reader) closePorts() {
	if len(r.closed) == 0 {
		return
	}
	if r.closed[everyPort] || r.closed["80"] || r.closed["443"] {
		for _, preset := range r.presets {
			r.notef(r.at(0), "skipped @%s, which allows a port that the file denies", preset)
		}
		r.presets = nil
	}
	rules, positions := r.rules, r.positions
	r.rules, r.positions, r.index = nil, nil, map[ruleKey]int{}
	for i, rule := range rules {
		switch narrowed, open := r.onOpenPorts(rule.Pattern); {
		case rule.Deny:
		case r.closed[everyPort]:
			continue
		case !open:
			r.notef(positions[i], "skipped %q, whose port the file denies for every host", rule.Pattern)
			continue
		case narrowed != rule.Pattern:
			r.notef(positions[i], "%q is narrowed to %q, since the file denies a port for every host", rule.Pattern, narrowed)
			rule.Pattern = narrowed
		}
		r.keep(rule, positions[i])
	}
}

func (r *reader) onOpenPorts(p allowlists.Pattern) (narrowed allowlists.Pattern, open bool) {
	switch {
	case p.Port() != 0:
		return p, !r.closed[split(p).port]
	case r.closed["80"]:
		return onPort(p, ":443"), !r.closed["443"]
	case r.closed["443"]:
		return onPort(p, ":80"), true
	}
	return onPort(p, ""), true
}

// onPort returns the hosts of p with the suffix ":PORT", or with "" no port.
func onPort(p allowlists.Pattern, suffix string) allowlists.Pattern {
	other, _ := allowlists.ParsePattern("host" + suffix) // only its port matters
	return p.WithPortsOf(other)
}
