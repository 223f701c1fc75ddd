package stage

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"strings"
	"testing"

	"sbx/internal/plan/apply"
)

var seeds = flag.Int("seeds", 10, "how many random scripts to stage")

// randomScript draws on few names, so that its commands often meet. Many fail,
// and do so alike in every tree.
func randomScript(r *rand.Rand, commands int) string {
	names := []string{"a", "b c", "-\n\x1b[1m", "\xff\xfe"}
	name := func() string {
		p := names[r.IntN(len(names))]
		for r.IntN(5) < 2 {
			p = path.Join(p, names[r.IntN(len(names))])
		}
		return "'./" + p + "'"
	}
	forms := []string{
		"mkdir -p $p", "mkdir -p $p; echo $n >$p/a", "echo $n >$p", "echo same >$p", "true >$p", "echo $n >>$p",
		"rm -rf $p", "rm -rf $p; mkdir $p", "rm -rf $p; echo $n >$p", "cp -RT $p $q",
		"mv -T $p $q", "mv -T $p $q", "mv $p $q", "[ -e $p -a -e $q ] && mv $p t$n && mv -T $q $p && mv -T t$n $q",
		"mv $p t$n && mkdir $p && mv t$n $p/a", "mv $p/a t$n && rm -r $p && mv t$n $p",
		"ln -sT nowhere$n $p", "chmod 555 $p", "chmod 700 $p", "chmod 500 $p",
		"[ -f $p ] && cp -p $p t && tr 0-9 1-90 <t >$p && touch -r t $p && rm t",
	}
	script := "set +e; exec 2>/dev/null\n"
	for range commands {
		script += strings.NewReplacer("$p", name(), "$q", name(), "$n", fmt.Sprint(r.IntN(9000)+1000)).Replace(forms[r.IntN(len(forms))]) + "\n"
	}
	return script + "true"
}

func TestStagedScriptEqualsDirectRunAndRollsBack(t *testing.T) {
	const start = "mkdir -p a/a 'b c/a'; echo 1 >a/a/a; echo 2 >'a/b c'; echo 3 >'b c/b c'; echo 4 >'\xff\xfe'\n"
	bothKinds(t, func(t *testing.T, kind Kind) {
		for seed := range *seeds {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				r := rand.New(rand.NewPCG(uint64(seed), 7))
				setup, script := start+randomScript(r, 15), randomScript(r, 25)
				x := newFixture(t, kind, setup)
				root, direct := x.project.Root, x.dir+"/direct"
				must(t, os.Mkdir(direct, 0o755))
				x.sh(direct, "cp -a ../root/. .\n"+script)
				original := x.picture(root, "%T@")

				x.staged(script)
				c := x.changes()
				if x.picture(root, "%T@") != original {
					t.Fatal("staging changed the real tree")
				}
				x.apply(c)
				if got, want := x.picture(root, ""), x.picture(direct, ""); got != want {
					t.Fatalf("applied:\n%q\nrun directly:\n%q\nplan: %q\nscript: %q", got, want, summary(c), script)
				}
				_, err := apply.Rollback(t.Context(), x.dir+"/journal", false, nil)
				must(t, err)
				if got := x.picture(root, "%T@"); got != original {
					t.Fatalf("rolled back:\n%q\noriginal:\n%q", got, original)
				}
			})
		}
	})
}
