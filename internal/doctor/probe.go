package doctor

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/inside"
	"sbx/launcher"
)

const (
	probePath    = launcher.ReservedDir + "/probe"
	probeHost    = "doctor.test" // the one name that the probe's rules allow
	probeTimeout = 5 * time.Second
)

// A layer is a part of the sandbox that the probe tries. Its text names the check.
type layer string

const (
	layerNamespaces layer = "namespaces"
	layerProject    layer = "project"
	layerFiles      layer = "files"
	layerPrivileges layer = "privileges"
	layerSeccomp    layer = "seccomp"
	layerLandlock   layer = "landlock"
	layerProxy      layer = "proxy"
	layerDNS        layer = "dns"
	layerCapture    layer = "capture"
)

// A probeRequest is the probe's standard input.
type probeRequest struct {
	Layers     []layer
	Namespaces map[string]string // the host's
	Unseen     string            // a directory of the host
}

// probeResults say for each layer that was tried what is wrong with it, or "".
type probeResults map[layer]string

// Probe is the command in Examine's sandboxes. It tries each layer from the
// inside, and refuses to do so anywhere else.
func Probe(in io.Reader, out io.Writer) error {
	if self, _ := os.Executable(); self != probePath && !inside.IsSandbox() {
		return errors.New("the probe runs only in the sandbox of `sbx doctor`")
	}
	var request probeRequest
	if err := json.NewDecoder(in).Decode(&request); err != nil {
		return err
	}
	tries := map[layer]func() error{
		layerNamespaces: func() error { return tryNamespaces(request.Namespaces) },
		layerProject:    func() error { return tryProject(request.Unseen) },
		layerFiles:      tryFiles,
		layerPrivileges: tryPrivileges,
		layerSeccomp:    trySeccomp,
		layerLandlock:   tryLandlock,
		layerProxy:      tryProxy,
		layerDNS:        tryDNS,
		layerCapture:    tryCapture,
	}
	found := probeResults{}
	for _, l := range request.Layers {
		try, known := tries[l]
		if !known {
			return fmt.Errorf("there is no layer %q", l)
		}
		found[l] = ""
		if err := try(); err != nil {
			found[l] = err.Error()
			if l == layerNamespaces {
				break // the network might be the host's
			}
		}
	}
	return json.NewEncoder(out).Encode(found)
}

// namespaces identifies those of this process.
func namespaces() map[string]string {
	ids := map[string]string{}
	for _, kind := range []string{"user", "mnt", "net", "pid", "ipc", "uts", "cgroup"} {
		ids[kind], _ = os.Readlink("/proc/self/ns/" + kind)
	}
	return ids
}

func tryNamespaces(outside map[string]string) error {
	for kind, id := range namespaces() {
		if id == outside[kind] {
			return fmt.Errorf("the %s namespace is the host's", kind)
		}
	}
	return nil
}

func tryFiles() error {
	const readOnly = 1 // ST_RDONLY
	var mount unix.Statfs_t
	if err := unix.Statfs("/etc", &mount); err != nil || mount.Flags&readOnly == 0 {
		return errors.New("/etc is not read-only")
	}
	for _, dir := range []string{"/root", "/var/log"} {
		if _, err := os.Stat(dir); err == nil {
			return fmt.Errorf("%s is visible", dir)
		}
	}
	if os.Getppid() != 1 || !strings.HasPrefix(thisHost().read("/proc/1/cmdline"), "sbx-init") {
		return errors.New("/proc shows the host's processes")
	}
	return os.WriteFile("/tmp/probe", nil, 0o600)
}

// probeFile is what the probe leaves in its project.
const probeFile = "probed"

func tryProject(unseen string) error {
	if _, err := os.Stat(unseen); err == nil {
		return fmt.Errorf("the host's %s is visible", unseen)
	}
	return os.WriteFile(probeFile, nil, 0o600)
}

func tryPrivileges() error {
	status := thisHost().read("/proc/self/status")
	wanted := []string{"CapPrm:\t0000000000000000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1"}
	if !strings.Contains(status, "NoNewPrivs") { // as under gVisor, where no program can gain any
		wanted = wanted[:1]
	}
	for _, want := range wanted {
		if !strings.Contains(status, want) {
			name, _, _ := strings.Cut(want, ":")
			return fmt.Errorf("%s in /proc/self/status is not as it should be", name)
		}
	}
	return nil
}

// trySeccomp names no file, so only a filter can answer anything but EBADF.
func trySeccomp() error {
	if err := unix.IoctlSetInt(-1, unix.TIOCSTI, 0); !errors.Is(err, unix.EPERM) {
		return errors.New("the filter lets the call through that types into a terminal")
	}
	return nil
}

// tryLandlock reopens the request, a file of the host that was passed for reading.
// No mount is in the way of that.
func tryLandlock() error {
	f, err := os.OpenFile("/proc/self/fd/0", os.O_WRONLY, 0)
	if errors.Is(err, unix.EACCES) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(errors.New("a file of the host can be opened for writing"), f.Close())
}

func tryProxy() error {
	return errors.Join(
		expect(launcher.ProxyAddress, "http://"+probeHost+"/", http.StatusNoContent),
		expect(launcher.ProxyAddress, "http://not."+probeHost+"/", http.StatusForbidden))
}

func tryDNS() error {
	for _, network := range []string{"udp", "tcp"} {
		if _, err := lookUp(network, probeHost); err != nil {
			return err
		}
		_, err := lookUp(network, "not."+probeHost)
		if refusal, ok := errors.AsType[*net.DNSError](err); !ok || !refusal.IsNotFound {
			return fmt.Errorf("over %s, a name that is not allowed was not refused", network)
		}
	}
	return nil
}

func tryCapture() error {
	fakeIP, err := lookUp("udp", probeHost)
	if err != nil {
		return err
	}
	return expect(netip.AddrPortFrom(fakeIP, 80).String(), "/", http.StatusNoContent)
}

func lookUp(network, name string) (netip.Addr, error) {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	stub := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:53")
	}}
	addresses, err := stub.LookupNetIP(ctx, "ip4", name+".")
	if err != nil {
		return netip.Addr{}, err
	}
	return addresses[0].Unmap(), nil
}

// expect sends one request to address, and checks the status of the reply.
func expect(address, target string, want int) error {
	conn, err := net.DialTimeout("tcp", address, probeTimeout)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(probeTimeout))
	if _, err := fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", target, probeHost); err != nil {
		return err
	}
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != want {
		return fmt.Errorf("GET %s gave %d, not %d", target, reply.StatusCode, want)
	}
	return nil
}
