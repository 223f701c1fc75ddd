//go:build !race

package main

import (
	"os"
	"testing"

	"golang.org/x/tools/go/packages"

	"sbx/internal/dev/testnet"
)

// TestCompilesElsewhere checks types from source, which takes a tenth of the
// time of a build or `go vet` for another system.
func TestCompilesElsewhere(t *testing.T) {
	testnet.Slow(t)
	for _, system := range []string{"darwin", "linux"} {
		t.Run(system+"/arm64", func(t *testing.T) {
			loaded, err := packages.Load(&packages.Config{
				Mode:  packages.NeedName | packages.NeedImports | packages.NeedDeps | packages.NeedTypes,
				Env:   append(os.Environ(), "GOOS="+system, "GOARCH=arm64", "CGO_ENABLED=0"),
				Tests: true,
			}, "sbx/...")
			if err != nil || len(loaded) == 0 {
				t.Fatalf("loaded %d packages: %v", len(loaded), err)
			}
			for p := range packages.Postorder(loaded) {
				for _, err := range p.Errors {
					t.Error(err)
				}
			}
		})
	}
}
