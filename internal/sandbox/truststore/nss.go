// Package truststore puts a certificate authority into the stores of the programs
// that read no PEM file: Java's, and that of Network Security Services (NSS), which Chromium uses.
package truststore

import (
	"context"
	"crypto/md5"
	"crypto/sha1"
	"crypto/x509"
	"database/sql"
	"encoding/asn1"
	"errors"
	"strings"

	_ "github.com/mattn/go-sqlite3" // the driver
)

// nssColumns are the PKCS #11 attributes of certificates and their trust, in hexadecimal.
// NSS fails a search for one that has no column.
const nssColumns = `a0 a1 a2 a3 a10 a11 a12 a80 a81 a82 a83 a84 a85 a86 a87 a88 a89 a8a a8b a90 a100 a101 a102 a110 a111 a170
	ace534351 ace534352 ace534353 ace534354 ace534355 ace534356 ace534357 ace534358 ace534364 ace534365 ace534366 ace534367 ace534368 ace534369 ace534373 ace534374
	ace536351 ace536352 ace536353 ace536354 ace536355 ace536356 ace536357 ace536358 ace536359 ace53635a ace53635b
	ace53635c ace53635d ace53635e ace53635f ace536360 ace5363b4 ace5363b5`

// The first row is the certificate. The second trusts it to issue servers' certificates, and for nothing else.
const nssRows = `
	INSERT INTO nssPublic (id, a0, a1, a2, a170, a3, a80, a11, a81, a82, a101, a102)
	VALUES (1, x'00000001', x'01', x'00', x'01', CAST('sbx' AS BLOB), x'00000000', ?, ?, ?, ?, ?);
	INSERT INTO nssPublic (id, a0, a1, a2, a170, a81, a82, ace536358, ace536359, ace53635a, ace53635b, ace536360, ace5363b4, ace5363b5)
	VALUES (2, x'ce534353', x'01', x'00', x'01', ?, ?, x'ce534352', x'ce534353', x'ce534353', x'ce534353', x'00', ?, ?)`

// NewNSS returns the content of a cert9.db that trusts one authority, given in DER.
func NewNSS(der []byte) (file []byte, err error) {
	ca, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	serial, err := asn1.Marshal(ca.SerialNumber)
	if err != nil {
		return nil, err
	}
	db, err := sql.Open("sqlite3", ":memory:")
	if err != nil {
		return nil, err
	}
	defer db.Close()
	conn, err := db.Conn(context.Background())
	if err != nil {
		return nil, err
	}
	defer conn.Close()

	bySHA1, byMD5 := sha1.Sum(der), md5.Sum(der)
	schema := "CREATE TABLE nssPublic (id PRIMARY KEY UNIQUE ON CONFLICT ABORT, " + strings.Join(strings.Fields(nssColumns), ", ") + ");"
	if _, err := conn.ExecContext(context.Background(), schema+nssRows,
		der, ca.RawIssuer, serial, ca.RawSubject, bySHA1[:],
		ca.RawIssuer, serial, bySHA1[:], byMD5[:],
	); err != nil {
		return nil, err
	}
	err = conn.Raw(func(driver any) (err error) {
		sqlite, ok := driver.(interface {
			Serialize(schema string) ([]byte, error)
		})
		if !ok {
			return errors.ErrUnsupported
		}
		file, err = sqlite.Serialize("main")
		return err
	})
	return file, err
}
