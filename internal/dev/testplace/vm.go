package testplace

import (
	"bytes"
	_ "embed"
	"path/filepath"

	"sbx/internal/dev/testnet"
)

// VM is a place that Names leaves out, since it is emulated and slow. Start needs testdata/vm/machine among its files.
const VM = "vm"

//go:embed vm.sh
var vmScript string

func (p *Place) startVM() error {
	claude := filepath.Join(testnet.Tools(), "node_modules", ".bin", "claude")
	if err := need(claude, "qemu-system-x86_64", "busybox", "ssh", "ssh-keygen", "/usr/sbin/sshd"); err != nil {
		return err
	}
	return p.startUntilClose(p.Command("KERNEL="+filepath.Join(testnet.Tools(), "kernel"), "CLAUDE="+claude, "sh", "-c", vmScript, VM), new(bytes.Buffer))
}
