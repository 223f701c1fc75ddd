package git

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sbx/internal/dev/testnet"
)

// scene runs a script in a new home, and returns the home's user.
func scene(t *testing.T, script string) User {
	t.Helper()
	testnet.Program(t, "git")
	home, _ := filepath.EvalSymlinks(t.TempDir())
	cmd := exec.Command("sh", "-ec", `repo() { git init -q $1; git -C $1 -c user.name=A -c user.email=a@a.test commit -q --allow-empty -m 1; }; `+script)
	cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return User{Home: home, Getenv: func(name string) string { return map[string]string{"GIT_CONFIG_SYSTEM": os.DevNull}[name] }}
}

func TestParseConfigAgreesWithGit(t *testing.T) {
	testnet.Program(t, "git")
	for _, text := range []string{
		"\uFEFF[Core]\r\n\tHooksPath = a b ; note\r\n",
		"[core] hooksPath=\"a # b\" c  \nbare\n[a.B]k=\n",
		"[includeIf \"gitdir:~/W \\\"x\\\"/\"]\n path = a\\\nb\\t\\\\\n# [x]\n",
		"[a][b]c = \" d \"#e",
	} {
		cmd := exec.Command("git", "config", "--file=-", "--no-includes", "--list", "-z")
		cmd.Stdin = strings.NewReader(text)
		out, err := cmd.Output()
		var got string
		for _, s := range parseConfig(text) {
			got += s.key + "\n" + s.value + "\x00"
		}
		if want := strings.ReplaceAll(string(out), "bare\x00", "bare\ntrue\x00"); got != want || err != nil {
			t.Errorf("%q\ngot  %q\nwant %q, %v", text, got, want, err)
		}
	}
}

func FuzzParseConfig(f *testing.F) {
	f.Add("[a \"b\\\"]\nc = \"d\\\n\" ; e")
	f.Fuzz(func(t *testing.T, text string) {
		if n := len(parseConfig(text)); n > len(text) {
			t.Errorf("%d settings in %d bytes", n, len(text))
		}
	})
}

func TestInspectFindsWhatRunsCode(t *testing.T) {
	u := scene(t, `repo p; repo lib; repo p/old; cd p
		git -c protocol.file.allow=always submodule -q add ~/lib deep/lib; git submodule -q add ./old old
		git worktree add -q inner; ln -s ../../script .git/hooks/pre-commit
		git config include.path ../team.cfg; printf '[core]\nhooksPath=.husky/_\n' >team.cfg
		git config --global includeIf.onbranch:x.path ~/p/global.cfg`)
	layout, err := u.Inspect(u.Home+"/p", nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		".git/config", ".git/hooks", ".git/hooks/pre-commit", ".git/../team.cfg", ".husky", "global.cfg",
		".git/modules/deep/lib/config", ".git/modules/deep/lib/hooks", "deep/lib/.git", "old/.git/config",
		".git/worktrees/inner/commondir", ".git/worktrees/inner/config.worktree", "inner/.git", "inner/.husky",
	} {
		if !slices.Contains(layout.ControlPaths, u.Home+"/p/"+want) {
			t.Errorf("%s is missing from %v", want, layout.ControlPaths)
		}
	}
}

func TestAGitDirOutsideMustPointBack(t *testing.T) {
	u := scene(t, `repo main; repo lib; git -C main worktree add -q ../linked
		git -C main -c protocol.file.allow=always submodule -q add ~/lib sub
		git clone -q --bare main bare.git; git -C bare.git worktree add -q nested
		mkdir to-main to-worktree to-module by-link own-folder
		echo "gitdir: $HOME/main/.git" >to-main/.git
		cp linked/.git to-worktree/.git
		echo "gitdir: $HOME/main/.git/modules/sub" >to-module/.git
		ln -s ~/main/.git by-link/.git
		mkdir -p own-folder/x/worktrees/w; cd own-folder; echo "gitdir: x/worktrees/w" >.git
		echo $PWD/.git >x/worktrees/w/gitdir; echo ~/main/.git >x/worktrees/w/commondir`)
	for dir, want := range map[string]string{
		"linked": "/main/.git", "main/sub": "/main/.git/modules/sub",
		"main": "", "to-main": "", "to-worktree": "", "to-module": "", "by-link": "", "own-folder": "", "bare.git/nested": "",
	} {
		layout, err := u.Inspect(filepath.Join(u.Home, dir), nil)
		if got := strings.TrimPrefix(layout.Shared, u.Home); got != want || err != nil {
			t.Errorf("%s shares %q, %v; want %q", dir, got, err, want)
		}
	}
}

