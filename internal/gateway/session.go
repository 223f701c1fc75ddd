package gateway

import (
	"cmp"

	"sbx/allowlists"
	"sbx/internal/ask"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/rules/advice"
	"sbx/internal/serveaddr"
	"sbx/proxy"
)

// NewSession returns what a proxy needs to serve client, whether it is embedded
// or shared. With config.Off, rules is not used.
func NewSession(paths config.Paths, db *audit.DB, recorder *audit.Recorder, rules func() *allowlists.Set, client Client) proxy.Session {
	session := proxy.Session{Log: requestLog{recorder: recorder}, HostPorts: client.HostPorts, CA: client.CA, Secrets: client.Secrets}
	blocker := serveaddr.NewBlocker(paths)
	blocker.Routed = isLocal
	session.Block = func(target allowlists.Target, addr allowlists.Address) (allowlists.Reason, error) {
		return allowlists.ReasonServe, blocker.Check(target, addr.IP, addr.Own)
	}
	if client.Mode == config.Off {
		session.Advise = adviser(func() *allowlists.Set { return nil }, false)
		return session
	}
	session.Rules, session.Advise, session.Learn = rules, adviser(rules, client.Bound), client.Mode == config.Learn
	if client.Mode == config.Ask {
		queue := &ask.Queue{
			DB: db, Run: recorder.ID(), Rules: rules, Dir: cmp.Or(client.Source.Dir, paths.Lists()), Timeout: client.AskTimeout,
		}
		session.Ask = queue.Ask
	}
	return session
}

// adviser explains denials by the rules in force.
func adviser(rules func() *allowlists.Set, bound bool) func(allowlists.Query, allowlists.Reason) []string {
	list := advice.ListOf(rules(), bound)
	return func(q allowlists.Query, why allowlists.Reason) []string {
		return advice.Explain(rules(), q, why, list).Lines()
	}
}
