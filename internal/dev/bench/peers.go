//go:build linux

package main

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

const (
	squid      = "Squid"
	tinyproxy  = "tinyproxy"
	bubblewrap = "bubblewrap"
	srt        = "srt"
)

// A peer is another program that does some of sbx's work.
type peer struct {
	name        string
	programs    []string // its own, and then those that it needs
	versionFlag string
	install     string
}

var peers = []peer{
	{squid, []string{"squid"}, "-v", "apt install squid"},
	{tinyproxy, []string{"tinyproxy"}, "-v", "apt install tinyproxy-bin"},
	{bubblewrap, []string{"bwrap"}, "--version", "apt install bubblewrap"},
	{restic, []string{"restic"}, "version", "apt install restic"},
	{srt, []string{"srt", "node", "bwrap", "socat", "rg"}, "--version",
		"apt install nodejs npm bubblewrap socat ripgrep && npm install -g @anthropic-ai/sandbox-runtime"},
}

func (p peer) installed() error {
	for _, program := range p.programs {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s is not on PATH", program)
		}
	}
	return nil
}

func (l *testbed) version(p peer) string {
	out, _ := l.command(p.programs[0], p.versionFlag).Output()
	return cmp.Or(string(regexp.MustCompile(`\d+(\.\d+)+`).Find(out)), "of unknown version")
}

// The peers allow one name, write a line for each request, and cache nothing.
const (
	squidConfig = `http_port {address}
acl listed dstdomain ` + host + `
http_access allow listed
http_access deny all
cache deny all
cache_mem 0
access_log daemon:{dir}/access.log
cache_log {dir}/cache.log
pid_filename none
netdb_filename none
pinger_enable off
visible_hostname bench
max_filedescriptors 8192
`
	tinyproxyConfig = `Listen 127.0.0.1
Port {port}
MaxClients 4096
Timeout 600
LogFile "{dir}/access.log"
LogLevel Connect
Filter "{dir}/filter"
FilterDefaultDeny Yes
`
	srtSettings = `{
	"network": {"allowedDomains": ["` + host + `"], "deniedDomains": []},
	"filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}
}`
)

func (l *testbed) viaSquid(args ...string) (*proxiedCommand, error) {
	// Squid names its shared memory for the service, and leaves it when killed.
	service := fmt.Sprint("sbxbench", os.Getpid())
	defer func() {
		segments, _ := filepath.Glob("/dev/shm/" + service + "-*")
		for _, segment := range segments {
			os.Remove(segment) // a running Squid keeps its mapping
		}
	}()
	return l.viaDaemon(args, squidConfig, "squid", "-N", "-n", service, "-f")
}

func (l *testbed) viaTinyproxy(args ...string) (*proxiedCommand, error) {
	return l.viaDaemon(args, tinyproxyConfig, "tinyproxy", "-d", "-c")
}

// viaDaemon starts a proxy, whose last argument is the file with config.
func (l *testbed) viaDaemon(args []string, config, program string, flags ...string) (*proxiedCommand, error) {
	dir, err := os.MkdirTemp(l.dir, program)
	if err != nil {
		return nil, err
	}
	const port, address = "3128", "127.0.0.1:3128"
	for name, text := range map[string]string{
		"config": strings.NewReplacer("{dir}", dir, "{port}", port, "{address}", address).Replace(config),
		"filter": "^" + regexp.QuoteMeta(host) + "$\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return nil, err
		}
	}
	var output strings.Builder
	daemon := l.command(program, append(flags, filepath.Join(dir, "config"))...)
	daemon.Stdout, daemon.Stderr = &output, &output
	if err := daemon.Start(); err != nil {
		return nil, err
	}
	stop := func() {
		kill(daemon)
		_ = daemon.Wait() // it says that it was killed
	}
	if err := awaitListener(address); err != nil {
		stop()
		return nil, fmt.Errorf("%w\n%s", err, &output)
	}
	cmd := l.command(args[0], args[1:]...)
	cmd.Env = append(cmd.Env, "http_proxy=http://"+address)
	return &proxiedCommand{cmd: cmd, daemon: daemon.Process, close: stop}, nil
}

func awaitListener(address string) error {
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			return conn.Close()
		}
		if time.Now().After(deadline) {
			return err
		}
	}
}

func (l *testbed) viaSrt(args ...string) (*proxiedCommand, error) {
	settings := filepath.Join(l.dir, "srt.json")
	cmd := l.command("srt", append([]string{"--settings", settings}, args...)...)
	cmd.Env = append(cmd.Env, "TMPDIR="+l.dir) // for its sockets
	return &proxiedCommand{cmd: cmd}, os.WriteFile(settings, []byte(srtSettings), 0o600)
}

// viaBubblewrap makes the same namespaces as sbx, and has no way out of them.
func (l *testbed) viaBubblewrap(args ...string) (*proxiedCommand, error) {
	return &proxiedCommand{cmd: l.command("bwrap", append([]string{
		"--unshare-all", "--die-with-parent", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc",
		"--tmpfs", "/tmp", "--tmpfs", l.home, "--bind", l.project, l.project,
	}, args...)...)}, nil
}
