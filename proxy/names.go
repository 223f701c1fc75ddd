package proxy

import (
	"errors"
	"fmt"
	"slices"

	"sbx/allowlists"
	"sbx/proxy/internal/sniff"
)

const (
	httpPort  = 80
	httpsPort = 443

	// maxInnerNames bounds what one transfer makes recheckLoop decide.
	maxInnerNames = 64
)

// innerName is a host that a client named inside a tunnel to another host.
type innerName struct {
	target allowlists.Target
	where  allowlists.Reason // ReasonServerName or ReasonHostHeader
	waiver allowlists.Waiver // set once it is admitted
}

func (t *transfer) checkServerName(name allowlists.Target) error {
	return t.checkName(innerName{target: name, where: allowlists.ReasonServerName})
}

// checkHost admits the host that a plain HTTP request inside the tunnel names.
func (t *transfer) checkHost(host string) error {
	name, err := t.hostIn(host)
	if err != nil {
		return err
	}
	return t.checkName(name)
}

func (t *transfer) hostIn(host string) (innerName, error) {
	name, err := sniff.ParseHost(host, t.request.Target.Port())
	return innerName{target: t.session.fakeIPs.restoreName(name), where: allowlists.ReasonHostHeader}, err
}

// checkNotIntercepted is checkHost for a CONNECT tunnel, in which plain HTTP may
// name any host that has neither request rules nor a secret.
func (t *transfer) checkNotIntercepted(host string) error {
	name, err := t.hostIn(host)
	if err != nil || name.target == t.request.Target {
		return err
	}
	s := t.session
	for _, port := range [...]uint16{name.target.Port(), httpPort, httpsPort} {
		if s.mustIntercept(s.rules(), name.target.WithPort(port), s.server.now()) {
			return hiddenRequests(name)
		}
	}
	return nil
}

// hiddenRequests is the denial for a name whose requests would go unseen.
func hiddenRequests(name innerName) *denial {
	return &denial{
		target: name.target, where: name.where, decision: deniedFor(name.where),
		detail: errors.New("it has request rules or a secret, and was named in a connection to another host"),
	}
}

// checkName admits an inner name, which gets a row and is from then on rechecked
// with the transfer. Only the goroutine that reads the client calls it.
func (t *transfer) checkName(name innerName) error {
	s := t.session
	if name.target = s.fakeIPs.restoreName(name.target); name.target == t.request.Target {
		return nil
	}
	if denied := s.blocked(name.target); denied != nil {
		denied.where = name.where
		return denied
	}
	if s.mustIntercept(s.rules(), name.target, s.server.now()) {
		return hiddenRequests(name)
	}
	t.mu.Lock()
	known := t.names
	t.mu.Unlock()
	if i := slices.IndexFunc(known, func(k innerName) bool { return k.target == name.target }); i >= 0 {
		if d := s.rules().Decide(allowlists.Query{Target: name.target, Time: s.server.now(), Waiver: known[i].waiver}); !d.Allowed() {
			return &denial{target: name.target, decision: d, where: name.where}
		}
		return nil
	}

	req := Request{Kind: t.request.Kind, Target: name.target}
	_, _ = s.decide(t.ctx, &req, t.client) // if nobody could be asked, the decision's reason says so
	switch name.waiver = waiverOf(req.Decision); {
	case !req.Decision.Allowed():
		return &denial{target: name.target, decision: req.Decision, where: name.where}
	case len(known) == maxInnerNames:
		return fmt.Errorf("%w: the connection has named %d other hosts already", sniff.ErrBadHTTP, maxInnerNames)
	case name.waiver == allowlists.Learning:
		// Or an allowed private server would open every site that it hosts to learn mode.
		if _, err := t.ensurePublic(t.ctx, name.target); err != nil {
			if denied, ok := errors.AsType[*denial](err); ok {
				denied.where = name.where
			}
			return err
		}
	}
	if err := s.record(req, nil); err != nil {
		return logFailure(err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.names = append(t.names, name)
	return nil
}

// recordInner gives a refused inner name its own row, and returns the error for
// the row of the transfer that it ended.
func (t *transfer) recordInner(denied *denial) error {
	err := t.session.record(Request{
		Time: t.session.server.now(), Kind: t.request.Kind, Target: denied.target,
		Decision: allowlists.Decision{Verdict: allowlists.Denied, Reason: denied.where, Rule: denied.decision.Rule},
	}, fmt.Errorf("named inside a connection to %s", t.request.Target))
	if err != nil {
		return fmt.Errorf("closed because %w, which could not be logged: %w", denied, err)
	}
	return fmt.Errorf("closed because %w", denied)
}
