package main

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/rogpeppe/go-internal/testscript"
)

var (
	fencedBlock = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	pageInCode  = regexp.MustCompile(`\bdocs/[\w/-]+\.md(#[\w-]+)?`)
)

func TestDocsLinksResolve(t *testing.T) {
	eachFile(t, ".md", []string{"README.md", "docs"}, func(page, text string) {
		prose := codeSpan.ReplaceAllString(fencedBlock.ReplaceAllString(text, ""), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			target := match[1]
			if strings.Contains(target, ":") {
				continue
			}
			if strings.HasPrefix(target, "#") {
				target = path.Base(page) + target
			}
			if err := resolveLink(path.Join(path.Dir(page), target)); err != nil {
				t.Errorf("%s links to %s: %v", page, match[1], err)
			}
		}
	})
}

func TestDocsNamedInCodeExist(t *testing.T) {
	eachFile(t, ".go", []string{"."}, func(file, text string) {
		if strings.HasSuffix(file, "_test.go") {
			return
		}
		for _, target := range pageInCode.FindAllString(text, -1) {
			if err := resolveLink(target); err != nil {
				t.Errorf("%s names %s: %v", file, target, err)
			}
		}
	})
}

// eachFile visits the repository's files below roots that end in suffix, outside hidden folders.
func eachFile(t *testing.T, suffix string, roots []string, visit func(name, text string)) {
	tree := os.DirFS(repository)
	for _, root := range roots {
		err := fs.WalkDir(tree, root, func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.IsDir() && name != root && strings.HasPrefix(entry.Name(), "."):
				return fs.SkipDir
			case !strings.HasSuffix(name, suffix):
				return nil
			}
			text, err := fs.ReadFile(tree, name)
			visit(name, string(text))
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

// resolveLink looks for a path from the repository's top, and for its #anchor if it has one.
func resolveLink(target string) error {
	name, anchor, _ := strings.Cut(target, "#")
	if anchor == "" {
		_, err := fs.Stat(os.DirFS(repository), name)
		return err
	}
	text, err := fs.ReadFile(os.DirFS(repository), name)
	if err != nil {
		return err
	}
	for _, match := range heading.FindAllStringSubmatch(fencedBlock.ReplaceAllString(string(text), ""), -1) {
		if anchorOf(match[1]) == anchor {
			return nil
		}
	}
	return fmt.Errorf("%s has no such heading", name)
}

// anchorOf names a heading as GitHub does.
func anchorOf(title string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == ' ':
			return '-'
		case r == '-' || r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r):
			return unicode.ToLower(r)
		}
		return -1
	}, title)
}

const guideUsage = "guide run PREFIX | cron PREFIX | take PREFIX | omit PREFIX REASON | done"

// useGuide works through docs/guide.md, in which /home/me stands for $HOME. Each
// verb uses up the first command or settings file that starts with the prefix.
//
//	run   gives it to a shell
//	cron  runs a crontab line as cron would
//	take  puts it in $TAKEN, for the script to use in its own way
//	omit  says why no test can run it
//	done  fails if any is left
func (s *script) useGuide(ts *testscript.TestScript, args []string) {
	if s.unused == nil {
		s.unused = guideItems(strings.ReplaceAll(s.guide, "/home/me", ts.Getenv("HOME")))
	}
	next := func() string {
		i := slices.IndexFunc(s.unused, func(item string) bool { return strings.HasPrefix(item, args[1]) })
		if i < 0 {
			ts.Fatalf("nothing that is left of docs/guide.md starts with %q", args[1])
		}
		item := s.unused[i]
		s.unused = slices.Delete(s.unused, i, i+1)
		ts.Logf("%s", item)
		return item
	}
	switch verb := args[0]; {
	case verb == "run" && len(args) == 2:
		ts.Check(ts.Exec("sh", "-c", next()))
	case verb == "cron" && len(args) == 2:
		line := next()
		if strings.Contains(line, "%") {
			ts.Fatalf("cron would cut the line at its %%")
		}
		ts.Setenv("TAKEN", line)
		ts.Check(ts.Exec("sh", "-c", asCron, "cron", cronSchedule.ReplaceAllString(line, "")))
	case verb == "take" && len(args) == 2:
		ts.Setenv("TAKEN", next())
	case verb == "omit" && len(args) == 3:
		next()
	case verb == "done" && len(args) == 1:
		if len(s.unused) > 0 {
			ts.Fatalf("the script neither runs nor omits these of docs/guide.md:\n%s", strings.Join(s.unused, "\n"))
		}
	default:
		ts.Fatalf("usage: %s", guideUsage)
	}
}

var cronSchedule = regexp.MustCompile(`^(\S+ +){5}`)

// asCron adds to cron's variables only the two that the test itself needs.
const asCron = `cd && exec env -i HOME="$HOME" PATH=/usr/bin:/bin SSL_CERT_FILE="$SSL_CERT_FILE" GORACE="$GORACE" /bin/sh -c "$1"`

// guideItems returns each settings file whole, and each line of any other block but sample output.
func guideItems(guide string) []string {
	items := []string{}
	for _, block := range fencedBlock.FindAllStringSubmatch(guide, -1) {
		switch language, text := block[1], block[2]; language {
		case "text":
		case "toml", "ini":
			items = append(items, text)
		default:
			items = append(items, strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })...)
		}
	}
	return items
}
