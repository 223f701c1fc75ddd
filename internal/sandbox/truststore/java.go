package truststore

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
)

// AddToKeyStore returns a Java key store with one more trusted certificate, in
// DER. It reports false unless store is in the JKS format, as the system's is on
// Debian and Red Hat, and has the usual password. Like append, it may reuse store.
func AddToKeyStore(store, certificate []byte) ([]byte, bool) {
	const header, countAt, trustedCertificate = "\xfe\xed\xfe\xed\x00\x00\x00\x02", 8, 2
	end := len(store) - sha1.Size
	if !bytes.HasPrefix(store, []byte(header)) || end < countAt+4 || !bytes.Equal(checksum(store[:end]), store[end:]) {
		return nil, false
	}
	order := binary.BigEndian
	text := func(b []byte, s string) []byte { return append(order.AppendUint16(b, uint16(len(s))), s...) }

	b := store[:end]
	order.PutUint32(b[countAt:], order.Uint32(b[countAt:])+1)
	b = text(order.AppendUint32(b, trustedCertificate), "sbx")
	b = text(order.AppendUint64(b, 0), "X.509") // the entry has a date, which Java only displays
	b = append(order.AppendUint32(b, uint32(len(certificate))), certificate...)
	return append(b, checksum(b)...), true
}

func checksum(content []byte) []byte {
	const password, salt = "\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00t", "Mighty Aphrodite"
	sum := sha1.New()
	sum.Write([]byte(password + salt))
	sum.Write(content)
	return sum.Sum(nil)
}
