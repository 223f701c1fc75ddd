package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"sbx/internal/dev/testnet"
)

// nobody runs the servers that refuse to run as root.
const nobody = 65534

// A server is one of the system's own, set up in a scratch directory.
type server struct {
	*script
	ts  *testscript.TestScript
	dir string
}

// serve starts a real server in the closed network until the script ends, and
// waits for it to accept connections.
func (s *script) serve(ts *testscript.TestScript, args []string) {
	start, ok := map[string]func(server){
		"sshd":     server.sshd,
		"postgres": server.postgres,
		"squid":    server.squid,
	}[args[0]]
	if !ok {
		ts.Fatalf("no server is named %q", args[0])
	}
	s.needs(ts, []string{"setpriv"})
	dir, err := os.MkdirTemp("", "sbx-"+args[0]) // only its owner can enter $WORK
	ts.Check(err)
	ts.Defer(func() { os.RemoveAll(dir) })
	start(server{s, ts, dir})
}

const sshdConfig = `ListenAddress %[2]s
ListenAddress %[3]s
HostKey %[1]s/host
AuthorizedKeysFile %[1]s/user.pub
AuthenticationMethods publickey
PidFile none
StrictModes no
PermitUserRC no
SetEnv HOME=%[1]s
`

// sshd admits the current user to a.test and b.test. It leaves the private key
// in $WORK/id, and the server's key in the project's known_hosts.
func (s server) sshd() {
	sshd := s.find("/usr/sbin/sshd")
	for _, name := range []string{"host", "user"} {
		s.ts.Check(s.ts.Exec("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", name, "-f", s.path(name)))
	}
	s.ts.Check(os.Rename(s.path("user"), filepath.Join(s.ts.Getenv("WORK"), "id")))
	known := "a.test,b.test " + s.ts.ReadFile(s.path("host.pub"))
	s.ts.Check(os.WriteFile(filepath.Join(s.ts.Getenv("PROJECT"), "known_hosts"), []byte(known), 0o644))
	s.write("config", fmt.Sprintf(sshdConfig, s.dir, testnet.AddrA, testnet.AddrB))

	args := []string{sshd, "-D", "-e", "-f", s.path("config")}
	if os.Geteuid() == 0 { // root's sshd insists on a directory that only its service makes
		const withFolder = `mount -t tmpfs -o mode=755 tmpfs /run && mkdir /run/sshd && exec "$@"`
		args = append([]string{"unshare", "--mount", "sh", "-c", withFolder, "sh"}, args...)
	}
	s.start(s.command(args...), "Server listening on "+testnet.AddrA.String())
}

// postgres admits the role ada to the database postgres on a.test and b.test.
func (s server) postgres() {
	bin := filepath.Dir(s.find("/usr/lib/postgresql/*/bin/postgres"))
	data := s.path("data")
	initdb := s.unprivileged(bin+"/initdb", "--no-sync", "--no-locale", "--auth=trust", "--username=ada", data)
	if out, err := initdb.CombinedOutput(); err != nil {
		s.ts.Fatalf("initdb: %v\n%s", err, out)
	}
	s.write("hba.conf", "host all ada all trust\n")
	s.start(s.unprivileged(bin+"/postgres", "-D", data, "-F", "-k", "",
		"-h", fmt.Sprintf("%s,%s", testnet.AddrA, testnet.AddrB), "-c", "hba_file="+s.path("hba.conf"),
	), "ready to accept connections")
}

const squidConfig = `http_port %[2]s
auth_param basic program %[3]s %[1]s/passwords
acl known proxy_auth REQUIRED
http_access allow known
http_access deny all
logformat brief %%un %%rm %%ru %%>Hs
access_log stdio:%[1]s/access.log brief
cache_log /dev/null
cache deny all
pid_filename none
netdb_filename none
pinger_enable off
visible_hostname squid.test
shutdown_lifetime 0 seconds
`

// squid is a proxy on private.test:3128 for the user ada with the password
// "open/sesame". $SQUID_LOG has a line for each request that has ended.
func (s server) squid() {
	squid, checker := s.find("/usr/sbin/squid"), s.find("/usr/lib*/squid/basic_ncsa_auth")
	s.write("passwords", "ada:$apr1$sbx$6eW..JVNA3ya.7EwoG3Nb.\n") // from openssl passwd -apr1
	s.write("config", fmt.Sprintf(squidConfig, s.dir, net.JoinHostPort(testnet.AddrPrivate.String(), "3128"), checker))
	s.ts.Setenv("SQUID_LOG", s.path("access.log"))
	name := "sbx" + strconv.Itoa(os.Getpid()) // names its shared memory, which all networks share
	s.start(s.unprivileged(squid, "-N", "-d1", "-n", name, "-f", s.path("config")), "Accepting HTTP Socket connections")
}

func (s server) path(name string) string { return filepath.Join(s.dir, name) }

func (s server) write(name, text string) {
	s.ts.Check(os.WriteFile(s.path(name), []byte(text), 0o644))
}

// find returns a program that is on no ordinary user's PATH, or skips the script.
func (s server) find(pattern string) string {
	found, _ := filepath.Glob(pattern)
	if len(found) == 0 {
		testnet.Lacks(s.t, pattern+" is not installed")
	}
	return found[len(found)-1]
}

// command is a program that does not outlive the test, even one that is killed.
func (s server) command(args ...string) *exec.Cmd {
	cmd := exec.Command("setpriv", append([]string{"--pdeathsig=TERM"}, args...)...)
	cmd.Dir, cmd.Env = s.dir, []string{"PATH=" + s.ts.Getenv("PATH")}
	return cmd
}

func (s server) unprivileged(args ...string) *exec.Cmd {
	cmd := s.command(args...)
	if os.Geteuid() == 0 {
		s.ts.Check(os.Chown(s.dir, nobody, nobody))
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

// start returns once the server has printed ready.
func (s server) start(cmd *exec.Cmd, ready string) {
	output, err := os.Create(s.path("output"))
	s.ts.Check(err)
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	s.ts.Check(cmd.Start())
	s.ts.Defer(func() {
		defer time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait() // its exit code says only that it was told to stop
	})
	await(s.ts, []string{ready, output.Name()})
}
