package statefile

import (
	"math/rand/v2"
	"strings"
)

// IDs are for people to type, so they leave out the characters that look alike.
// An ID is no secret, and the caller must check that it is free.
const (
	idLetters = "abcdefghjkmnpqrstuvwxyz"
	idDigits  = "23456789"

	longIDLength = 6
)

// NewID returns a random name such as "k3f9". Letters and digits alternate, so it
// spells no word and no number. There are about 34,000 of length 4.
func NewID(length int) string { return randomID(length, idLetters, idDigits) }

// NewLongID returns a random name such as "m4x7qk". There are about 887 million,
// so it suits a record that is still referred to after it has been removed.
func NewLongID() string { return randomID(longIDLength, idLetters+idDigits) }

// IsLongID reports whether NewLongID could have returned s.
func IsLongID(s string) bool {
	return len(s) == longIDLength && strings.Trim(s, idLetters+idDigits) == ""
}

// randomID draws from the alphabets in turn.
func randomID(length int, alphabets ...string) string {
	id := make([]byte, length)
	for i := range id {
		alphabet := alphabets[i%len(alphabets)]
		id[i] = alphabet[rand.IntN(len(alphabet))]
	}
	return string(id)
}
