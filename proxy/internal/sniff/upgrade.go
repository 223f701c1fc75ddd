package sniff

import "sync"

// upgradeReply is a Filter on an origin's bytes. It holds nothing back, and sees
// whether the answer to an upgrade or a CONNECT agrees to it.
type upgradeReply struct {
	next Filter // sees the same bytes, until it is done

	mu      sync.Mutex
	status  string // that would agree, or "" if nothing was asked
	seen    []byte // the start of the answer
	stopped bool
}

const statusStart = "HTTP/1.1 "

// expect is called before a request is sent to which status would agree.
func (r *upgradeReply) expect(status string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status, r.seen = status, nil
}

// switched reports whether the origin has agreed, and clears the expectation.
func (r *upgradeReply) switched() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	agreed := string(r.seen) == statusStart+r.status || string(r.seen) == "HTTP/1.0 "+r.status
	r.status, r.seen = "", nil
	return agreed
}

// stop is called once no further request can come.
func (r *upgradeReply) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopped = true
}

func (r *upgradeReply) Feed(chunk []byte) (send []byte, done bool, err error) {
	if r.next != nil {
		if _, done, _ := r.next.Feed(chunk); done {
			r.next = nil
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.status != "" {
		r.seen = append(r.seen, chunk[:min(len(chunk), len(statusStart)+len(r.status)-len(r.seen))]...)
	}
	return chunk, r.stopped && r.next == nil, nil
}

// Skippable is true between upgrades: bytes that have already arrived cannot
// answer a request that is yet to be sent.
func (r *upgradeReply) Skippable() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.next == nil && r.status == ""
}

func (r *upgradeReply) End() ([]byte, error) { return nil, nil }
