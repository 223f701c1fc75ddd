package launcher

import (
	"os"
	"path/filepath"
	"testing"

	"sbx/internal/dev/testnet"
)

func TestOverlayLeavesItsDirectoryAlone(t *testing.T) {
	withAndWithoutLandlock(t, func(t *testing.T, b *testSandbox) {
		lower := filepath.Join(tempDir(t), `a:b,c\d`) // all three are syntax in a mount's options
		must(t, os.MkdirAll(lower+"/sub", 0o755))
		for _, name := range []string{"old", "gone", "sub/fixed", "secret"} {
			write(t, lower+"/"+name, "real\n")
		}
		overlay := Mount{Kind: Overlay, Path: "/project", Source: lower, Upper: tempDir(t), Work: tempDir(t)}
		if err := checkUpper(overlay.Work); err != nil {
			testnet.LeaveTo(t, testnet.StepTest, "the temporary directory cannot hold an overlay: "+err.Error())
		}
		t.Cleanup(func() { _ = os.Chmod(overlay.Work+"/work", 0o700) })
		b.Mounts = append(b.Mounts, overlay, Mount{Kind: Protected, Path: "/project/sub/fixed"}, Mount{Kind: Hidden, Path: "/project/secret"})

		b.inside(`cd /project && echo staged >>old && rm gone && touch sub/new && ! test -w sub/fixed && ! mv sub other 2>/dev/null &&
			echo $(cat old secret) end`, "real staged end")
		b.outside("cd '"+lower+"' && test ! -e sub/new && echo $(cat old gone secret) end", "real real real end")
		b.outside("cd "+overlay.Upper+" && test -c gone -a -f sub/new && echo $(cat old) end", "real staged end")
	})
}
