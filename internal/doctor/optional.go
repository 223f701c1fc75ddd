package doctor

import "strings"

// These fixes are for layers without which sbx still runs.

func (h host) cgroupFix() string {
	const delegate = "  systemd-run --user --scope -p Delegate=yes sbx run ..."
	switch unified := h.exists("/sys/fs/cgroup/cgroup.controllers"); {
	case h.container() != "":
		return "In a container, set the limits on the container itself, as with `docker run --memory --pids-limit --cpus`."
	case !unified && h.wsl() == 2:
		return `Turn on cgroup v2: below [wsl2] in %UserProfile%\.wslconfig put` + "\n  kernelCommandLine = cgroup_no_v1=all\nand run `wsl --shutdown`."
	case !unified:
		return "Turn on cgroup v2: boot with systemd.unified_cgroup_hierarchy=1 on the kernel's command line."
	case h.wsl() == 2 && !h.exists("/run/systemd/system"):
		return "Turn on systemd: put systemd=true below [boot] in /etc/wsl.conf and run `wsl --shutdown`. Then start sbx with:\n" + delegate
	case h.uid == 0:
		return "Start sbx in a cgroup of its own:\n" + strings.Replace(delegate, " --user", "", 1)
	}
	return "Start sbx in a cgroup of its own:\n" + delegate + "\n" +
		"If that is not enough, put Delegate=cpu memory pids below [Service] with `sudo systemctl edit user@.service`, and log in again."
}

func (h host) landlockFix() string {
	if h.wsl() == 2 {
		return "Update the kernel of WSL, in PowerShell:\n" + updateWSL
	}
	return "Use Linux 5.19 or later, with landlock in the lsm= list of its command line. The present list is in /sys/kernel/security/lsm."
}

func (h host) captureFix() string {
	const load = "  sudo modprobe -a nf_tables nft_chain_nat nft_redir"
	switch {
	case h.container() != "":
		return "Load nftables on the container's host, and let the container open netfilter sockets:\n" + load
	case h.wsl() == 2:
		return "Update the kernel of WSL, in PowerShell:\n" + updateWSL + "\nThen load nftables:\n" + load
	}
	return "Load nftables:\n" + load
}
