package allowlists

import (
	"net/netip"
	"testing"
)

// The addresses here are only classified. Nothing is dialled.
func TestAddressGuard(t *testing.T) {
	sets := []*Set{
		public:    setOf(`allow = ["a.test"]`),
		private:   setOf(`allow = ["a.test", { host = "*.test", private = true }]`),
		linkLocal: setOf(`allow = ["a.test", "0.0.0.0/0", "::/0"]`),
	}
	for need, addrs := range map[scope][]string{
		public: {
			"203.0.113.7", "192.0.2.1", "198.51.100.1", "198.18.0.1", "172.32.0.1", "100.128.0.1", "2001:db8::1",
			"::ffff:203.0.113.7", "64:ff9b::203.0.113.7", "2002:cb00:7107::1", "2001:0:cb00:7107::34ff:8ef8",
		},
		private: {
			"127.0.0.1", "127.9.9.9", "0.0.0.0", "0.1.2.3", "10.1.2.3", "172.31.0.1", "192.168.1.1", "100.64.0.1",
			"224.0.0.1", "255.255.255.255", "::", "::1", "fd12::1", "fec0::1", "ff02::1",
			"::ffff:127.0.0.1", "::127.0.0.1", "::ffff:0:10.0.0.1", "64:ff9b::10.0.0.1", "64:ff9b:1::1", "2002:7f00:1::1",
			"2001:0:a00:1::34ff:8ef8", "2001:0:cb00:7107::80ff:fffe",
		},
		linkLocal: {
			"169.254.169.254", "fe80::1", "fe80::1%eth0", "fd00:ec2::254", "100.100.100.200", "168.63.129.16",
			"::ffff:169.254.169.254", "64:ff9b::169.254.169.254", "64:ff9b:1::169.254.169.254", "2002:a9fe:a9fe::",
			"2001:0:cb00:7107::5601:5601",
		},
	} {
		for _, addr := range addrs {
			for opens, s := range sets {
				d := s.Decide(Query{Target: target("a.test"), Time: epoch, Address: &Address{IP: netip.MustParseAddr(addr)}})
				if want := scope(opens) >= need; d.Allowed() != want || !want && d.Reason != ReasonPrivateAddress {
					t.Errorf("%s, with rules for scope %d: %s, %s", addr, opens, d.Verdict, d.Reason)
				}
			}
		}
	}
}

func TestAddressGuardFollowsTheRules(t *testing.T) {
	const privately = `{ host = "a.test", private = true }`
	for _, c := range []struct {
		rules, addr string
		own         bool
		want        Reason
	}{
		{`allow = ["a.test"]`, "203.0.113.7", true, ReasonPrivateAddress},
		{`allow = [` + privately + `]`, "203.0.113.7", true, ReasonListed},
		{`allow = ["a.test", ` + privately + `]`, "10.0.0.1", false, ReasonListed},
		{`allow = ["a.test", { host = "a.test", private = true, expires = 2020-01-07 }]`, "10.0.0.1", false, ReasonPrivateAddress},
		{`allow = ["a.test", { host = "a.test:22", private = true }]`, "10.0.0.1", false, ReasonPrivateAddress},
		{`allow = ["a.test", "10.0.0.0/8"]`, "10.0.0.1", false, ReasonListed},
		{`allow = ["a.test", "10.0.0.0/8"]`, "64:ff9b::10.0.0.1", false, ReasonListed},
		{`allow = ["a.test", "10.0.0.0/8:22"]`, "10.0.0.1", false, ReasonPrivateAddress},
		{"allow = [" + privately + "]\ndeny = [\"10.0.0.0/8\"]", "10.0.0.1", false, ReasonDenied},
		{"allow = [\"a.test\"]\ndeny = [\"203.0.113.7\"]", "203.0.113.7", false, ReasonDenied},
		{"allow = [\"a.test\", \"::/0\"]\ndeny = [\"203.0.113.7\"]", "64:ff9b::203.0.113.7", false, ReasonDenied},
		{`deny = ["a.test"]`, "203.0.113.7", false, ReasonDenied},
	} {
		d := setOf(c.rules).Decide(Query{Target: target("a.test"), Time: epoch, Address: &Address{IP: netip.MustParseAddr(c.addr), Own: c.own}})
		if d.Reason != c.want || d.Allowed() != (c.want == ReasonListed) {
			t.Errorf("%s at %s: %s, %s; want %s", c.rules, c.addr, d.Verdict, d.Reason, c.want)
		}
	}
	if setOf(`allow = [` + privately + `]`).Decide(Query{Target: target("a.test"), Time: epoch, Address: &Address{IP: netip.Addr{}}}).Allowed() {
		t.Error("the zero address passes")
	}
}
