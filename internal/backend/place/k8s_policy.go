package place

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sbx/internal/backend/wire"
	"sbx/internal/hint"
)

// policyDelay is how late a network plugin may apply a policy.
const policyDelay = 20 * time.Second

// A policy closes the network of a pod that has to keep its interface.
type policy struct {
	*cluster
	pod pod
}

// enforce returns nil only once the pod has lost something that it could reach before.
// Many clusters take a NetworkPolicy and ignore it, and nothing in the API says so.
func (p policy) enforce(ctx context.Context, probe func(wire.Probe) ([]string, error)) error {
	const advice = "use a namespace whose Pod Security level is `privileged`, where sbx removes the pod's interface"
	refuse := func(err error) error {
		return hint.With(fmt.Errorf("the namespace lets no pod remove its network interface, and %w; nothing has run", err), advice)
	}
	others, err := list[networkPolicy](ctx, p.api, networkPolicies, nil)
	if err != nil {
		return err
	} else if i := slices.IndexFunc(others, func(other networkPolicy) bool { return other.opens(p.pod) }); i >= 0 {
		return refuse(fmt.Errorf("its NetworkPolicy %s would leave the pod a way out", wire.Clean(others[i].Metadata.Name)))
	}
	open, err := p.control(ctx, probe)
	if err != nil {
		return err
	} else if len(open) == 0 {
		return refuse(errors.New("the pod reaches nothing by which a NetworkPolicy could be proved"))
	}
	if err := p.api.create(ctx, networkPolicies, p.manifest(nil)); err != nil {
		return err
	}
	reached, err := probe(wire.Probe{Closed: true, Within: policyDelay})
	if err == nil && len(reached) > 0 && len(reached) < len(open) { // some plugins exempt the pod's own node
		return refuse(fmt.Errorf("a NetworkPolicy does not keep the pod from %s", wire.Clean(strings.Join(reached, ", "))))
	} else if err == nil && len(reached) > 0 {
		return refuse(fmt.Errorf("the cluster does not enforce a NetworkPolicy: the pod still reaches %s", wire.Clean(strings.Join(reached, ", "))))
	}
	return err
}

// control returns what the pod reaches without the policy. In a namespace
// that denies by default, the pod is first let out, while only the guest runs there.
func (p policy) control(ctx context.Context, probe func(wire.Probe) ([]string, error)) ([]string, error) {
	if reached, err := probe(wire.Probe{}); err != nil || len(reached) > 0 {
		return reached, err
	} else if err := p.api.create(ctx, networkPolicies, p.manifest([]object{{}})); err != nil {
		return nil, err
	}
	reached, err := probe(wire.Probe{Within: policyDelay})
	return reached, errors.Join(err, p.api.delete(ctx, networkPolicies, p.pod.Metadata.Name))
}

// manifest allows only egress. The pod owns it, so that it lasts as long as any process there.
func (p policy) manifest(egress []object) object {
	meta := p.pod.Metadata
	return object{
		"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
		"metadata": object{
			"name": meta.Name, "labels": p.labels(meta.Labels[runLabel]),
			"ownerReferences": []object{{"apiVersion": "v1", "kind": "Pod", "name": meta.Name, "uid": meta.UID}},
		},
		"spec": object{
			"podSelector": object{"matchLabels": object{runLabel: meta.Labels[runLabel]}},
			"policyTypes": []string{"Ingress", "Egress"}, "egress": egress,
		},
	}
}

// A networkPolicy has the fields of one that sbx reads.
type networkPolicy struct {
	Metadata struct{ Name string }
	Spec     struct {
		Ingress, Egress []struct{}
		PodSelector     struct {
			MatchLabels      map[string]string
			MatchExpressions []struct {
				Key, Operator string
				Values        []string
			}
		}
	}
}

// opens reports whether it allows the pod anything. Policies only add up, so ours could not take that back.
func (n networkPolicy) opens(p pod) bool {
	for key, want := range n.Spec.PodSelector.MatchLabels {
		if value, ok := p.Metadata.Labels[key]; !ok || value != want {
			return false
		}
	}
	for _, e := range n.Spec.PodSelector.MatchExpressions {
		value, exists := p.Metadata.Labels[e.Key]
		in := exists && slices.Contains(e.Values, value)
		if fails := map[string]bool{"In": !in, "NotIn": in, "Exists": !exists, "DoesNotExist": exists}; fails[e.Operator] {
			return false
		}
	}
	return len(n.Spec.Ingress)+len(n.Spec.Egress) > 0
}
