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

	// maxInnerNames bounds what one flow makes the sweep decide.
	maxInnerNames = 64
)

// innerName is a host that a client named inside a flow to another.
type innerName struct {
	target allowlists.Target
	where  allowlists.Reason // ReasonServerName or ReasonHostHeader
	waiver allowlists.Waiver // set once it is admitted
}

func (f *flow) checkServerName(name allowlists.Target) error {
	return f.checkName(innerName{target: name, where: allowlists.ReasonServerName})
}

// checkHost admits the host that a request names. Its port is ignored, since
// the request goes to the flow's whatever it says.
func (f *flow) checkHost(authority string) error {
	name, err := f.hostIn(authority)
	if err != nil {
		return err
	}
	return f.checkName(name)
}

func (f *flow) hostIn(authority string) (innerName, error) {
	name, err := sniff.ParseHost(authority, f.request.Target.Port())
	return innerName{target: f.session.standIns.mapBack(name), where: allowlists.ReasonHostHeader}, err
}

// checkUnprotected is checkHost for a CONNECT tunnel, in which plain HTTP may
// name any host that has neither request rules nor a secret.
func (f *flow) checkUnprotected(authority string) error {
	name, err := f.hostIn(authority)
	if err != nil || name.target == f.request.Target {
		return err
	}
	s := f.session
	for _, port := range [...]uint16{name.target.Port(), httpPort, httpsPort} {
		if s.protects(s.rules(), name.target.WithPort(port), s.server.now()) {
			return smuggled(name)
		}
	}
	return nil
}

// smuggled is the denial for a name whose requests would go unseen.
func smuggled(name innerName) *denial {
	return &denial{
		target: name.target, where: name.where, decision: deniedFor(name.where),
		detail: errors.New("it has request rules or a secret, and was named in a connection to another host"),
	}
}

// survey remembers whether a set has request rules.
type survey struct {
	rules    *allowlists.Set
	inspects bool
}

// protectsAny reports whether any host may have request rules or a secret.
func (s *session) protectsAny() bool {
	rules, last := s.rules(), s.survey.Load()
	if last == nil || last.rules != rules {
		last = &survey{rules, slices.ContainsFunc(rules.Rules(), func(r allowlists.Rule) bool { return !r.Requests.IsZero() })}
		s.survey.Store(last)
	}
	return last.inspects || len(s.Secrets) > 0
}

// checkName admits a name, which gets a row and is from then on reviewed with
// the flow. Only the goroutine that reads the client calls it.
func (f *flow) checkName(name innerName) error {
	s := f.session
	if name.target = s.standIns.mapBack(name.target); name.target == f.request.Target {
		return nil
	}
	if denied := s.barred(name.target); denied != nil {
		denied.where = name.where
		return denied
	}
	if s.protects(s.rules(), name.target, s.server.now()) {
		return smuggled(name)
	}
	f.mu.Lock()
	known := f.names
	f.mu.Unlock()
	if i := slices.IndexFunc(known, func(k innerName) bool { return k.target == name.target }); i >= 0 {
		if d := s.rules().Decide(allowlists.Query{Target: name.target, Time: s.server.now(), Waiver: known[i].waiver}); !d.Allowed() {
			return &denial{target: name.target, decision: d, where: name.where}
		}
		return nil
	}

	req := Request{Kind: f.request.Kind, Target: name.target}
	_, _ = s.decide(f.ctx, &req, f.client) // the reason tells that nobody could be asked
	switch name.waiver = waiverOf(req.Decision); {
	case !req.Decision.Allowed():
		return &denial{target: name.target, decision: req.Decision, where: name.where}
	case len(known) == maxInnerNames:
		return fmt.Errorf("%w: the connection has named %d other hosts already", sniff.ErrBadHTTP, maxInnerNames)
	case name.waiver == allowlists.Learning:
		// Or an allowed private server would lend out every site that it hosts.
		if _, err := f.ensurePublic(f.ctx, name.target); err != nil {
			if denied, ok := errors.AsType[*denial](err); ok {
				denied.where = name.where
			}
			return err
		}
	}
	if err := s.note(req, nil); err != nil {
		return logFailure(err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.names = append(f.names, name)
	return nil
}

// recordInner gives a refused inner name its own row, and returns the error for
// the row of the flow that it ended.
func (f *flow) recordInner(denied *denial) error {
	err := f.session.note(Request{
		Time: f.session.server.now(), Kind: f.request.Kind, Target: denied.target,
		Decision: allowlists.Decision{Verdict: allowlists.Denied, Reason: denied.where, Rule: denied.decision.Rule},
	}, fmt.Errorf("named inside a connection to %s", f.request.Target))
	if err != nil {
		return fmt.Errorf("closed because %w, which could not be logged: %w", denied, err)
	}
	return fmt.Errorf("closed because %w", denied)
}
