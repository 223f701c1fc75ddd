package importer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// translatable reports whether the acl's values can become rules.
func (a *acl) translatable() bool {
	return slices.Contains([]string{"dstdomain", "dst", "dstdom_regex", "ssl::server_name", "ssl::server_name_regex"}, a.kind)
}

// aboutHosts reports whether the acl depends, or may depend, on where a
// request goes.
func (a *acl) aboutHosts() bool {
	return a.translatable() || slices.Contains([]string{"url_regex", "urlpath_regex", "dst_as", "any-of", "all-of", "external"}, a.kind)
}

// A match is an http_access line, with its terms sorted by what they test.
type match struct {
	hosts, otherHosts []*acl   // that must match, and that must not
	ports             []*acl   // that must match
	clients           []string // terms about who asks and how, which mean nothing in a sandbox
	limits            []string // all others: times, logins
}

func (m match) conditional() bool { return len(m.ports)+len(m.clients)+len(m.limits) > 0 }

func (c *squidConf) classify(line accessLine) (m match) {
	for _, term := range line.terms {
		name, negated := strings.CutPrefix(strings.ToLower(term), "!")
		a := c.acls[name]
		switch {
		case name == "all" && !negated:
		case a == nil && slices.Contains([]string{"localhost", "connect"}, name):
			m.clients = append(m.clients, term)
		case a == nil && slices.Contains([]string{"all", "manager", "to_localhost", "to_linklocal"}, name):
			m.limits = append(m.limits, term)
		case a == nil:
			c.unsupported(line.action, line.at, fmt.Errorf("the acl %.80q is not defined in this file", name))
			m.limits = append(m.limits, term)
		case a.aboutHosts() && negated:
			a.used, m.otherHosts = true, append(m.otherHosts, a)
		case a.aboutHosts():
			a.used, m.hosts = true, append(m.hosts, a)
		case a.kind == "port" && !negated:
			m.ports = append(m.ports, a)
		case a.kind == "src", a.kind == "method" && name == "connect":
			m.clients = append(m.clients, term)
		default:
			m.limits = append(m.limits, term)
		}
	}
	return m
}

// translate follows the http_access lines. In Squid the first line whose terms
// all match decides.
func (c *squidConf) translate() {
	var within []*acl // earlier lines deny every host outside each of these
	done := map[string]bool{}
	for i, line := range c.access {
		m := c.classify(line)
		key := fmt.Sprint(line.action, line.terms, len(within))
		switch {
		case c.err != nil || done[key]:
		case line.action == allow:
			c.allowLine(line, m, within)
		case len(m.hosts) > 0:
			c.denyLine(line, m)
		case len(m.otherHosts) == 1:
			if !slices.Contains(within, m.otherHosts[0]) {
				within = append(within, m.otherHosts[0])
			}
		case len(m.otherHosts) > 1:
			within = append(within, union(m.otherHosts))
		case m.conditional():
			c.notef(line.at, "skipped `deny %.200s`, which names no host: the imported hosts are open whatever it says", strings.Join(line.terms, " "))
		default:
			for _, later := range c.access[i+1:] {
				c.notef(later.at, "skipped: Squid never gets past the `deny all` above")
			}
			c.noteUnused()
			return
		}
		done[key] = true
	}
	c.noteUnused()
}

// union returns an acl that matches what any of acls does.
func union(acls []*acl) *acl {
	u := *acls[0]
	for _, a := range acls[1:] {
		if u.name += " and " + a.name; a.kind != u.kind || a.unread != nil || len(u.values) > maxRules {
			u.unread = fmt.Errorf("sbx cannot join the acls %.200s", u.name)
			break
		}
		u.values = slices.Concat(u.values, a.values)
	}
	return &u
}

func (c *squidConf) noteUnused() {
	for _, a := range c.order {
		if a.aboutHosts() && !a.used {
			c.notef(a.at, "skipped the acl %.80q, which no http_access line in force uses", a.name)
		}
	}
}

