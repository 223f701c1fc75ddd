package proxy

import "sbx/allowlists"

// blocked returns a denial if the session blocks target by its name, or at any of
// the addresses.
func (s *session) blocked(target allowlists.Target, addresses ...address) *denial {
	if s.Barred == nil {
		return nil
	}
	if len(addresses) == 0 {
		addresses = []address{{}}
	}
	for _, addr := range addresses {
		if err := s.Barred(target, addr.ip, addr.own); err != nil {
			return &denial{target: target, decision: deniedFor(allowlists.ReasonServe), address: addr.ip, detail: err}
		}
	}
	return nil
}
