package testplace

import (
	"bytes"
	"cmp"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/dev/testnet"
)

var (
	//go:embed namespaces.sh
	namespacesScript string
	//go:embed docker.sh
	dockerScript string
	//go:embed cluster.sh
	clusterScript string
)

// startAsRoot runs a script in namespaces of its own, but for the closed network.
func (p *Place) startAsRoot(name, script string, env ...string) error {
	if err := cmp.Or(need("unshare", "runc", "ip", "openssl", filepath.Join(dockerTools(), "bin", "containerd")), p.writeImages()); err != nil {
		return err
	}
	cmd := exec.Command("unshare", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--fork", "--kill-child", "--mount-proc",
		"bash", "-c", namespacesScript+script, name)
	cmd.Dir, cmd.Env = p.Dir, slices.Clone(env)
	cmd.Env = append(cmd.Env, "HOME="+p.file("root"), fmt.Sprint("GROUP=", p.gid),
		"PATH="+strings.Join(p.path, ":")+":"+dockerTools()+"/bin:"+dockerTools()+"/sbin:/usr/bin:/usr/sbin:/bin:/sbin")
	return p.startUntilClose(cmd, new(bytes.Buffer))
}

// dockerTools has Debian's Docker and containerd, which are unpacked and not installed.
func dockerTools() string { return filepath.Join(testnet.Tools(), "docker", "usr") }

func (p *Place) startDocker() error {
	p.path, p.Env = append(p.path, dockerTools()+"/bin"), append(p.Env, "DOCKER_HOST=unix://"+p.file("docker.sock"))
	if p.Sent { // sbx takes an engine by another name for another machine's
		return p.startAsRoot("docker", "hostname far\n"+dockerScript, p.Env...)
	}
	return p.startAsRoot("docker", dockerScript, p.Env...)
}

func (p *Place) startCluster() error {
	tools := filepath.Join(testnet.Tools(), "kubernetes")
	p.path, p.Env = append(p.path, tools+"/bin"), append(p.Env, "KUBECONFIG="+p.file("kubeconfig"))
	if err := need(tools + "/bin/kubelet"); err != nil {
		return err
	}
	return p.startAsRoot("cluster", clusterScript, append(p.Env, "TOOLS="+tools, "PAUSE="+BusyBoxImage)...)
}

// crun refuses some layouts of cgroups, and there is no systemd to ask.
const containersConfig = `[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
`

func (p *Place) startPodman() error {
	p.Env = append(p.Env, "CONTAINERS_CONF="+p.file("containers.conf"), "XDG_RUNTIME_DIR="+p.file("run"), "XDG_DATA_HOME="+p.file("data"))
	err := cmp.Or(need("podman", "runc", "newuidmap"), p.writeImages(), os.Mkdir(p.file("run"), 0o700),
		os.WriteFile(p.file("containers.conf"), []byte(containersConfig), 0o644))
	if err != nil {
		return err
	}
	p.cleanups = append(p.cleanups, func() { _ = p.Command("podman", "system", "migrate").Run() }) // which ends its pause process
	return run(p.Command("sh", "-c", `for image in images/*; do podman load --quiet --input "$image" || exit; done`))
}

// sshScript admits the user to the host "box", with a home of their own there. As a login may, it prints a banner.
const sshScript = `set -e
mkdir far
for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key.key; done
echo "$1 $(cat host.key.pub)" >known_hosts
printf '%s\n' "Host box" "HostName $1" "ForwardAgent yes" "SendEnv *" "Host *" "BatchMode yes" "IdentityFile $PWD/user.key" "UserKnownHostsFile $PWD/known_hosts" >ssh_config
printf '#!/bin/sh\nexec %s -F %s "$@"\n' "$(command -v ssh)" "$PWD/ssh_config" >bin/ssh
chmod +x bin/ssh
/usr/sbin/sshd -D -f /dev/null -h "$PWD/host.key" -E "$PWD/sshd.log" -o "ListenAddress $1" -o "AuthorizedKeysFile $PWD/user.key.pub" -o 'StrictModes no' -o 'PidFile none' \
	-o "SetEnv HOME=$PWD/far" -o 'AcceptEnv *_KEY *_TOKEN' -o 'ForceCommand echo Welcome; eval "$SSH_ORIGINAL_COMMAND"' &
trap 'kill $!' EXIT
until bin/ssh box true >/dev/null 2>&1 </dev/null; do
	[ $((try += 1)) -lt 100 ] || { tail -n 5 sshd.log >&2; exit 1; }
	sleep 0.05
done
echo ready
read _`

func (p *Place) startSSH() error {
	if err := need("ssh", "ssh-keygen", "/usr/sbin/sshd"); err != nil {
		return err
	}
	p.Env = append(p.Env, "FAR="+p.file("far"))
	return p.startUntilClose(p.Command("sh", "-c", sshScript, "sshd", testnet.AddrPrivate.String()), new(bytes.Buffer))
}
