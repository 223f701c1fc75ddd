package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"sbx/internal/text/printable"
)

// Each script hands the words so far to the program that was typed, and gets a
// candidate on each line, or a line that asks for the shell's own file names.
const (
	wantFiles = "/"

	// Bash cuts words at ":", "=" and "@", so the line is split again here, and
	// each reply loses the part before the piece that bash will replace.
	bashScript = `_sbx_complete() {
	local line=${COMP_LINE:0:COMP_POINT} program=${1/#\~\//$HOME/} words candidate
	IFS=$' \t' read -ra words <<<"$line"
	[[ $line == *[[:space:]] ]] && words+=("")
	local word=${words[${#words[@]} - 1]}
	COMPREPLY=()
	while IFS= read -r candidate; do
		if [[ $candidate == / ]]; then
			compopt -o default 2>/dev/null
		else
			COMPREPLY+=("${candidate#"${word%"$2"}"}")
		fi
	done < <("$program" completion --words -- "${words[@]:1}" 2>/dev/null)
}
complete -F _sbx_complete -- NAME
`
	zshScript = `#compdef NAME
_sbx_complete() {
	local program=${${(Q)words[1]}/#\~\//$HOME/}
	local -a candidates
	candidates=(${(f)"$("$program" completion --words -- "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
	if [[ $candidates[1] == / ]]; then
		compset -P '--[a-z-]##='
		_files
	else
		compadd -V sbx -a candidates
	fi
}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
	_sbx_complete
else
	compdef _sbx_complete NAME
fi
`
	fishScript = `function __sbx_complete
	set -l words (commandline -opc)
	set -l word (commandline -ct)
	set -l program (string replace -r -- '^~/' "$HOME/" $words[1])
	set -e words[1]
	set -l candidates ($program completion --words -- $words "$word" 2>/dev/null)
	if test "$candidates[1]" = /
		set -l flag (string match -r -- '^--[a-z-]+=' "$word")
		printf '%s\n' "$flag"(__fish_complete_path (string replace -r -- '^--[a-z-]+=' '' "$word"))
	else
		string join -- \n $candidates
	end
end
complete -c NAME -e
complete -c NAME -f -k -a '(__sbx_complete)'
`
)

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:      "completion",
		Usage:     "print the script that completes sbx's commands in a shell",
		ArgsUsage: "bash|zsh|fish",
		Description: "Examples, for the shell's start-up file:\n" +
			"  source <(sbx completion bash)\n  source <(sbx completion zsh)    # after compinit\n  sbx completion fish | source",
		Flags:  []cli.Flag{&cli.BoolFlag{Name: "words", Hidden: true}},
		Action: completionAction,
	}
}

func completionAction(c *cli.Context) error {
	if c.Bool("words") {
		for _, candidate := range complete(c.App.Commands, c.Args().Slice()) {
			fmt.Fprintln(c.App.Writer, candidate)
		}
		return nil
	}
	name := printable.Line(filepath.Base(os.Args[0]))
	script, word := "", printable.Word(name)
	switch strings.Join(c.Args().Slice(), " ") {
	case "bash":
		script = bashScript
	case "zsh":
		script = zshScript
	case "fish":
		script, word = fishScript, "'"+strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(name)+"'"
	default:
		return usagef(c, "name one shell: bash, zsh or fish")
	}
	_, err := io.WriteString(c.App.Writer, strings.ReplaceAll(script, "NAME", word))
	return err
}
