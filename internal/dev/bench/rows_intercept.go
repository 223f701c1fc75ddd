//go:build linux

package main

import "slices"

// interceptRow sets both causes of interception beside an opaque tunnel.
func (l *testbed) interceptRow() ([]line, error) {
	const opaque, ruled, secret = "an opaque tunnel", "a request rule", "a secret"
	trusting := func(via route) route {
		return func(args ...string) (*proxiedCommand, error) {
			p, err := via(args...)
			if err == nil {
				p.cmd.Env = slices.Concat(p.cmd.Env, l.network.Env(), []string{secretSetting})
			}
			return p, err
		}
	}
	var lines []line
	for _, work := range []struct{ name, unit string }{{"request", "a request"}, {"events", "a streamed event"}} {
		intercepted := workload{Work: work.name, Intercepted: true}
		m, err := l.compare(min(l.rounds, 3),
			l.loaded(opaque, trusting(l.viaSbx(hostRules)), workload{Work: work.name}),
			l.loaded(ruled, trusting(l.viaSbx(`{ host = "`+host+`", methods = ["GET"], paths = ["/*"] }`)), intercepted),
			l.loaded(secret, trusting(l.viaSbx(hostRules, "--secret", secretVariable+"="+host)), intercepted))
		if err != nil {
			return lines, err
		}
		for _, cause := range []string{ruled, secret} {
			added := figure("added to "+work.unit+" by interception for "+cause+", µs", m.median(cause, 0)-m.median(opaque, 0), target{})
			added[2] = opaque + " takes " + number(m.median(opaque, 0))
			lines = append(lines, added)
		}
	}
	return lines, nil
}
