# Starts Docker's engine, with no network of its own.
cover /etc/docker
dockerd --host "$DOCKER_HOST" --group "$GROUP" --data-root "$PWD/root/docker" --storage-driver overlay2 \
	--bridge none --iptables=false --ip-forward=false --ip-masq=false --userland-proxy=false --oom-score-adjust 0 &>root/dockerd.log &
ready_when docker version
for image in images/*; do
	docker load --quiet --input "$image" >/dev/null
done
echo ready
read -r _ || true
