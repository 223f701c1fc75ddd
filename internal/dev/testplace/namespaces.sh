# Readies new namespaces for an engine, which would otherwise change the machine.
set -eu
mkdir root
mount --make-rshared /

# ready_when COMMAND... waits two minutes at most.
ready_when() {
	until "$@" &>root/last.log </dev/null; do
		((SECONDS < 120)) || { tail -n 5 root/*.log >&2; exit 1; }
		sleep 0.2
	done
}

# cover DIR [OPTIONS] gives this namespace an empty one.
cover() { mkdir -p "$1" && mount -t tmpfs -o "${2:-mode=755}" tmpfs "$1"; }

# Mounted again in a cgroup namespace, each hierarchy has our own group at its top.
hierarchies=$(awk '$3 ~ /^cgroup2?$/ && $2 ~ /^\/sys\/fs\/cgroup/ { print $2, $3, $4 }' /proc/mounts | sort -u)
[[ -e /sys/fs/cgroup/cgroup.controllers ]] || cover /sys/fs/cgroup
while read -r point type options; do
	mkdir -p "$point"
	mount -t "$type" -o "${options/#ro,/rw,}" cgroup "$point"
done <<<"$hierarchies"

# These settings are the whole machine's.
for dir in /proc/sys/{fs,kernel,vm}; do
	mount --bind -o ro "$dir" "$dir"
done
cover /run
