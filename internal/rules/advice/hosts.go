package advice

import (
	"embed"
	"strings"
	"sync"
)

//go:embed hosts/*.txt
var hostFiles embed.FS

var (
	telemetryHosts = hostFile("telemetry")
	pasteHosts     = hostFile("paste")
	tunnelHosts    = hostFile("tunnel")
	genuineHosts   = hostFile("genuine")
	cdnHosts       = hostFile("cdn")
)

// A hostSet holds names, each of which stands for the names below it too.
type hostSet map[string]bool

// hostFile reads an embedded list when it is first needed.
func hostFile(name string) func() hostSet {
	return sync.OnceValue(func() hostSet {
		text, _ := hostFiles.ReadFile("hosts/" + name + ".txt") // embedded, so it is there
		set := hostSet{}
		for line := range strings.Lines(string(text)) {
			if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
				set[line] = true
			}
		}
		return set
	})
}

func (s hostSet) covers(host string) bool {
	for ok := true; ok; _, host, ok = strings.Cut(host, ".") {
		if s[host] {
			return true
		}
	}
	return false
}
