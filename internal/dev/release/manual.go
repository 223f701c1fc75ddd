package main

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
)

// closing is what the tree of commands cannot tell.
const closing = `.SH ENVIRONMENT
.TP
.B SBX_HOME
If set, the two folders below are its
.I config
and
.IR state .
.SH FILES
.TP
.IR $XDG_CONFIG_HOME/sbx " or " \(ti/.config/sbx
The file
.I config.toml
and the folder
.IR allowlists .
.TP
.IR $XDG_STATE_HOME/sbx " or " \(ti/.local/state/sbx
The log and the private homes.
.SH EXIT STATUS
.B sbx run
exits with its command's code, or with 124 after a timeout, 125 if sbx failed,
126 if the command cannot be executed and 127 if it was not found.
Other commands exit with 1 on failure and 2 on wrong usage.
.SH SEE ALSO
The full manual starts at
.IR share/doc/sbx/README.md ,
below
.I /usr
or
.IR /usr/local .
`

// A page is a manual page in the making, in roff.
type page struct{ bytes.Buffer }

// manual returns sbx(1), with every command and flag that --help shows.
func manual(app *cli.App, src source) []byte {
	var p page
	fmt.Fprintf(&p, ".TH SBX 1 %s \"sbx %s\" \"User Commands\"\n.nh\n.ad l\n", src.time.Format(time.DateOnly), escape(src.version))
	fmt.Fprintf(&p, ".SH NAME\n%s \\- %s\n", app.Name, escape(app.Usage))
	p.WriteString(`.SH SYNOPSIS
.B sbx
.IR COMMAND " [" FLAG "...] [" ARGUMENT ...]
.br
.BR sbx " [\fICOMMAND\fP] " \-\-help
.br
.B sbx \-\-version
.SH DESCRIPTION
sbx runs a command in rootless namespaces.
The command can change only its project and reach only the hosts on an allowlist,
and every request is logged.
.SH COMMANDS
`)
	p.commands(app.Name, app.Commands)
	p.WriteString(closing)
	return p.Bytes()
}

func (p *page) commands(parent string, commands []*cli.Command) {
	for _, c := range commands {
		if c.Hidden {
			continue
		}
		name := parent + " " + c.Name
		fmt.Fprintf(p, ".SS \"%s\"\n", escape(strings.TrimSpace(name+" "+c.ArgsUsage)))
		if c.Usage != "" {
			p.line(strings.ToUpper(c.Usage[:1]) + c.Usage[1:] + ".")
		}
		if len(c.Aliases) > 0 {
			p.line("Also called " + strings.Join(c.Aliases, " or ") + ".")
		}
		p.text(c.UsageText)
		p.text(c.Description)
		for _, f := range c.VisibleFlags() {
			p.flag(f)
		}
		p.commands(name, c.Subcommands)
	}
}

// flag takes apart the flag's line of --help, where a list reads "--x X [ --x X ]".
func (p *page) flag(f cli.Flag) {
	names, usage, _ := strings.Cut(f.String(), "\t")
	names, _, repeats := strings.Cut(names, " [ -")
	if repeats {
		usage += " (may be repeated)"
	}
	fmt.Fprintf(p, ".TP\n\\fB%s\\fP\n", escape(names))
	p.line(strings.TrimSpace(usage))
}

// text sets a help text. Its paragraphs are filled anew, but an indented line is
// an example, and stays a line of its own.
func (p *page) text(text string) {
	if text == "" {
		return
	}
	for paragraph := range strings.SplitSeq(text, "\n\n") {
		p.WriteString(".PP\n")
		for line := range strings.SplitSeq(paragraph, "\n") {
			if example := strings.TrimLeft(line, " \t"); example != line {
				p.WriteString(".RS 4\n")
				p.line(example)
				p.WriteString(".RE\n")
			} else {
				p.line(line)
			}
		}
	}
}

// line writes text that roff cannot take for a request, whatever it starts with.
func (p *page) line(text string) {
	p.WriteString(`\&` + escape(text) + "\n")
}

// escape keeps roff from reading or prettifying characters, so that an example
// can be pasted into a shell.
func escape(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if name, ok := glyphs[r]; ok {
			escaped.WriteString(name)
		} else if r > '~' {
			fmt.Fprintf(&escaped, `\[u%04X]`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

var glyphs = map[rune]string{'\\': `\e`, '-': `\-`, '\'': `\(aq`, '"': `\(dq`, '`': `\(ga`, '~': `\(ti`, '^': `\(ha`, '\n': " "}
