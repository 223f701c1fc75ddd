package place

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"

	"sbx/internal/backend/remote"
	"sbx/internal/backend/wire"
	"sbx/internal/hint"
)

// A pod has the fields of one that sbx reads.
type pod struct {
	Metadata struct {
		Name, UID, DeletionTimestamp string
		CreationTimestamp            time.Time
		Labels                       map[string]string
	}
	Status struct {
		reason
		Phase      string
		Conditions []struct {
			reason
			Type, Status string
		}
		ContainerStatuses []container
	}
}

type container struct {
	Name             string
	RestartCount     int
	State, LastState struct{ Running, Waiting, Terminated *reason }
}

type reason struct{ Reason, Message string }

func (r reason) String() string { return wire.Clean(cmp.Or(r.Message, r.Reason)) }

// An event says that a Job could not make its pod.
type event struct {
	reason
	InvolvedObject struct{ Name string }
}

func (p pod) guest() container {
	if i := slices.IndexFunc(p.Status.ContainerStatuses, func(c container) bool { return c.Name == guestContainer }); i >= 0 {
		return p.Status.ContainerStatuses[i]
	}
	return container{}
}

func (p pod) condition(name, status string) (reason, bool) {
	for _, c := range p.Status.Conditions {
		if c.Type == name && c.Status == status {
			return c.reason, true
		}
	}
	return reason{}, false
}

// checkAlive says why a pod has ended, or is about to.
func (p pod) checkAlive() error {
	disruption, isDisrupted := p.condition("DisruptionTarget", "True")
	switch {
	case p.Status.Reason == "Evicted":
		return remote.Gone(fmt.Errorf("the pod was evicted: %s", p.Status.reason))
	case isDisrupted && disruption.Reason == "DeletionByPodGC":
		return remote.Gone(fmt.Errorf("the pod was lost: %s", disruption))
	case isDisrupted:
		return remote.Gone(fmt.Errorf("the pod was evicted: %s", disruption))
	case p.Metadata.DeletionTimestamp != "":
		return remote.Gone(errors.New("the pod was deleted"))
	case p.Status.Phase == "Failed" || p.Status.Phase == "Succeeded":
		return remote.Gone(fmt.Errorf("the pod has ended: %s", cmp.Or(p.Status.String(), p.Status.Phase)))
	}
	return nil
}

// checkSameGuest fails if the guest's container has ended since before. The pod still has its files.
func (p pod) checkSameGuest(before pod) error {
	now := p.guest()
	if now.State.Running != nil && now.RestartCount == before.guest().RestartCount {
		return nil
	}
	why := cmp.Or(now.State.Terminated, now.LastState.Terminated, &reason{Reason: "it has ended"})
	if why.Reason == "OOMKilled" {
		return remote.ErrOutOfMemory
	}
	return fmt.Errorf("the pod's container has failed: %s", why)
}

const (
	pullTimeout      = 45 * time.Second // which lets the node try three times
	jobCheckInterval = 30 * time.Second
)

// A wait is what keeps a pod from running: "quota", "room", "its image" and the like.
type wait struct {
	what string
	why  reason
}

// progress returns the zero wait once the pod runs.
func (p pod) progress() (wait, error) {
	if err := p.checkAlive(); err != nil {
		return wait{}, err
	} else if why, ok := p.condition("PodScheduled", "False"); ok {
		return wait{"room", why}, nil
	}
	for _, c := range p.Status.ContainerStatuses {
		switch why := cmp.Or(c.State.Terminated, c.LastState.Terminated, c.State.Waiting, new(reason)); why.Reason {
		case "", "ContainerCreating", "PodInitializing", "ContainerStatusUnknown":
		case "ErrImagePull", "ImagePullBackOff":
			return wait{"its image", *why}, nil
		case "StartError", "Error", "ContainerCannotRun":
			return wait{}, hint.With(fmt.Errorf("the pod cannot start: %s", why), needsShell)
		default:
			return wait{}, fmt.Errorf("the pod cannot start: %s", why)
		}
	}
	if p.guest().State.Running == nil {
		return wait{"its containers", reason{Message: "the node is fetching its image, or mounting its volumes"}}, nil
	}
	return wait{}, nil
}

// awaitPod returns the Job's pod once that runs, and says why it waits.
func (c *cluster) awaitPod(ctx context.Context, job string, notice func(string)) (pod, error) {
	var (
		seen        bool
		told        string
		failures    int
		checked     = time.Now()
		since, last = time.Now(), wait{}
	)
	for {
		all, err := c.pods.next(ctx)
		if failures++; err != nil && (ctx.Err() != nil || failures == 5) {
			return pod{}, err
		} else if err != nil {
			continue
		}
		failures = 0
		var w wait
		switch i := slices.IndexFunc(all, func(p pod) bool { return p.Metadata.Labels["job-name"] == job }); {
		case i >= 0:
			seen = true
			if w, err = all[i].progress(); w.what == "" {
				return all[i], err
			}
		case seen:
			return pod{}, remote.Gone(errors.New("the pod was deleted"))
		case time.Since(checked) > jobCheckInterval:
			checked, w = time.Now(), last
			if found, err := list[struct{}](ctx, c.api, jobs, withField("metadata.name", job)); err == nil && len(found) == 0 {
				return pod{}, errors.New("the Job was deleted")
			}
		case last.what != "" || time.Since(since) > time.Second:
			if w, err = c.whyNoPod(ctx, job); err != nil {
				return pod{}, err
			}
		}
		if w.what != last.what {
			since, last = time.Now(), w
		}
		switch waited := time.Since(since); {
		case w.what == "its image" && waited > pullTimeout:
			return pod{}, hint.With(fmt.Errorf("cannot pull the image: %s", w.why), "check its name; a private one needs `pull-secrets` in a [place.NAME]")
		case w.what != told && w.what != "" && (w.what != "its containers" || waited > 20*time.Second):
			told = w.what
			notice(fmt.Sprintf("the pod waits for %s: %s", w.what, w.why))
		}
	}
}

func (c *cluster) whyNoPod(ctx context.Context, job string) (w wait, err error) {
	refusals, err := c.refusals.next(ctx)
	for _, e := range refusals {
		switch {
		case e.InvolvedObject.Name != job:
		case strings.Contains(e.Message, "exceeded quota"):
			_, e.Message, _ = strings.Cut(e.Message, "exceeded quota: ")
			w = wait{"quota", e.reason}
		case strings.Contains(e.Message, "forbidden") || strings.Contains(e.Message, "denied") || strings.Contains(e.Message, "is invalid"):
			return wait{}, fmt.Errorf("%w: %s", errRefused, e.reason)
		default:
			w = wait{"the cluster", e.reason}
		}
	}
	return w, err
}

// A poller shares one listing among all who wait, so that a hundred cost no more than one.
type poller[T any] struct {
	fetch func() ([]T, error)

	group singleflight.Group
	due   time.Time
}

// next returns the next listing. The slower the last one was, the later that is.
func (p *poller[T]) next(ctx context.Context) ([]T, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case result := <-p.group.DoChan("", func() (any, error) {
		time.Sleep(max(time.Until(p.due), 200*time.Millisecond))
		began := time.Now()
		defer func() { p.due = time.Now().Add(min(10*time.Since(began), 2*time.Second)) }()
		return p.fetch()
	}):
		return result.Val.([]T), result.Err
	}
}
