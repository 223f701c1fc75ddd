# Starts a Kubernetes cluster of one node. Its network plugin ignores NetworkPolicy, as many do.
readonly node=10.55.0.1 pods=10.56.0.0/22
hostname node
ip address add $node/32 dev lo
for dir in /var/log /var/lib/cni /var/lib/kubelet; do
	cover $dir
done

# The kubelet would set these, so it is shown the values that it wants.
for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1; do
	file=root/${setting//[\/=]/-}
	echo "${setting#*=}" >"$file"
	mount --bind "$file" "/proc/sys/${setting%=*}"
done

# "limited" has only the Role that docs/reference/places.md gives.
printf '%s\n' 'made-up-admin,admin,1,system:masters' 'made-up-limited,limited,2' >root/tokens.csv
kubectl config set-cluster test --server https://127.0.0.1:6443 --insecure-skip-tls-verify >/dev/null
for user in limited admin; do
	kubectl config set-credentials $user --token made-up-$user
	kubectl config set-context $user --cluster test --user $user
	kubectl config use-context $user
done >/dev/null
chmod 644 "$KUBECONFIG"

cd root
mkdir net.d
cat >net.d/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
	"type": "bridge", "bridge": "pods0", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "$pods"}
}]}
END
cat >containerd.toml <<END
version = 2
root = "$PWD/containerd"
[plugins."io.containerd.grpc.v1.cri"]
disable_apparmor = true
restrict_oom_score_adj = true
sandbox_image = "$PAUSE"
cni = {bin_dir = "$TOOLS/lib/cni", conf_dir = "$PWD/net.d"}
END
cat >kubelet.json <<END
{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
 "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}}, "authorization": {"mode": "AlwaysAllow"},
 "featureGates": {"KubeletInUserNamespace": true}, "cgroupsPerQOS": false, "enforceNodeAllocatable": [], "oomScoreAdj": 0,
 "failSwapOn": false, "makeIPTablesUtilChains": false, "evictionHard": {"memory.available": "10Mi"}, "imageGCHighThresholdPercent": 100}
END
openssl genpkey -quiet -algorithm RSA -out accounts.key

containerd --config containerd.toml &>containerd.log &
etcd --unsafe-no-fsync &>etcd.log &
kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $node --service-cluster-ip-range 10.57.0.0/24 \
	--cert-dir certificates --token-auth-file tokens.csv --authorization-mode RBAC --kubelet-preferred-address-types InternalIP \
	--service-account-issuer https://cluster.test --service-account-key-file accounts.key --service-account-signing-key-file accounts.key &>apiserver.log &
cd ..
ready_when ctr version
for image in images/*; do
	ctr --namespace k8s.io images import "$image" >/dev/null
done
ready_when kubectl get --raw /readyz
for part in kube-controller-manager kube-scheduler; do
	$part --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 &>root/$part.log &
done
kubelet --kubeconfig "$KUBECONFIG" --config root/kubelet.json --node-ip $node --root-dir "$PWD/root/kubelet" --cert-dir root/certificates &>root/kubelet.log &
ready_when kubectl wait node/node --for condition=Ready --timeout 1s
ready_when kubectl get serviceaccount default

# In the namespace "enforced", this stands in for a plugin that applies policies, and does so late:
# it cuts off each pod that a policy selects, unless another of the pod's allows something.
enforce() {
	local run address policies
	kubectl get pods --namespace enforced --output jsonpath='{range .items[*]}{.metadata.labels.sbx/run} {.status.podIP}{"\n"}{end}' |
		while read -r run address; do
			policies=$(kubectl get networkpolicies --namespace enforced --selector "sbx/run=$run" --output jsonpath='{range .items[*]}policy {.spec.egress}{end}')
			if [[ $address && $policies == 'policy ' ]]; then
				sleep 1
				ip route replace blackhole "$address"
			elif [[ $address ]]; then
				ip route delete blackhole "$address" || true
			fi
		done
}
while sleep 0.5; do
	[[ ! -e enforce ]] || enforce
done &>root/enforce.log &

echo ready
read -r _ || true
