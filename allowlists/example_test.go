package allowlists_test

import (
	"fmt"
	"log"
	"net/netip"

	"sbx/allowlists"
)

func Example() {
	rules, err := allowlists.Load(allowlists.Source{Lists: []string{"@github-readonly"}})
	if err != nil {
		log.Fatal(err)
	}
	target, err := allowlists.ParseTarget("API.GitHub.com.", 443)
	if err != nil {
		log.Fatal(err)
	}

	d := rules.Decide(allowlists.Query{Target: target})
	fmt.Printf("%s: %s by %s, inspect: %t\n", target, d.Verdict, d.Rule.Origin, d.Inspect)

	// Without a port, a target is the look-up of its name.
	d = rules.Decide(allowlists.Query{Target: target.WithPort(0)})
	fmt.Println("look-up:", d.Verdict)

	// Before dialling, ask about each address that the name resolved to.
	for _, ip := range []string{"203.0.113.7", "10.0.0.7"} {
		d = rules.Decide(allowlists.Query{Target: target, Address: &allowlists.Address{IP: netip.MustParseAddr(ip)}})
		fmt.Printf("at %s: %s (%s)\n", ip, d.Verdict, d.Reason)
	}

	// Since Inspect is set, ask about each request too.
	for _, method := range []string{"GET", "DELETE"} {
		d = rules.Decide(allowlists.Query{Target: target, Request: &allowlists.Request{Method: method}})
		fmt.Printf("%s /: %s (%s)\n", method, d.Verdict, d.Reason)
	}

	// Output:
	// api.github.com:443: allowed by preset github-readonly, inspect: true
	// look-up: allowed
	// at 203.0.113.7: allowed (listed)
	// at 10.0.0.7: denied (private-address)
	// GET /: allowed (listed)
	// DELETE /: denied (request)
}
