package importer

import (
	"strings"
	"testing"
)

func TestCostlyYAMLIsRefused(t *testing.T) {
	for name, text := range map[string]string{
		"repeated keys":   strings.Repeat("k: 1\n", 2000),
		"through aliases": "a: &a {" + strings.Repeat("k: 1, ", 200) + "}\nservices: [" + strings.Repeat("*a, ", 100) + "]",
		"a cycle":         "services: &a [*a]",
	} {
		t.Run(name, func(t *testing.T) { expect(t, text, Options{Format: Smokescreen}, "", "too many keys or aliases") })
	}
}