func TestIdentityFollowsConditionalIncludes(t *testing.T) {
	u := scene(t, `git config --global user.name 'A "B"'; git config --global user.email home@a.test
		git config --global credential.helper s3cret
		git config --global includeIf.gitdir:~/work/.path work.cfg; git config -f work.cfg user.email work@a.test`)
	for dir, want := range map[string]string{"/work/a/.git": "work@a.test", "/workshop/.git": "home@a.test"} {
		id, err := u.Identity(u.Home + dir)
		settings := parseConfig(string(id.Config("", "")))
		if last(settings, "user.name") != `A "B"` || last(settings, "user.email") != want || len(settings) != 2 || err != nil {
			t.Errorf("%s: got %v, %v", dir, settings, err)
		}
	}
}

func TestConditionsAgreeWithGit(t *testing.T) {
	for _, condition := range []string{
		"onbranch:topic/", "onbranch:topic", "gitdir/i:~/REPO/", "gitdir:~/REPO/",
		"hasconfig:remote.*.url:https://a.test/**", "hasconfig:remote.*.url:https://a.test/*",
	} {
		u := scene(t, `git init -q -b topic/one repo; git -C repo remote add origin https://a.test/me/repo
			git config --global user.name Out; git config -f more user.name In
			git config --global 'includeIf.`+condition+`.path' more; git -C repo config user.name >want`)
		want, _ := readFile(u.Home + "/want")
		if id, err := u.Identity(u.Home + "/repo/.git"); id.Name+"\n" != want || err != nil {
			t.Errorf("%s: got %q, %v; git says %q", condition, id.Name, err, want)
		}
	}
}

func TestCommandsWithCredentialsAreWithheld(t *testing.T) {
	for command, withheld := range map[string]bool{
		"API_TOKEN=abc tool": true, "tool --password abc": true, "tool --access-token=abc": true, "tool known": true,
		"openssl enc -pass pass:abc": true, "openssl enc -k abc": true, "curl https://me:abc@a.test": true,
		"git-lfs clean -- %f": false, "sed s/password=.*/password=/": false, "sort -k 2": false,
		"openssl enc -pass env:KEY": false, "tool --token $TOKEN": false, "tool --password-file x": false,
	} {
		id := Identity{others: []setting{{"filter.a.clean", command}}}
		id.WithholdCredentials(func(text string) bool { return strings.Contains(text, "known") })
		if got := id.others[0].value != command; got != withheld {
			t.Errorf("%s: withheld is %v", command, got)
		}
	}
}

func TestParseIndexAgreesWithGit(t *testing.T) {
	for _, c := range []struct {
		format, option string
		hashSize       int
	}{{"sha1", "--index-version 2", 20}, {"sha1", "--skip-worktree z", 20}, {"sha256", "--index-version 4", 32}, {"sha1", "--split-index", 20}} {
		u := scene(t, `git init -q --object-format=`+c.format+`; mkdir a; printf 123 | tee a/$(printf %0200d 1) a/b z
			git add a z; git update-index `+c.option+`; git ls-files >want`)
		read := func(name string) ([]byte, error) { return os.ReadFile(u.Home + "/.git/" + name) }
		data, _ := read("index")
		for end := range data {
			parseIndex(data[:end], c.hashSize) // a sandbox may have cut it anywhere
		}
		ix, _ := parseIndex(data, c.hashSize)
		ix, err := ix.unsplit(c.hashSize, read)
		if err != nil {
			t.Fatal(err)
		}
		var got string
		for _, e := range ix.entries {
			if e.size == 3 && (e.flags&flagSkipWorkTree != 0) == strings.HasSuffix(c.option, " "+e.path) {
				got += e.path + "\n"
			}
		}
		if want, _ := readFile(u.Home + "/want"); got != want {
			t.Errorf("%s: got %q, want %q", c.option, got, want)
		}
	}
}