func (c *squidConf) denyLine(line accessLine, m match) {
	if m.conditional() || len(m.hosts)+len(m.otherHosts) > 1 {
		c.notef(line.at, "this deny had conditions; in sbx it always holds")
	}
	// Squid denied only what matched all the acls, so denying any one covers that.
	c.addACL(deny, m.hosts[max(0, slices.IndexFunc(m.hosts, (*acl).translatable))], "")
}

func (c *squidConf) allowLine(line accessLine, m match, within []*acl) {
	hosts := slices.Clone(m.hosts)
	for _, a := range within {
		if !slices.Contains(hosts, a) {
			hosts = append(hosts, a)
		}
	}
	text := "`allow " + strings.Join(line.terms, " ") + "`"
	switch {
	case len(m.limits) > 0:
		c.notef(line.at, "skipped %.200s: a rule cannot depend on %.200s", text, strings.Join(m.limits, " "))
		return
	case len(hosts) == 0:
		c.notef(line.at, "skipped %.200s, which names no host to allow; sbx denies what is not listed", text)
		return
	case len(hosts) > 1 || len(m.ports) > 1:
		c.notef(line.at, "skipped %.200s: a request had to match several acls at once", text)
		return
	case len(m.clients) > 0:
		c.notef(line.at, "the condition %.200s is dropped: these hosts are open to every sandbox that uses the list", strings.Join(m.clients, " "))
	}
	for _, a := range m.otherHosts {
		c.notef(line.at, "the exception !%.80s is read as a deny, which beats every allow", a.name)
		c.addACL(deny, a, "")
	}
	suffixes := []string{""}
	if len(m.ports) == 1 {
		suffixes = c.portSuffixes(m.ports[0])
	}
	for _, suffix := range suffixes {
		c.addACL(allow, hosts[0], suffix)
	}
}

// portSuffixes returns ":PORT" for the web ports among those of a, or for each
// single port if it has no web port.
func (c *squidConf) portSuffixes(a *acl) (suffixes []string) {
	var http, https bool
	for _, e := range a.values {
		first, last, isRange := strings.Cut(e.text, "-")
		low, _ := strconv.Atoi(first)
		high, _ := strconv.Atoi(last)
		high = max(low, high)
		http, https = http || low <= 80 && 80 <= high, https || low <= 443 && 443 <= high
		if !isRange {
			suffixes = append(suffixes, ":"+e.text)
		}
	}
	if http && https {
		return []string{""}
	}
	if len(suffixes) < len(a.values) || a.unread != nil {
		c.notef(a.at, "of the acl %.80q, only the single ports on its own lines were imported", a.name)
	}
	return suffixes
}

func (c *squidConf) addACL(act action, a *acl, portSuffix string) {
	// Lines multiply acls and ports, so a small file could ask for much.
	if c.work += len(a.values); c.work > 10*maxRules {
		c.fail(a.at, fmt.Errorf("the http_access lines use more values than the limit of %d", 10*maxRules))
	}
	regexps := strings.HasSuffix(a.kind, "_regex")
	switch {
	case c.err != nil:
		return
	case !a.translatable(), regexps && portSuffix != "":
		c.unsupported(act, a.at, fmt.Errorf("the acl %.80q is of the type %.80s, which sbx has no rule for", a.name, a.kind))
		return
	case a.unread != nil:
		c.unsupported(act, a.at, a.unread)
	}
	for _, e := range a.values {
		switch {
		case regexps:
			c.addRegexp(act, e)
		case act == allow && strings.HasPrefix(e.text, "*"):
			c.unsupported(act, e.at, fmt.Errorf("%.80q matched nothing in Squid, which has no star", e.text))
		case portSuffix != "" && strings.Contains(e.text, ":"):
			c.add(act, entry{text: "[" + e.text + "]" + portSuffix, at: e.at})
		default:
			c.addDomain(act, entry{text: e.text + portSuffix, at: e.at})
		}
	}
}
