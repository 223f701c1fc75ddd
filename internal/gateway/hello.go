package gateway

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"sbx/allowlists"
	"sbx/internal/audit"
	"sbx/internal/config"
	"sbx/internal/hint"
	"sbx/proxy"
)

// A hello is a Client as it travels. Paths are absolute, since the service has
// another working directory, and are bytes, since JSON would mend bad UTF-8.
type hello struct {
	Run        audit.RunID
	Log, Dir   []byte
	Lists      []string
	Rules      []helloRule
	Mode       config.Mode
	AskTimeout time.Duration
	HostPorts  []uint16
	Authority  []byte // with its key
	Secrets    []helloSecret
	Values     secretValues
}

type helloRule struct {
	Pattern               string
	Deny, Private, Pinned bool
	Expires               time.Time
	Reason                string
	Origin                allowlists.Origin
	Methods, Paths        []string
}

// A caller is a Client as the service knows it.
type caller struct {
	Client
	keys     *keyring // holds the values of its Secrets
	standIns standInFile
}

func newHello(c Client) (hello, error) {
	log, err := filepath.Abs(c.Log)
	dir := c.Source.Dir
	if err == nil && dir != "" {
		dir, err = filepath.Abs(dir)
	}
	h := hello{Run: c.Run, Log: []byte(log), Dir: []byte(dir), Lists: c.Source.Lists, Mode: c.Mode, AskTimeout: c.AskTimeout, HostPorts: c.HostPorts}
	for _, r := range c.Source.Rules {
		h.Rules = append(h.Rules, helloRule{
			r.Pattern.String(), r.Deny, r.Private, r.Pinned, r.Expires, r.Reason, r.Origin, r.Requests.Methods(), r.Requests.Paths(),
		})
	}
	h.Secrets, h.Values = describeSecrets(c.Secrets), readValues(c.Secrets)
	if err == nil && c.Authority != nil {
		h.Authority, err = c.Authority.MarshalBinary()
	}
	return h, err
}

func (h hello) caller() (c caller, err error) {
	if !slices.Contains([]config.Mode{"", config.Enforce, config.Learn, config.Ask, config.Off}, h.Mode) {
		return c, hint.With(fmt.Errorf("it does not know the mode %q", h.Mode), useOneRelease)
	}
	source := allowlists.Source{Dir: string(h.Dir), Lists: h.Lists}
	for _, r := range h.Rules {
		pattern, err := allowlists.ParsePattern(r.Pattern)
		if err != nil {
			return c, err
		}
		var requests allowlists.Requests
		if len(r.Methods)+len(r.Paths) > 0 {
			if requests, err = allowlists.ParseRequests(r.Methods, r.Paths); err != nil {
				return c, err
			}
		}
		source.Rules = append(source.Rules, allowlists.Rule{
			Pattern: pattern, Requests: requests, Deny: r.Deny, Private: r.Private, Pinned: r.Pinned,
			Expires: r.Expires, Reason: r.Reason, Origin: r.Origin,
		})
	}
	c.Client = Client{Run: h.Run, Log: string(h.Log), Source: source, Mode: h.Mode, AskTimeout: h.AskTimeout, HostPorts: h.HostPorts}
	if h.Authority != nil {
		c.Authority = new(proxy.Authority)
		if err := c.Authority.UnmarshalBinary(h.Authority); err != nil {
			return caller{}, err
		}
	}
	c.keys, c.Secrets, err = newKeyring(h.Secrets, h.Values)
	return c, err
}
