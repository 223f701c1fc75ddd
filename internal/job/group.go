package job

import (
	"errors"
	"reflect"
	"sync"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/backend/place"
	"sbx/internal/gateway"
	"sbx/internal/text/environ"
	"sbx/proxy"
)

// A Group is one log connection, proxy and set of watched lists for many jobs
// with the same settings. Its jobs send notifications only in ask mode.
type Group struct {
	template    Job
	server      func() (*proxy.Server, error)
	stopPruning func() // nil in a single run's own group

	mu       sync.Mutex
	log      *audit.DB // nil until openLog
	watchers []watcher
	place    place.Place // nil until openPlace
}

type watcher struct {
	source allowlists.Source
	*allowlists.Watcher
}

// NewGroup returns a group for jobs like template. The caller must call Close.
func NewGroup(template Job) (*Group, error) {
	g := newGroup(template.withDefaults())
	log, err := g.openLog()
	if err != nil {
		return nil, err
	}
	g.stopPruning = log.StartPruning(audit.Retention(g.template.Config.Log), g.template.Warn)
	return g, nil
}

func newGroup(template Job) *Group {
	return &Group{template: template, server: sync.OnceValues(func() (*proxy.Server, error) {
		return gateway.NewServer(template.Config, template.Getenv)
	})}
}

// Getenv returns one of the host's variables.
func (j Job) Getenv(name string) string { return environ.Get(j.Environ, name) }

// Close must not be called while a job of the group runs.
func (g *Group) Close() (err error) {
	if g.stopPruning != nil {
		g.stopPruning()
	}
	if g.place != nil {
		g.place.Close()
	}
	for _, w := range g.watchers {
		err = errors.Join(err, w.Close())
	}
	if g.log != nil {
		err = errors.Join(err, g.log.Close())
	}
	return err
}

func (g *Group) openLog() (*audit.DB, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.log == nil {
		log, err := audit.Open(g.template.Paths.Log())
		if err != nil {
			return nil, err
		}
		g.log, log.Warn = log, g.template.Warn
	}
	return g.log, nil
}

// watch returns one watcher for all jobs with the same lists and rules.
func (g *Group) watch(source allowlists.Source) (*allowlists.Watcher, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, w := range g.watchers {
		if reflect.DeepEqual(w.source, source) {
			return w.Watcher, nil
		}
	}
	w, err := allowlists.Watch(source, g.template.Warn)
	if err == nil {
		g.watchers = append(g.watchers, watcher{source, w})
	}
	return w, err
}
