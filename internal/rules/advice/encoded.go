package advice

import "strings"

// Content delivery networks put an identifier of up to 16 characters or so in
// their names, so it takes more than that to raise a caution.
const (
	maxRandom     = 20  // characters that are not words
	maxNameLength = 120 // whatever they are
)

// looksEncoded reports whether host may carry encoded data.
func looksEncoded(host string) bool {
	random := 0
	for label := range strings.SplitSeq(host, ".") {
		if strings.HasPrefix(label, "xn--") {
			continue
		}
		for piece := range strings.SplitSeq(label, "-") {
			if looksRandom(piece) {
				random += len(piece)
			}
		}
	}
	return random >= maxRandom || len(host) > maxNameLength
}

// looksRandom tells hexadecimal, base32 and the like from words and numbered words.
func looksRandom(piece string) bool {
	var digits, vowels, switches, consonants, longest int
	for i := range len(piece) {
		c := piece[i]
		if i > 0 && isDigit(c) != isDigit(piece[i-1]) {
			switches++
		}
		switch {
		case isDigit(c):
			digits++
			consonants = 0
		case strings.IndexByte("aeiouy", c) >= 0:
			vowels++
			consonants = 0
		default:
			consonants++
			longest = max(longest, consonants)
		}
	}
	hexadecimal := digits > 0 && strings.Trim(piece, "0123456789abcdef") == ""
	return len(piece) >= 4 && hexadecimal ||
		len(piece) >= 8 && switches >= 4 ||
		len(piece) >= 12 && (longest >= 6 || vowels*5 < len(piece))
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
