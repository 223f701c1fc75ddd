package statefile

import "math/rand/v2"

// NewID returns a random name for people to type, such as "k3f9". Letters and
// digits alternate, so it spells no word and no number, and those that look
// alike are left out.
//
// An ID is no secret, and the caller must check that it is free: there are about
// 34,000 of length 4, and 6 million of length 6.
func NewID(length int) string {
	alphabets := [2]string{"abcdefghjkmnpqrstuvwxyz", "23456789"}
	id := make([]byte, length)
	for i := range id {
		alphabet := alphabets[i%2]
		id[i] = alphabet[rand.IntN(len(alphabet))]
	}
	return string(id)
}
