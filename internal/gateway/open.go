package gateway

import (
	"context"
	"fmt"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/serveaddr"
	"sbx/proxy"
)

// A Client is what a proxy must know to serve one run. It can be sent to `sbx proxy`.
type Client struct {
	Run        audit.RunID
	Log        string // the path of the run's database
	Source     allowlists.Source
	Bound      bool        // its folder has a list of its own
	Mode       config.Mode // with config.Off, only HostPorts can be reached
	AskTimeout time.Duration
	HostPorts  []uint16
	CA         *proxy.CA // without one, hosts that need interception are refused
	Secrets    []proxy.Secret
}

// A Run is what OpenLink needs to know of one run.
type Run struct {
	Client
	Paths    config.Paths
	DB       *audit.DB
	Recorder *audit.Recorder
	Rules    *allowlists.Watcher // nil with config.Off

	// Socket is that of `sbx proxy`. If it is empty, Server is asked for a proxy
	// in this process.
	Socket string
	Server func() (*proxy.Server, error)

	// Notice and Warn report what does not end the run, such as a restart of `sbx proxy`.
	Notice func(string)
	Warn   func(error)

	// Denied, if set, is called for each refused request, unless the proxy is
	// another process.
	Denied func(allowlists.Target, allowlists.Reason)
}

// OpenLink returns the link on which a run's sandbox reaches its proxy, or nil if
// nothing may leave the sandbox.
func OpenLink(ctx context.Context, r Run) (*Link, error) {
	if r.Rules == nil && len(r.HostPorts) == 0 {
		return nil, nil
	}
	if r.Socket != "" {
		return linkShared(ctx, r)
	}
	server, err := r.Server()
	if err != nil {
		return nil, err
	}
	session := NewSession(r.Paths, r.DB, r.Recorder, r.Rules.Current, r.Client)
	session.Log, session.Warn = requestLog{r.Recorder, r.Denied}, r.Warn
	return linkEmbedded(ctx, server, session)
}

// CheckPorts keeps --host-port and --publish away from `sbx serve`.
func CheckPorts(paths config.Paths, p config.Profile) error {
	blocker := serveaddr.NewBlocker(paths)
	for _, port := range p.HostPorts {
		if err := blocker.CheckHostPort(port); err != nil {
			return fmt.Errorf("--host-port: %w", err)
		}
	}
	for _, want := range p.Publish {
		if err := blocker.CheckPublish(want.Host); err != nil {
			return fmt.Errorf("--publish: %w", err)
		}
	}
	return nil
}
