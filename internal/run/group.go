package run

import (
	"errors"
	"strings"
	"sync"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/gateway"
	"sbx/proxy"
)

// A Group is one log connection, proxy and set of watched lists for many jobs
// with the same settings and rules. Its jobs send notifications only in ask mode.
type Group struct {
	log         *audit.DB
	server      func() (*proxy.Server, error)
	warn        func(error)
	stopPruning func()

	mu       sync.Mutex
	watchers map[string]*allowlists.Watcher // by their lists, which differ with the agent
}

// NewGroup returns a group for jobs like template. The caller must call Close.
func NewGroup(template Job) (*Group, error) {
	log, err := openLog(template)
	if err != nil {
		return nil, err
	}
	host := map[string]string{}
	for _, variable := range template.Environ {
		name, value, _ := strings.Cut(variable, "=")
		host[name] = value
	}
	return &Group{
		log: log, warn: template.Warn, stopPruning: startPruning(log, template), watchers: map[string]*allowlists.Watcher{},
		server: sync.OnceValues(func() (*proxy.Server, error) {
			return gateway.NewServer(template.Settings, func(name string) string { return host[name] })
		}),
	}, nil
}

// Close must not be called while a job of the group runs.
func (g *Group) Close() (err error) {
	g.stopPruning()
	for _, w := range g.watchers {
		err = errors.Join(err, w.Close())
	}
	return errors.Join(err, g.log.Close())
}

func (g *Group) watch(source allowlists.Source) (*allowlists.Watcher, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	key := strings.Join(source.Lists, "\x00")
	if w, ok := g.watchers[key]; ok {
		return w, nil
	}
	w, err := allowlists.Watch(source, g.warn)
	if err == nil {
		g.watchers[key] = w
	}
	return w, err
}
