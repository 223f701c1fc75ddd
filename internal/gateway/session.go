package gateway

import (
	"cmp"

	"sbx/allowlists"
	"sbx/internal/ask"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/serveaddr"
	"sbx/proxy"
)

// NewSession returns what a proxy needs to serve client, whether it is embedded
// or shared. With config.Off, rules is not used.
func NewSession(paths config.Paths, db *audit.DB, recorder *audit.Recorder, rules func() *allowlists.Set, client Client) proxy.Session {
	session := proxy.Session{Log: requestLog{recorder}, HostPorts: client.HostPorts, Authority: client.Authority, Secrets: client.Secrets}
	wall := serveaddr.NewWall(paths)
	wall.Routed, session.Barred = isLocal, wall.Check
	if client.Mode == config.Off {
		return session
	}
	session.Rules, session.List, session.Learn = rules, rules().EditableList(), client.Mode == config.Learn
	if client.Mode == config.Ask {
		desk := &ask.Desk{
			DB: db, Run: recorder.ID(), Rules: rules, Dir: cmp.Or(client.Source.Dir, paths.Lists()), Timeout: client.AskTimeout,
		}
		session.Ask = desk.Ask
	}
	return session
}
