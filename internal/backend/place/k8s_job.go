package place

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"sbx/internal/backend/remote"
	"sbx/internal/backend/wire"
	"sbx/internal/config"
	"sbx/launcher"
)

const guestContainer = "sbx"

// A Job may last this long beyond its run's time-out, to wait for room and for `sbx fetch`.
const (
	jobSlack       = 25 * time.Hour
	defaultJobLife = 7 * 24 * time.Hour
)

// keepNode asks the usual autoscalers not to take a pod's node away.
var keepNode = object{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}

// jobName differs for the two ways, so that the first one's events do not count for the second.
func jobName(run string, isolate bool) string {
	if isolate {
		return run
	}
	return run + "-p"
}

func (c *cluster) labels(run string) object {
	return object{"app.kubernetes.io/managed-by": "sbx", runLabel: run, ownerLabel: c.owner}
}

// job returns the manifest of a sandbox.
func (c *cluster) job(l remote.Launch, isolate bool) (object, error) {
	dirs, err := volumesFor(l.Spec)
	if err != nil {
		return nil, err
	}
	var volumes, mounts, secrets []object
	for i, dir := range dirs {
		name := fmt.Sprint("files-", i)
		volumes, mounts = append(volumes, object{"name": name, "emptyDir": object{}}), append(mounts, object{"name": name, "mountPath": dir})
	}
	for i, claim := range c.Claims {
		name := fmt.Sprint("claim-", i)
		volumes = append(volumes, object{"name": name, "persistentVolumeClaim": object{"claimName": claim.Name, "readOnly": !claim.Writable}})
		mounts = append(mounts, object{"name": name, "mountPath": claim.Path, "readOnly": !claim.Writable})
	}
	for _, name := range c.PullSecrets {
		secrets = append(secrets, object{"name": name})
	}

	guest := c.container(guestContainer, wire.Hold, mounts)
	guest["resources"] = object{"requests": c.Requests, "limits": c.limits(l.Spec.Limits)}
	guest["env"] = []object{{"name": wire.NodeVariable, "valueFrom": object{"fieldRef": object{"fieldPath": "status.hostIP"}}}}
	security := object{"runAsNonRoot": true, "runAsUser": containerUser, "runAsGroup": containerUser, "seccompProfile": object{"type": "RuntimeDefault"}}
	pod := object{
		"containers": []object{guest}, "volumes": volumes, "securityContext": security,
		"automountServiceAccountToken": false, "enableServiceLinks": false,
		"nodeSelector": c.NodeSelector, "imagePullSecrets": secrets,
		"terminationGracePeriodSeconds": 120, // to hand the work over
		// Out of memory, a node may kill the whole container. The next guest then has the work to hand over.
		"restartPolicy": "OnFailure",
	}
	if slices.ContainsFunc(c.Claims, func(claim config.Claim) bool { return claim.Writable }) { // a new volume is root's
		security["fsGroup"], security["fsGroupChangePolicy"] = containerUser, "OnRootMismatch"
	}
	if c.RuntimeClass != "" {
		pod["runtimeClassName"] = c.RuntimeClass
	}
	if isolate {
		pod["containers"] = []object{guest, c.isolator(mounts[0])}
		pod["dnsPolicy"], pod["dnsConfig"] = "None", object{"nameservers": []string{"127.0.0.1"}}
		security["sysctls"] = []object{{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}}
	}
	return object{
		"apiVersion": "batch/v1", "kind": "Job", "metadata": object{"name": jobName(l.Name, isolate), "labels": c.labels(l.Name)},
		"spec": object{
			"backoffLimit": 2, "ttlSecondsAfterFinished": 10,
			"activeDeadlineSeconds": int((cmp.Or(l.Spec.Timeout, defaultJobLife) + jobSlack).Seconds()),
			"template":              object{"metadata": object{"labels": c.labels(l.Name), "annotations": keepNode}, "spec": pod},
		},
	}, nil
}

// container returns one that waits for the kit, and becomes a guest in that mode.
func (c *cluster) container(name, mode string, mounts []object) object {
	return object{
		"name": name, "image": c.image, "command": []string{"/bin/sh", "-c", holdScript, "sh", mode}, "workingDir": "/", "volumeMounts": mounts,
		"securityContext": object{"allowPrivilegeEscalation": false, "capabilities": object{"drop": []string{"ALL"}}},
	}
}

// isolator removes the pod's interface and ends, before the command starts. An init container
// could not, since sbx is only brought there once the pod runs. Only root can use a capability.
func (c *cluster) isolator(kit object) object {
	isolator := c.container("isolate", wire.Isolate, []object{kit})
	isolator["resources"] = object{"requests": object{"cpu": "1m", "memory": "8Mi"}, "limits": object{"cpu": "1", "memory": "128Mi"}}
	isolator["securityContext"] = object{
		"runAsNonRoot": false, "runAsUser": 0, "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
		"capabilities": object{"drop": []string{"ALL"}, "add": []string{"NET_ADMIN"}},
	}
	return isolator
}

func (c *cluster) limits(wanted launcher.Limits) map[string]string {
	limits := map[string]string{}
	maps.Copy(limits, c.Limits)
	if wanted.Memory > 0 {
		limits["memory"] = fmt.Sprint(wanted.Memory)
	}
	if wanted.CPUs > 0 {
		limits["cpu"] = fmt.Sprintf("%.0fm", wanted.CPUs*1000)
	}
	return limits
}
