package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/syntax"
)

const (
	maxLine  = 16 << 10
	maxDepth = 10 // of commands that start commands
	maxWork  = 1 << 20
)

var errTooComplex = errors.New("the command is nested too deeply to check: write it more simply")

// A scanner visits every command that a line starts.
type scanner struct {
	visit func(command) error
	depth int
	work  int // bytes parsed and words visited
}

func (s *scanner) script(text string) error {
	if s.work += len(text); s.work > maxWork {
		return errTooComplex
	}
	// The parser takes a carriage return for a space; shells do not.
	if strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }) {
		return errors.New("the command holds a control character")
	}
	file, err := parse(text, syntax.LangBash)
	if err != nil {
		return fmt.Errorf("the command is not valid shell: %w", err)
	}
	if err := s.file(file); err != nil {
		return err
	}
	// sh may be either kind of shell, and they read some lines differently.
	if file, err := parse(text, syntax.LangPOSIX); err == nil {
		return s.file(file)
	}
	return nil
}

func parse(text string, lang syntax.LangVariant) (*syntax.File, error) {
	return syntax.NewParser(syntax.Variant(lang)).Parse(strings.NewReader(text), "")
}

func (s *scanner) file(file *syntax.File) (err error) {
	syntax.Walk(file, func(node syntax.Node) bool {
		if err == nil {
			err = s.node(node)
		}
		return err == nil
	})
	return err
}

func (s *scanner) node(node syntax.Node) error {
	switch node := node.(type) {
	case *syntax.Stmt:
		for _, r := range node.Redirs {
			if (r.Op == syntax.RdrAll || r.Op == syntax.AppAll) && node.Cmd != nil && node.Cmd.End().After(r.Pos()) {
				return errors.New("some shells start a new command after &>: write >FILE 2>&1")
			}
		}
	case *syntax.DeclClause:
		c := command{{text: node.Variant.Value}}
		if len(node.Args) > 0 {
			c = append(c, word{partial: true})
		}
		return s.command(c)
	case *syntax.CallExpr:
		var c command
		for _, w := range node.Args {
			c = append(c, unquote(w))
		}
		return s.command(c)
	}
	return nil
}

// command visits c, and then what c starts. An empty c is skipped.
func (s *scanner) command(c command) error {
	if len(c) == 0 {
		return nil
	}
	s.depth++
	defer func() { s.depth-- }()
	if s.work += len(c); s.work > maxWork || s.depth > maxDepth {
		return errTooComplex
	}
	if c[0].partial {
		return cannotTell(c)
	}
	if err := s.visit(c); err != nil {
		return err
	}
	switch c.program() {
	case "sh", "bash", "dash", "ash", "ksh", "zsh":
		return s.shell(c)
	case "find":
		return s.find(c)
	case "eval":
		return s.scriptIn(c, operands(c))
	case "trap":
		if args := operands(c); len(args) > 1 && args[0].text != "-" {
			return s.scriptIn(c, args[:1])
		}
	case "source", ".":
		if args := operands(c); len(args) > 0 && !isScriptFile(args[0]) {
			return cannotTell(c)
		}
	case "alias":
		return cannotTell(c)
	}
	if w, ok := wrapperNamed(c.program()); ok {
		inner, ok := w.unwrap(c)
		switch {
		case !ok:
			return cannotTell(c)
		case w.script:
			return s.scriptIn(c, inner)
		}
		return s.command(inner)
	}
	return nil
}

func operands(c command) command {
	if len(c) > 1 && c[1] == (word{text: "--"}) {
		return c[2:]
	}
	return c[1:]
}

// scriptIn scans words, which c passes to a shell as a script.
func (s *scanner) scriptIn(c, words command) error {
	if !words.known() {
		return cannotTell(c)
	}
	return s.script(words.String())
}

func (s *scanner) shell(c command) error {
	var letters string
	args := c[1:]
	for len(args) > 0 && args[0].isOption() {
		option, n := args[0].text, 1
		switch {
		case option == "--version" || option == "--help":
			return nil
		case option == "--rcfile" || option == "--init-file":
			n++
		case !strings.HasPrefix(option, "--"):
			letters += option
			n += strings.Count(strings.ToLower(option), "o")
		}
		if n > len(args) || !args[:n].known() {
			return cannotTell(c)
		}
		args = args[n:]
	}
	switch {
	case len(args) > 0 && strings.Contains(letters, "c"):
		return s.scriptIn(c, args[:1])
	case len(args) == 0 || strings.Contains(letters, "s") || !isScriptFile(args[0]):
		return cannotTell(c) // the script comes on standard input
	}
	return nil
}

func isScriptFile(w word) bool {
	return !w.partial && !strings.HasPrefix(w.text, "/dev/") && !strings.HasPrefix(w.text, "/proc/")
}

func (s *scanner) find(c command) error {
	if slices.ContainsFunc(c, func(w word) bool { return w.splits }) {
		return cannotTell(c)
	}
	for i := 1; i < len(c); i++ {
		if c[i].partial || !slices.ContainsFunc([]string{"-exec", "-execdir", "-ok", "-okdir"}, c[i].mayMatch) {
			continue
		}
		start := i + 1
		for i < len(c) && c[i].text != ";" && (c[i].text != "+" || c[i-1].text != "{}") {
			i++
		}
		if err := s.command(c[start:i].substituted("{}")); err != nil {
			return err
		}
	}
	return nil
}

func cannotTell(c command) error {
	return fmt.Errorf("cannot tell what %.200q would run: write out the program and its options", c)
}
