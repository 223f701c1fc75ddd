//go:build linux

package apply

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"sbx/internal/dev/testnet"
	"sbx/internal/plan"
)

// share gives path a list by which one named user has these rights, and
// neither its group nor anyone else has any.
func share(t *testing.T, path, attribute string, rights uint16) {
	t.Helper()
	type rule struct {
		Tag, Rights uint16
		ID          uint32
	}
	list, err := binary.Append([]byte{2, 0, 0, 0}, binary.LittleEndian,
		[]rule{{1, 7, 0}, {2, rights, uint32(os.Geteuid())}, {4, 0, 0}, {16, 6, 0}, {32, 0, 0}})
	must(t, err)
	if err = unix.Setxattr(path, attribute, list, 0); errors.Is(err, errors.ErrUnsupported) {
		testnet.Lacks(t, "access control lists on "+memory)
	}
	must(t, err)
}

// accessOf describes who may use path.
func accessOf(t *testing.T, path string) string {
	t.Helper()
	i, err := os.Lstat(path)
	must(t, err)
	access := bytes.NewBufferString(i.Mode().String())
	for _, attribute := range []string{accessList, defaultList} {
		buf := make([]byte, 256)
		if n, err := unix.Getxattr(path, attribute, buf); err == nil {
			access.WriteString(" " + attribute + string(buf[:n]))
		}
	}
	return access.String()
}

func writeAs(path string, mode fs.FileMode) plan.Step {
	return plan.Step{Action: plan.MakeFile, Path: path, Content: "new", Mode: mode}
}

func TestAccessControlListsHold(t *testing.T) {
	onBothLayouts(t, func(t *testing.T, root, state string) {
		at := func(name string) string { return filepath.Join(root, name) }
		plant(t, root, "listed=old", "plain=old", "case/", "open/")
		share(t, at("listed"), accessList, 4)
		share(t, at("case"), defaultList, 2)
		share(t, root, defaultList, 6) // staging must not pass these two on
		share(t, state, defaultList, 6)
		// The kernel shows what a new entry gets.
		must(t, os.WriteFile(at("case/file"), nil, 0o644))
		must(t, os.Mkdir(at("case/folder"), 0o755))
		listed, plain := accessOf(t, at("listed")), accessOf(t, at("plain"))
		file, dir := accessOf(t, at("case/file")), accessOf(t, at("case/folder"))
		expect := func(want map[string]string) {
			t.Helper()
			for name, access := range want {
				if got := accessOf(t, at(name)); got != access {
					t.Errorf("%s has %q, want %q", name, got, access)
				}
			}
		}

		req := requestOf(t, root, state,
			remove("listed"), writeAs("listed", 0o760), remove("plain"), writeAs("plain", 0o644), writeAs("open/new", 0o644),
			writeAs("case/new", 0o644), mkdir("case/inner", 0o755), writeAs("case/inner/new", 0o644))
		must(t, Apply(t.Context(), req))
		expect(map[string]string{
			"listed": listed, "plain": plain, "open/new": plain, "case/new": file, "case/inner": dir, "case/inner/new": file,
		})
		_, err := Rollback(t.Context(), req.Dir, false, nil)
		must(t, err)
		expect(map[string]string{"listed": listed, "plain": plain})
	})
}

func TestARewrittenFileKeepsItsTags(t *testing.T) {
	root, state := t.TempDir(), t.TempDir()
	plant(t, root, "photo=old")
	photo := filepath.Join(root, "photo")
	if err := unix.Setxattr(photo, "user.xdg.tags", []byte("holiday"), 0); err != nil {
		testnet.Lacks(t, "extended attributes on "+root)
	}
	must(t, Apply(t.Context(), requestOf(t, root, state, remove("photo"), writeAs("photo", 0o444))))
	buf := make([]byte, 64)
	if n, err := unix.Getxattr(photo, "user.xdg.tags", buf); err != nil || string(buf[:n]) != "holiday" {
		t.Errorf("its tags are %q, %v", buf, err)
	}
}

func TestAnotherGroupGainsNothing(t *testing.T) {
	withMounts(t, func(mount func(size string) string) { // where no other group can be given
		dir, err := openDir(mount("1m"))
		must(t, err)
		defer dir.Close()
		for gid, want := range map[int]fs.FileMode{os.Getegid(): 0o664, os.Getegid() + 1: 0o644} {
			e := realSystem().in(dir, want.String())
			_, err := new(transaction).buildOne(t.Context(), e, &buildTask{Step: writeAs("f", 0o664), uid: -1, gid: gid}, "")
			must(t, err)
			if i, err := e.stat(); err != nil || i.Mode != want {
				t.Errorf("for group %d the mode is %v, %v; want %v", gid, i.Mode, err, want)
			}
		}
	})
}
