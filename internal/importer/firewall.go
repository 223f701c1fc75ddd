package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"sbx/internal/hint"
	"sbx/internal/text/textfile"
	"sbx/internal/text/units"
)

// maxScript bounds the depth to which the parser recurses.
const maxScript = 128 << 10

// A firewall is what a script such as a devcontainer's init-firewall.sh gives to ipset and iptables.
type firewall struct {
	*reader
	sets    map[string][]destination
	filters []filter
}

// A destination is an argument that names hosts, none if they could not be traced.
type destination struct {
	hosts []traced
	at    position
}

// A filter is a rule of iptables.
type filter struct {
	at                 position
	chain, target, set string
	to                 []destination
	ports              []string
	afterAccept        bool // no later rule accepts a host
	inserted           bool // ahead of the earlier rules
	negated            bool // its hosts are the exception
	conditional        bool // it also matches on something that sbx cannot
}

func (r *reader) readFirewall(text string) {
	if len(text) > maxScript {
		r.fail(r.at(0), fmt.Errorf("the script is larger than the limit of %s", units.Bytes(maxScript)))
		return
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		r.fail(r.at(0), hint.With(fmt.Errorf("this is not a shell script: %.200s", err.Error()), cmp.Or(textfile.Diagnose(text), "`bash -n` checks the file")))
		return
	}
	f := &firewall{reader: r, sets: map[string][]destination{}}
	t := tracer{reader: r, variables: map[string][]traced{}, functions: map[string]*syntax.Stmt{}, other: f.command}
	t.run(nil, append(file.Stmts, &syntax.Stmt{})...) // the empty statement checks the limit
	r.notef(r.at(0), "the script was read, not run: only its rules for named hosts and addresses count, so compare the result with it")
	reached := map[string]bool{"OUTPUT": true}
	var lastAccept int
	for i, rule := range f.filters {
		if rule.target == "ACCEPT" && (rule.to != nil || rule.set != "") {
			lastAccept = i
		}
		reached[rule.target] = reached[rule.target] || rule.chain == "OUTPUT" && !rule.conditional && rule.ports == nil
	}
	used := map[string]bool{}
	for i, rule := range f.filters {
		used[rule.set], rule.afterAccept = true, i > lastAccept
		f.apply(rule, reached[rule.chain])
	}
	for _, name := range slices.Sorted(maps.Keys(f.sets)) {
		if !used[name] {
			r.notef(f.sets[name][0].at, "skipped an ipset that no rule for outgoing TCP uses")
		}
	}
}

func (f *firewall) command(at position, args []argument) {
	switch args[0].text {
	case "iptables", "ip6tables", "iptables-legacy", "iptables-nft":
		if rule, relevant := parseFilter(at, args[1:]); relevant {
			f.filters = append(f.filters, rule)
		}
	case "ipset":
		args = slices.DeleteFunc(args, func(a argument) bool { return a.text == "-exist" || a.text == "-!" || a.text == "-q" })
		switch {
		case len(args) < 4:
		case args[1].text == "del", args[len(args)-1].text == "nomatch":
			f.addDestination(deny, destination{args[3].hosts, at}, nil)
		case args[1].text == "add", args[1].text == "-A":
			f.sets[args[2].text] = append(f.sets[args[2].text], destination{args[3].hosts, at})
		}
	case "source", ".", "nft", "iptables-restore":
		f.notef(at, "`%s` was not followed, and neither its allows nor its denies were imported", args[0].text)
	}
}

// parseFilter reports whether the arguments add a rule that outgoing TCP may meet.
func parseFilter(at position, args []argument) (rule filter, relevant bool) {
	rule.at = at
	for i := 0; i+1 < len(args); i++ {
		option, value := args[i].text, args[i+1]
		negated := i > 0 && args[i-1].text == "!"
		switch option {
		case "-A", "-I", "--append", "--insert":
			rule.chain, rule.inserted = value.text, option == "-I" || option == "--insert"
		case "-j", "--jump":
			rule.target = value.text
		case "-d", "--destination":
			if value.text != "0.0.0.0/0" && value.text != "::/0" {
				rule.to, rule.negated = []destination{{value.hosts, at}}, negated
			}
		case "--match-set":
			rule.set, rule.negated = value.text, negated
		case "--dport", "--dports", "--destination-port":
			if rule.conditional = rule.conditional || negated; !negated {
				rule.ports = strings.Split(value.text, ",")
			}
		case "-t", "--table", "-p", "--protocol":
			if !negated && slices.Contains([]string{"nat", "mangle", "raw", "udp", "icmp", "icmpv6"}, value.text) {
				return rule, false
			}
		case "--state", "--ctstate":
			rule.conditional = rule.conditional || !strings.Contains(value.text, "NEW")
		case "-m", "-w", "--comment", "--reject-with":
		default:
			rule.conditional = rule.conditional || strings.HasPrefix(option, "-")
		}
	}
	return rule, !slices.Contains([]string{"", "INPUT", "FORWARD"}, rule.chain)
}

func (f *firewall) apply(rule filter, reached bool) {
	refuses := rule.target == "DROP" || rule.target == "REJECT"
	destinations := slices.Concat(rule.to, f.sets[rule.set])
	if rule.set != "" && len(destinations) == 0 { // filled by a command that is not traced
		destinations = []destination{{at: rule.at}}
	}
	switch {
	case !refuses && rule.target != "ACCEPT":
	case refuses && len(destinations) == 0:
		for _, port := range rule.ports {
			f.closeFirewallPort(rule, port)
		}
	case refuses && !rule.negated:
		for _, d := range destinations {
			f.addDestination(deny, d, rule.ports)
		}
	case len(destinations) == 0:
	case rule.conditional, !reached, refuses != rule.negated, rule.set != "" && rule.to != nil:
		f.notef(rule.at, "skipped a rule with a condition that sbx cannot express")
	default:
		for _, d := range destinations {
			f.addDestination(allow, d, rule.ports)
		}
	}
}

// closeFirewallPort takes a refusal of a port on every host. One that follows
// the rules for hosts only refuses what they did not accept.
func (f *firewall) closeFirewallPort(rule filter, port string) {
	if rule.afterAccept && !rule.inserted {
		return
	}
	if !f.denyEveryHost(entry{text: "*:" + port, at: rule.at}) {
		f.unsupported(deny, rule.at, errors.New("its port is not one number"))
	}
}

func (f *firewall) addDestination(act action, d destination, ports []string) {
	if len(d.hosts) == 0 {
		f.unsupported(act, d.at, errors.New("its address is known only when the script runs"))
	}
	for _, host := range d.hosts {
		switch {
		case f.err != nil:
			return
		case act == allow && host.optional:
			f.notef(host.at, "skipped %.80q, which the script allows only under a condition", host.text)
		case act == allow && strings.Contains(host.text, "*"):
			f.notef(host.at, "skipped %.80q: a wildcard resolves to no address, so it allowed nothing", host.text)
		case act == allow && host.text == gitHubRanges && (ports == nil || slices.Contains(ports, "80") && slices.Contains(ports, "443")):
			f.notef(host.at, "GitHub's address ranges are narrowed to @github")
			f.keepPreset("github")
		case ports == nil:
			f.add(act, host.entry)
		default:
			for _, port := range ports {
				f.add(act, host.named(net.JoinHostPort(host.text, port)))
			}
		}
	}
}
