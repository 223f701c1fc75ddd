package datadir

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/plan"
)

// Stored approvals cover both texts. The tests of flow/executor run real commands in a Dir.
func TestSnapshotKeepsItsFormat(t *testing.T) {
	d, dir := &Dir{data: plan.Project{Root: t.TempDir()}, workDir: t.TempDir()}, t.TempDir()
	const report = "=== one\ntwo"
	if err := errors.Join(
		os.Mkdir(d.outputsDir(), 0o700),
		os.Symlink("report", filepath.Join(d.outputsDir(), "link")),
		os.WriteFile(filepath.Join(d.outputsDir(), "report"), []byte(report), 0),
	); err != nil {
		t.Fatal(err)
	}
	var diff strings.Builder
	outputs, err := d.Snapshot(t.Context(), dir, &diff)
	if err != nil {
		t.Fatal(err)
	}

	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(report)))
	want := "=== outputs/link is left out: it is not a regular file\n" +
		"=== outputs/report is new (11 bytes, SHA-256 " + sum + ")\n+=== one\n+two\n"
	if diff.String() != want {
		t.Errorf("the diff is:\n%s", &diff)
	}
	want = `[{"Path":"outputs/report","Blob":"` + sum + `","Size":11,"Overwrites":false,` +
		`"Old":{"Exists":false,"Mode":0,"Size":0,"Modified":0,"Changed":0}}]`
	if got, err := json.Marshal(outputs); string(got) != want {
		t.Errorf("the manifest is %s, %v", got, err)
	}
	if got, err := os.ReadFile(filepath.Join(dir, blobsName, sum)); string(got) != report {
		t.Errorf("the blob holds %q, %v", got, err)
	}
}
