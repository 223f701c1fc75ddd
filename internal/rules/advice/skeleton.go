package advice

import (
	"strings"
	"sync"

	"golang.org/x/net/idna"
)

// homoglyphs holds, for each letter, those that a reader may take for it: accented
// Latin, then Cyrillic, Greek and Armenian. Unicode's table of confusables would not
// do, since it keeps accents.
var homoglyphs = [...]string{
	'a': "àáâãäåāăąạảɑаα", 'b': "ḃḅɓьб", 'c': "çćĉċčсϲ", 'd': "ďđḍɗԁ", 'e': "èéêëēĕėęěẹẻеёҽε",
	'f': "ḟƒ", 'g': "ĝğġģǵɡԍց", 'h': "ĥħḥһհ", 'i': "ìíîïĩīĭįıịỉɩіїιί", 'j': "ĵјϳ", 'k': "ķḳкκ",
	'l': "ĺļľłḷӏ", 'm': "ṁṃм", 'n': "ñńņňṅṇпηո", 'o': "òóôõöøōŏőọỏơоοόσօ", 'p': "ṕṗрρ", 'q': "ԛզ",
	'r': "ŕŗřṛг", 's': "śŝşšșṣѕ", 't': "ţťŧțṭтτ", 'u': "ùúûüũūŭůűųụưυս", 'v': "ṽṿѵν", 'w': "ŵẁẃẅԝω",
	'x': "ẋхχ", 'y': "ýÿŷỳỵуүγ", 'z': "źżžẓ",
}

var latinOf = sync.OnceValue(func() map[rune]rune {
	latin := map[rune]rune{}
	for letter, others := range homoglyphs {
		for _, other := range others {
			latin[other] = rune(letter)
		}
	}
	return latin
})

func latinize(text string) string {
	return strings.Map(func(r rune) rune {
		if letter, ok := latinOf()[r]; ok {
			return letter
		}
		return r
	}, text)
}

var asciiHomoglyphs = strings.NewReplacer("rn", "m", "vv", "w", "0", "o", "1", "l", "i", "l", "3", "e", "5", "s", "-", "")

// skeleton returns the same text for labels that look the same at a glance.
func skeleton(label string) string {
	if strings.HasPrefix(label, "xn--") {
		if text, err := idna.Punycode.ToUnicode(label); err == nil {
			label = latinize(text)
		}
	}
	return asciiHomoglyphs.Replace(label)
}
