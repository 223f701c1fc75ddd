package advice

import (
	"hash/maphash"
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"sbx/allowlists"
)

// Known holds the domains of a set's allow rules, which a look-alike might imitate.
// It is safe for concurrent use.
type Known struct {
	domains []domain
	has     map[domain]bool

	searches atomic.Int64
	index    func() *domainIndex
}

// KnownIn returns the domains that set allows. set may be nil.
func KnownIn(set *allowlists.Set) *Known {
	k := &Known{has: map[domain]bool{}}
	k.index = sync.OnceValue(func() *domainIndex { return newDomainIndex(k.domains) })
	for _, rule := range set.Rules() {
		name, _, _ := strings.Cut(strings.TrimPrefix(rule.Pattern.String(), "*."), ":")
		if _, err := allowlists.ParseName(name); rule.Deny || err != nil {
			continue
		}
		for _, d := range domainsOf(name) {
			if !k.has[d] {
				k.has[d], k.domains = true, append(k.domains, d)
			}
		}
	}
	return k
}

var presetDomains = sync.OnceValue(func() *Known {
	var names []string
	for _, name := range allowlists.Presets() {
		names = append(names, "@"+name)
	}
	set, _ := allowlists.Load(allowlists.Source{Lists: names}) // embedded, so they load
	return KnownIn(set)
})

// An index costs about as much as this many searches without one.
const searchesPerIndex = 200

// near yields at least the domains that d resembles.
func (k *Known) near(d domain, prefix string) iter.Seq[domain] {
	if len(k.domains) == 0 || k.searches.Add(1) < searchesPerIndex {
		return slices.Values(k.domains)
	}
	return func(yield func(domain) bool) {
		for _, i := range k.index().near(d, prefix) {
			if !yield(k.domains[i]) {
				return
			}
		}
	}
}

// A domainIndex finds domains by texts that they share with whatever resembles them.
type domainIndex struct {
	seed    maphash.Seed
	first   []int32 // in entries, of each bucket, plus 1
	entries []indexEntry
}

type indexEntry struct {
	hash         uint32
	domain, next int32
}

func newDomainIndex(domains []domain) *domainIndex {
	x := &domainIndex{seed: maphash.MakeSeed(), first: make([]int32, 64*len(domains))}
	for i, d := range domains {
		add := func(text []byte) {
			bucket, hash := x.locate(text)
			x.entries = append(x.entries, indexEntry{hash, int32(i), *bucket})
			*bucket = int32(len(x.entries))
		}
		add([]byte(d.skeleton))
		add([]byte("." + strings.ReplaceAll(d.label, "-", ".") + "." + d.suffix + "."))
		eachShortening([]byte(d.label), 0, 2, add)
	}
	return x
}

func (x *domainIndex) locate(text []byte) (bucket *int32, hash uint32) {
	sum := maphash.Bytes(x.seed, text)
	return &x.first[sum%uint64(len(x.first))], uint32(sum >> 32)
}

// near returns the places of the domains in ascending order.
func (x *domainIndex) near(d domain, prefix string) (found []int32) {
	find := func(text []byte) {
		bucket, hash := x.locate(text)
		for at := *bucket; at != 0; at = x.entries[at-1].next {
			if e := x.entries[at-1]; e.hash == hash {
				found = append(found, e.domain)
			}
		}
	}
	find([]byte(d.skeleton))
	eachShortening([]byte(d.label), 0, 2, find)
	dotted := []byte(prefix)
	for start, c := range dotted {
		for end := start + 1; c == '.' && end < len(dotted); end++ {
			if dotted[end] == '.' {
				find(dotted[start : end+1])
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// eachShortening visits text, and what is left after deleting up to n of its bytes from
// the place start on. Two texts within n edits of each other have one in common.
func eachShortening(text []byte, start, n int, visit func([]byte)) {
	if visit(text); n == 0 {
		return
	}
	shorter := make([]byte, 0, len(text))
	for i := start; i < len(text); i++ {
		eachShortening(append(append(shorter[:0], text[:i]...), text[i+1:]...), i, n-1, visit)
	}
}
