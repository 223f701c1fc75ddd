package serveaddr

import (
	"errors"
	"net"
	"net/netip"
	"net/url"
	"os"
	"testing"
	"time"

	"sbx/allowlists"
	"sbx/internal/config"
	"sbx/internal/hint"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func announce(tb testing.TB, paths config.Paths, listen, public string) (withdraw func()) {
	tb.Helper()
	var u *url.URL
	if public != "" {
		u = must(url.Parse(public))
	}
	withdraw = must(Announce(paths, netip.MustParseAddrPort(listen), u))
	tb.Cleanup(withdraw)
	return withdraw
}

// age makes the record old enough for a Blocker to keep what it reads.
func age(paths config.Paths) {
	must(0, os.Chtimes(stateDirOf(paths).record(), time.Time{}, time.Now().Add(-time.Hour)))
}

func TestBlocksWhileTheServerLives(t *testing.T) {
	paths := config.Paths{State: t.TempDir()}
	blocker := NewBlocker(paths)
	announce(t, paths, "127.0.0.1:1", "")()
	age(paths)
	check := func(live bool) {
		t.Helper()
		for _, c := range []struct {
			target, ip   string
			own, blocked bool
		}{
			{"localhost:7000", "127.0.0.1", true, true},
			{"a.test:7000", "127.0.0.2", false, true},
			{"a.test:7000", "::ffff:127.0.0.1", false, true},
			{"a.test:7000", "::", false, true},
			{"a.test:7000", "198.51.100.1", true, true},
			{"a.test:443", "198.51.100.1", true, true},
			{"box.test:443", "203.0.113.1", false, true},
			{"box.test:443", "", false, true},
			{"box.test:22", "198.51.100.1", true, false},
			{"localhost:7001", "127.0.0.1", true, false},
			{"a.test:7000", "203.0.113.1", false, false},
			{"a.test:443", "203.0.113.1", false, false},
			{"a.test:443", "", false, false},
		} {
			ip, _ := netip.ParseAddr(c.ip)
			if err := blocker.Check(must(allowlists.ParseTarget(c.target, 0)), ip, c.own); (err != nil) != (live && c.blocked) {
				t.Errorf("live=%t, %+v: %v", live, c, err)
			}
		}
		if err := blocker.CheckHostPort(7000); (err != nil) != live {
			t.Errorf("live=%t, --host-port: %v", live, err)
		}
	}
	check(false)
	withdraw := announce(t, paths, "127.0.0.1:7000", "https://Box.test")
	check(true)
	age(paths)
	check(true)
	withdraw()
	check(false)
	if blocker.CheckPublish(7000) == nil || blocker.CheckPublish(7001) != nil {
		t.Error("--publish must be refused the port of a server that is down, and no other")
	}
}

func TestTheDefaultPortIsNeverPublished(t *testing.T) {
	blocker := NewBlocker(config.Paths{State: t.TempDir()})
	if err := blocker.CheckPublish(DefaultPort); err == nil || hint.Of(err) == "" {
		t.Errorf("before any server has run: got %v", err)
	}
	if err := blocker.CheckPublish(DefaultPort + 1); err != nil {
		t.Errorf("the next port: %v", err)
	}
}

func TestALiveServerIsNeverForgotten(t *testing.T) {
	paths := config.Paths{State: t.TempDir()}
	announce(t, paths, "127.0.0.1:7000", "")
	for port := range uint16(maxRemembered + 1) {
		announce(t, paths, netip.AddrPortFrom(netip.IPv6Loopback(), 1+port).String(), "")()
	}
	if blocker := NewBlocker(paths); blocker.CheckHostPort(7000) == nil || blocker.CheckPublish(1) != nil || blocker.CheckPublish(2) == nil {
		t.Errorf("the record holds %v", must(stateDirOf(paths).read()))
	}
}

func TestABrokenRecordRefusesEverything(t *testing.T) {
	for _, text := range []string{"", "[{", "[{}]"} {
		paths := config.Paths{State: t.TempDir()}
		announce(t, paths, "127.0.0.1:7000", "")
		must(0, os.WriteFile(stateDirOf(paths).record(), []byte(text), 0o600))
		blocker := NewBlocker(paths)
		for _, err := range []error{blocker.Check(must(allowlists.ParseTarget("a.test", 443)), netip.Addr{}, false), blocker.CheckHostPort(1), blocker.CheckPublish(1)} {
			if err == nil || hint.Of(err) == "" {
				t.Errorf("%q: got %v", text, err)
			}
		}
	}
}

func TestLink(t *testing.T) {
	paths := config.Paths{State: t.TempDir()}
	want := func(link string) {
		t.Helper()
		if got := Link(paths, "#/denied"); got != link {
			t.Errorf("got %q, want %q", got, link)
		}
	}
	want("")
	announce(t, paths, "127.0.0.1:7000", "https://ada:s3cret@old.test/?token=s3cret#login=s3cret")()
	want("https://old.test/#/denied")
	withdraw := announce(t, paths, "127.0.0.1:7000", "https://new.test:8443")
	announce(t, paths, "127.0.0.1:7001", "")
	want("https://new.test:8443/#/denied")
	withdraw()
	want("")
}

func TestDropBacklogDropsOnlyEarlierConnections(t *testing.T) {
	listener := must(net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer listener.Close()
	early := must(net.Dial("tcp4", listener.Addr().String()))
	defer early.Close()
	// The kernel may queue a connection a moment after the dial has returned.
	for tries := 0; ; tries++ {
		must(0, DropBacklog(listener))
		must(0, early.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
		if _, err := early.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			break
		} else if tries == 100 {
			t.Fatal("the early connection stays open")
		}
	}
	late := must(net.Dial("tcp4", listener.Addr().String()))
	defer late.Close()
	conn := must(listener.Accept())
	defer conn.Close()
	if conn.RemoteAddr().String() != late.LocalAddr().String() {
		t.Errorf("accepted %s, want %s", conn.RemoteAddr(), late.LocalAddr())
	}
}

func BenchmarkCheckOfAPublicHost(b *testing.B) {
	paths := config.Paths{State: b.TempDir()}
	announce(b, paths, "127.0.0.1:7000", "https://box.test")
	age(paths)
	blocker, target, ip := NewBlocker(paths), must(allowlists.ParseTarget("a.test", 443)), netip.MustParseAddr("203.0.113.1")
	for b.Loop() {
		must(0, blocker.Check(target, ip, false))
	}
}
