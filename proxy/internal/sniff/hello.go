package sniff

import "golang.org/x/crypto/cryptobyte"

var (
	errHelloLengths = badHello("its lengths do not add up")
	errSeveralNames = badHello("it has several server names")
)

// serverName returns the name in the body of a ClientHello (RFC 8446, 4.1.2),
// or "" if it has none. It refuses whatever two servers might read differently.
func serverName(hello cryptobyte.String) (name string, err error) {
	const serverNameExtension = 0

	var session, cipherSuites, compression, extensions cryptobyte.String
	if !hello.Skip(2+randomSize) || // version and random
		!hello.ReadUint8LengthPrefixed(&session) ||
		!hello.ReadUint16LengthPrefixed(&cipherSuites) ||
		!hello.ReadUint8LengthPrefixed(&compression) {
		return "", errHelloLengths
	}
	if !hello.Empty() && (!hello.ReadUint16LengthPrefixed(&extensions) || !hello.Empty()) {
		return "", errHelloLengths
	}
	for !extensions.Empty() {
		var kind uint16
		var data cryptobyte.String
		switch {
		case !extensions.ReadUint16(&kind) || !extensions.ReadUint16LengthPrefixed(&data):
			return "", errHelloLengths
		case kind != serverNameExtension:
			continue
		case name != "":
			return "", errSeveralNames
		}
		if name, err = onlyName(data); err != nil {
			return "", err
		}
	}
	return name, nil
}

// onlyName returns the one name in a server_name extension (RFC 6066, 3).
func onlyName(extension cryptobyte.String) (string, error) {
	const hostName = 0

	var names, name cryptobyte.String
	var kind uint8
	ok := extension.ReadUint16LengthPrefixed(&names) && names.ReadUint8(&kind) && names.ReadUint16LengthPrefixed(&name)
	switch {
	case !ok || kind != hostName || name.Empty():
		return "", badHello("its server name is not a host name")
	case !names.Empty() || !extension.Empty():
		return "", errSeveralNames
	}
	return string(name), nil
}

func bigEndian(b []byte) (n int) {
	for _, digit := range b {
		n = n<<8 | int(digit)
	}
	return n
}
