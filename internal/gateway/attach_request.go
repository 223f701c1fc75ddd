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

// An attachRequest is a Client as it is sent. Paths are absolute, since the service has
// another working directory, and are bytes, since JSON would replace bad UTF-8.
type attachRequest struct {
	Run        audit.RunID
	Log, Dir   []byte
	Lists      []string
	Rules      []ruleJSON
	Mode       config.Mode
	AskTimeout time.Duration
	HostPorts  []uint16
	CA         []byte // with its key
	Secrets    []secretJSON
	Values     secretValues
}

type ruleJSON struct {
	Pattern               string
	Deny, Private, Pinned bool
	Expires               time.Time
	Reason                string
	Origin                allowlists.Origin
	Methods, Paths        []string
}

// An attachedRun is a Client as the service has received it.
type attachedRun struct {
	Client
	store   *secretStore // holds the values of its Secrets
	fakeIPs fakeIPFile
}

func newAttachRequest(c Client) (attachRequest, error) {
	log, err := filepath.Abs(c.Log)
	dir := c.Source.Dir
	if err == nil && dir != "" {
		dir, err = filepath.Abs(dir)
	}
	req := attachRequest{Run: c.Run, Log: []byte(log), Dir: []byte(dir), Lists: c.Source.Lists, Mode: c.Mode, AskTimeout: c.AskTimeout, HostPorts: c.HostPorts}
	for _, r := range c.Source.Rules {
		req.Rules = append(req.Rules, ruleJSON{
			r.Pattern.String(), r.Deny, r.Private, r.Pinned, r.Expires, r.Reason, r.Origin, r.Requests.Methods(), r.Requests.Paths(),
		})
	}
	req.Secrets, req.Values = describeSecrets(c.Secrets), readValues(c.Secrets)
	if err == nil && c.CA != nil {
		req.CA, err = c.CA.MarshalBinary()
	}
	return req, err
}

func (req attachRequest) attachedRun() (c attachedRun, err error) {
	if !slices.Contains([]config.Mode{"", config.Enforce, config.Learn, config.Ask, config.Off}, req.Mode) {
		return c, hint.With(fmt.Errorf("it does not know the mode %q", req.Mode), useOneRelease)
	}
	source := allowlists.Source{Dir: string(req.Dir), Lists: req.Lists}
	for _, r := range req.Rules {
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
	c.Client = Client{Run: req.Run, Log: string(req.Log), Source: source, Mode: req.Mode, AskTimeout: req.AskTimeout, HostPorts: req.HostPorts}
	if req.CA != nil {
		c.CA = new(proxy.CA)
		if err := c.CA.UnmarshalBinary(req.CA); err != nil {
			return attachedRun{}, err
		}
	}
	c.store, c.Secrets, err = newSecretStore(req.Secrets, req.Values)
	return c, err
}
