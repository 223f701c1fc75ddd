// Package advice helps a person decide about a denied host. [Explain] says why it
// was denied and which command would allow it. [Known.Cautions] says what speaks against that.
//
// Cautions go by the name alone and look nothing up, so the lack of one is no
// proof of safety.
package advice

import "sbx/allowlists"

// A CautionKind is a short, stable word for a cause of concern.
type CautionKind string

// The kinds of caution.
const (
	LookAlike     CautionKind = "look-alike"
	BareAddress   CautionKind = "bare-address"
	Paste         CautionKind = "paste-service"
	Tunnel        CautionKind = "tunnel-service"
	SharedHosting CautionKind = "shared-hosting"
	RandomLabels  CautionKind = "random-labels"
)

// A Caution is a reason to think twice before allowing a host.
type Caution struct {
	Kind   CautionKind `json:"kind"`
	Reason string      `json:"reason"`
}

// Cautions returns what speaks against allowing t, the gravest first. Its name
// is compared with those of the presets and of k.
func (k *Known) Cautions(t allowlists.Target) []Caution {
	if _, ok := t.Addr(); ok {
		return []Caution{{BareAddress, "a bare address, with no name to say whose it is"}}
	}
	var cautions []Caution
	host := t.Host()
	if reason := lookAlike(host, k); reason != "" {
		cautions = append(cautions, Caution{LookAlike, reason})
	}
	switch {
	case pasteHosts().covers(host):
		cautions = append(cautions, Caution{Paste, "a paste or drop service, where anybody can collect data"})
	case tunnelHosts().covers(host):
		cautions = append(cautions, Caution{Tunnel, "a tunnel service, which leads to anybody's machine"})
	case allowlists.SharedHosting(host):
		cautions = append(cautions, Caution{SharedHosting, "shared hosting, where anybody can serve or receive data"})
	}
	if looksEncoded(host) {
		cautions = append(cautions, Caution{RandomLabels, "random-looking labels, which may carry data"})
	}
	return cautions
}

// Telemetry reports whether host is known to receive only usage statistics or
// crash reports, so that work goes on without it.
func Telemetry(host string) bool { return telemetryHosts().covers(host) }
