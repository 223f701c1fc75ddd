package secrets

import (
	"cmp"
	"math"
	"slices"
)

// A matcher replaces many spellings in one pass: the leftmost, and of those the
// longest. It slides a window as long as the shortest over the data, and the
// window's last two bytes say how far it may jump (Wu and Manber's method). So
// most of a download is never looked at. A matcher does not change.
type matcher struct {
	window  int
	jump    [1 << 16]uint8
	byFirst [1 << 8][]spelling // the longest first

	inWord  [1 << 8]bool // the bytes of tokens, and any others in a spelling
	maxWord int          // no spelling is longer
}

// wordBytes and minWord are the same for nearly every secret, so that they tell
// nothing of one.
const (
	wordBytes = `ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.~+/=%\-`
	minWord   = 1024
)

func newMatcher(spellings []spelling) *matcher {
	m := &matcher{window: math.MaxUint8, maxWord: minWord}
	for _, b := range []byte(wordBytes) {
		m.inWord[b] = true
	}
	for _, s := range slices.SortedStableFunc(slices.Values(spellings), func(a, b spelling) int { return cmp.Compare(len(b.text), len(a.text)) }) {
		m.window = min(m.window, len(s.text))
		m.byFirst[s.text[0]] = append(m.byFirst[s.text[0]], s)
		for _, b := range []byte(s.text) {
			m.inWord[b] = true
		}
		for m.maxWord < len(s.text) {
			m.maxWord *= 2
		}
	}
	for pair := range m.jump {
		m.jump[pair] = uint8(m.window - 1)
	}
	for _, s := range spellings {
		for end := 1; end < m.window; end++ {
			pair := bytePair(s.text[end-1], s.text[end])
			m.jump[pair] = min(m.jump[pair], uint8(m.window-1-end))
		}
	}
	return m
}

func bytePair(a, b byte) uint16 { return uint16(a)<<8 | uint16(b) }

// skip returns the first place from i on where a spelling may start.
func (m *matcher) skip(data []byte, i int) int {
	for last := m.window - 1; last > 0 && i+last < len(data); {
		jump := m.jump[bytePair(data[i+last-1], data[i+last])]
		if jump == 0 {
			break
		}
		i += int(jump)
	}
	return i
}

// replace appends data to dst, scrubbed. If more data is to come, it stops at the
// last word, which may be the start of a spelling, and returns that as held. It
// does not look whether it is: a client that could tell would guess the value
// byte by byte from where its chunks end.
func (m *matcher) replace(dst, data []byte, more bool) (scrubbed, held []byte) {
	copied, end := 0, len(data)
	for more && end > 0 && len(data)-end < m.maxWord && m.inWord[data[end-1]] {
		end--
	}
	for i := m.skip(data, 0); i < end; i = m.skip(data, i) {
		rest, step := data[i:], 1
		for _, s := range m.byFirst[rest[0]] {
			if hasPrefix(rest, s.text) {
				dst = append(append(dst, data[copied:i]...), s.replacement...)
				copied, step = i+len(s.text), len(s.text)
				break
			}
		}
		i += step
	}
	end = max(end, copied)
	return append(dst, data[copied:end]...), data[end:]
}

// headSize is how many bytes mark the start of a spelling.
const headSize = 4

// head returns the start of s that a client can find out: little of a short
// value, and all of a published prefix such as "sk-ant-api03-".
func (s spelling) head() string {
	return s.text[:max(min(headSize, len(s.text)/4), commonPrefix(s.text, s.replacement))]
}

// unfinished returns where in word a spelling starts and is not completed, or the
// word's length. It goes by the head alone, so that it tells nothing of the rest.
func (m *matcher) unfinished(word []byte) int {
	for i := 0; i < len(word); i++ {
		rest, started := word[i:], false
		for _, s := range m.byFirst[rest[0]] {
			if hasPrefix(rest, s.text) {
				i, started = i+len(s.text)-1, false
				break
			}
			started = started || hasPrefix(rest, s.head()) && !hasPrefix(rest, s.replacement)
		}
		if started {
			return i
		}
	}
	return len(word)
}

func hasPrefix(data []byte, prefix string) bool {
	return len(data) >= len(prefix) && string(data[:len(prefix)]) == prefix
}
