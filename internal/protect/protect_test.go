package protect

import (
	"fmt"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"
)

func sh(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

func TestSince(t *testing.T) {
	root := t.TempDir()
	var paths []Path
	for _, name := range []string{"same", "edited", "gone", "folder", "empty", "flood"} {
		paths = append(paths, Path{root, name, Report})
	}
	sh(t, root, "touch same edited gone")
	before := takeSnapshot(paths)
	sh(t, root, "echo >edited; touch -r same edited; rm gone; mkdir -p folder/a empty flood; touch folder/a/b other; cd flood; touch 1 2 3 4")
	got := strings.ReplaceAll(fmt.Sprint(takeSnapshot(paths).since(before)), root+"/", "")
	if want := "[{edited changed } {empty created } {flood created } {gone removed } {folder/a/b created }]"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestSweep(t *testing.T) {
	for name, obstacle := range map[string]string{
		"plain":         "true",
		"name taken":    "mkdir -p .git/commondir.set-aside/x",
		"folder closed": "chmod 0 .git .",
	} {
		root := t.TempDir()
		sh(t, root, "mkdir .git; echo x >.git/commondir; "+obstacle)
		changes, err := Sweep([]Path{{root, ".git/commondir", Evict}})
		if len(changes) != 1 || err != nil {
			t.Fatalf("%s: got %v, %v", name, changes, err)
		}
		sh(t, root, "test ! -e .git/commondir; test -s "+changes[0].MovedTo)
	}
}

func TestSweepFollowsNoLinkOut(t *testing.T) {
	root, other := t.TempDir(), t.TempDir()
	sh(t, root, "touch "+other+"/commondir; ln -s "+other+" .git; test -e .git/commondir")
	if changes, err := Sweep([]Path{{root, ".git/commondir", Evict}}); changes != nil || err != nil {
		t.Errorf("got %v, %v", changes, err)
	}
	sh(t, other, "test -e commondir")
}

func TestRecoverTakesOnlyAbandonedRecords(t *testing.T) {
	dir := t.TempDir()
	release, err := holdRecord(dir, record{Run: "live"})
	if err != nil {
		t.Fatal(err)
	}
	sh(t, dir, "sed s/live/dead/ *.json >dead; mv dead dead.json")
	var got []string
	err = recoverRecords(dir, func(r record) error { got = append(got, r.Run); return nil })
	release()
	if left, _ := os.ReadDir(dir); fmt.Sprint(got) != "[dead]" || len(left) != 0 || err != nil {
		t.Errorf("recovered %v and left %v, %v", got, left, err)
	}
}

func TestRecoverKeepsEveryByteOfAPath(t *testing.T) {
	dir := t.TempDir()
	want := record{"k3f9", []Path{{"/caf\xe9", `a\b"`, Evict}}, snapshot{"/caf\xe9/\xff": "1", "/caf\xe9/\xfe": "2"}, true}
	release, err := holdRecord(dir, want)
	if err != nil {
		t.Fatal(err)
	}
	sh(t, dir, "cp *.json dead.json")
	release()
	var got record
	if err := recoverRecords(dir, func(r record) error { got = r; return nil }); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestRecoverReadsTheStoredFormat(t *testing.T) {
	dir := t.TempDir()
	sh(t, dir, `echo '{"Run":"k3f9","Paths":[{"Root":"/p","Name":"a","Policy":"evict"}],"Before":{"/p/a":"folder"}}' >1.json`)
	want := record{"k3f9", []Path{{"/p", "a", Evict}}, snapshot{"/p/a": dirStamp}, false}
	var got record
	if err := recoverRecords(dir, func(r record) error { got = r; return nil }); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}
