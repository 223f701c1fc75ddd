package proxy

import (
	"encoding/binary"
	"net/netip"
	"sync"

	"sbx/allowlists"
)

const (
	// firstFakeIP is 198.18.0.2. The sandbox has the address before it.
	firstFakeIP = 198<<24 | 18<<16 | 2
	maxFakeIPs  = 1 << 16
)

// fakeIPs gives each name an address that means something only to this
// session. None is taken back: a program may remember one for ever, and would
// then reach another host.
type fakeIPs struct {
	mu     sync.RWMutex
	names  []allowlists.Target // in the order of their addresses
	byName map[allowlists.Target]uint32
	save   func(allowlists.Target) error // may be nil
}

// resume gives the names of earlier sessions their addresses again. It must be
// called first.
func (s *fakeIPs) resume(names []allowlists.Target, save func(allowlists.Target) error) {
	for _, name := range names {
		s.assign(name)
	}
	s.save = save
}

// assign returns name's address, or false if it has none and none is left.
func (s *fakeIPs) assign(name allowlists.Target) (netip.Addr, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	number, known := s.byName[name]
	if !known {
		if len(s.names) == maxFakeIPs || s.save != nil && s.save(name) != nil {
			return netip.Addr{}, false
		}
		if s.byName == nil {
			s.byName = make(map[allowlists.Target]uint32)
		}
		number = firstFakeIP + uint32(len(s.names))
		s.names, s.byName[name] = append(s.names, name), number
	}
	var ip [4]byte
	binary.BigEndian.PutUint32(ip[:], number)
	return netip.AddrFrom4(ip), true
}

// name returns the name that ip stands for, if any.
func (s *fakeIPs) name(ip netip.Addr) (allowlists.Target, bool) {
	if !ip.Is4() {
		return allowlists.Target{}, false
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	// An address below the first wraps round to a large index.
	if i := binary.BigEndian.Uint32(ip.AsSlice()) - firstFakeIP; i < uint32(len(s.names)) {
		return s.names[i], true
	}
	return allowlists.Target{}, false
}

// restoreName returns target with the name in place of a fake address.
func (s *fakeIPs) restoreName(target allowlists.Target) allowlists.Target {
	ip, _ := target.Addr()
	if name, ok := s.name(ip); ok {
		return name.WithPort(target.Port())
	}
	return target
}
