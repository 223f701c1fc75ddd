package place

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"sbx/internal/backend/remote"
	"sbx/internal/config"
	"sbx/launcher"
)

// A cluster runs each sandbox as a Job. Its pod loses its network interface, or else
// is put behind a NetworkPolicy that is proved to hold.
type cluster struct {
	kubectl program
	api     *kubeAPI
	config.Cluster
	image string
	owner string // labels this process's Jobs

	// needsPolicy says that the namespace has refused a pod that may remove its interface.
	needsPolicy atomic.Bool
	pods        poller[pod]
	refusals    poller[event]
}

// The labels of Jobs, pods and policies.
const (
	runLabel   = "sbx/run"
	ownerLabel = "sbx/owner"
)

// newCluster fixes the context and the namespace, which the user may switch during a run.
func newCluster(p config.Place, kubectl program) *cluster {
	c := &cluster{Cluster: p.Cluster, image: p.Target, owner: rand.Text()}
	if current, err := kubectl.run(context.Background(), "config", "view", "--minify", "--context="+c.Context, "--output", `jsonpath={.contexts[0].context.namespace}/{.contexts[0].name}`); err == nil {
		namespace, name, _ := strings.Cut(string(current), "/")
		c.Context, c.Namespace = name, cmp.Or(c.Namespace, namespace, "default")
	} else { // inside a cluster there may be no config
		own, _ := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
		c.Namespace = cmp.Or(c.Namespace, strings.TrimSpace(string(own)), "default")
	}
	c.kubectl = kubectl.with("--context="+c.Context, "--namespace="+c.Namespace)
	c.api = newKubeAPI(c.kubectl, c.Namespace)
	c.pods.fetch = func() ([]pod, error) {
		return list[pod](context.Background(), c.api, pods, withLabel(ownerLabel, c.owner))
	}
	c.refusals.fetch = func() ([]event, error) {
		return list[event](context.Background(), c.api, events, withField("reason", "FailedCreate"))
	}
	return c
}

// errRefused is for a pod that the cluster's admission control does not take.
var errRefused = errors.New("the cluster refuses the pod")

func (c *cluster) Start(ctx context.Context, l remote.Launch) (*remote.Link, error) {
	isolate := !c.needsPolicy.Load()
	p, err := c.startPod(ctx, l, isolate)
	if errors.Is(err, errRefused) && isolate {
		isolate = false
		if err = c.Remove(ctx, l.Name); err == nil {
			p, err = c.startPod(ctx, l, isolate)
		}
		c.needsPolicy.Store(err == nil)
	}
	if err != nil {
		return nil, err
	}
	link, err := c.join(ctx, p, l.Notice)
	if err != nil {
		return nil, err
	} else if link.Isolating = isolate; !isolate {
		link.Filter = policy{c, p}.enforce
	}
	return link, nil
}

// startPod returns once the pod runs.
func (c *cluster) startPod(ctx context.Context, l remote.Launch, isolate bool) (pod, error) {
	manifest, err := c.job(l, isolate)
	if err != nil {
		return pod{}, err
	}
	// Even after Ctrl-C, so that the Job is not made after its removal.
	if err := c.api.create(context.WithoutCancel(ctx), jobs, manifest); strings.Contains(fmt.Sprint(err), "denied") {
		return pod{}, fmt.Errorf("%w: %w", errRefused, err)
	} else if err != nil {
		return pod{}, err
	}
	l.Made()
	return c.awaitPod(ctx, jobName(l.Name, isolate), l.Notice)
}

func (c *cluster) join(ctx context.Context, p pod, notice func(string)) (*remote.Link, error) {
	link, err := holder{
		start: joinInContainer, history: c.kubectl.history(), advice: needsShell,
		shell: func(context.Context) (conn, error) {
			return c.kubectl.start("exec", "--stdin", "--container", guestContainer, p.Metadata.Name, "--", "/bin/sh")
		},
		check: func(ctx context.Context) error {
			now, err := list[pod](ctx, c.api, pods, withField("metadata.name", p.Metadata.Name))
			if err != nil {
				return nil //nolint:nilerr // the pod may well be there
			} else if len(now) == 0 {
				return remote.Gone(errors.New("the pod was deleted"))
			} else if err := now[0].checkAlive(); err != nil {
				return err
			}
			return now[0].checkSameGuest(p)
		},
	}.link(ctx, notice)
	if err == nil {
		link.Enclosure = new(launcher.Enclosure)
	}
	return link, err
}

func (c *cluster) Reopen(ctx context.Context, name string) (*remote.Link, error) {
	found, err := list[pod](ctx, c.api, pods, withLabel(runLabel, name))
	if err != nil {
		return nil, err
	}
	slices.SortFunc(found, func(a, b pod) int { return a.Metadata.CreationTimestamp.Compare(b.Metadata.CreationTimestamp) })
	for _, p := range found {
		if p.checkAlive() == nil && p.Status.Phase == "Running" {
			return c.join(ctx, p, func(string) {})
		}
	}
	return nil, remote.ErrGone
}

// Remove leaves the pod, and then its policy, to the cluster's garbage collector.
func (c *cluster) Remove(ctx context.Context, name string) error {
	if err := c.api.delete(ctx, jobs, jobName(name, true)); err != nil {
		return err
	}
	return c.api.delete(ctx, jobs, jobName(name, false))
}

func (*cluster) IsLocal() bool { return false }

func (c *cluster) Close() { c.api.stop(true) }

func (c *cluster) Where() string {
	return fmt.Sprintf("the context %q, namespace %q", c.Context, c.Namespace)
}
