package policy

import (
	"slices"
	"strings"
)

// A wrapper is a program that starts the command among its arguments. An option
// that is not listed could hide where that command begins, so it is refused.
type wrapper struct {
	flags    string // options without a value
	valued   string // options with one
	infoOnly string // options with which nothing is started
	operands int    // how many come before the command
	script   bool   // the command goes to a shell
}

func wrapperNamed(name string) (w wrapper, ok bool) {
	switch name {
	case "builtin", "busybox", "nohup":
	case "command":
		w = wrapper{flags: "-p", infoOnly: "-v -V"}
	case "env":
		w = wrapper{flags: "- -i -0 -v --ignore-environment --null", valued: "-u -C --unset --chdir"}
	case "exec":
		w = wrapper{flags: "-c -l", valued: "-a"}
	case "flock":
		w = wrapper{flags: "-s -x -n -o --shared --exclusive --nonblock", valued: "-w -E --timeout", operands: 1}
	case "ionice":
		w = wrapper{flags: "-t", valued: "-c -n --class --classdata"}
	case "nice":
		w = wrapper{flags: "-0 -1 -2 -3 -4 -5 -6 -7 -8 -9", valued: "-n --adjustment"}
	case "setsid":
		w = wrapper{flags: "-c -f -w --ctty --fork --wait"}
	case "stdbuf":
		w = wrapper{valued: "-i -o -e --input --output --error"}
	case "sudo", "doas":
		w = wrapper{flags: "-E -H -n -S -b -k --preserve-env --non-interactive", valued: "-u -g -D -p --user --group --chdir"}
	case "time":
		w = wrapper{flags: "-p -v -a -q --portability --verbose", valued: "-f -o --format --output"}
	case "timeout":
		w = wrapper{flags: "-v --verbose --foreground --preserve-status", valued: "-k -s --kill-after --signal", operands: 1}
	case "watch":
		w = wrapper{flags: "-d -e -g -t", valued: "-n --interval", script: true}
	case "xargs":
		w = wrapper{
			flags:  "-0 -r -t -x --null --no-run-if-empty --verbose",
			valued: "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs",
		}
	default:
		return w, false
	}
	w.infoOnly += " --help --version"
	return w, true
}

// unwrap returns the command that c starts, if any, and whether the options were understood.
func (w wrapper) unwrap(c command) (inner command, ok bool) {
	options, inner, ok := w.options(c[1:])
	for option := range options {
		if hasWord(w.infoOnly, option) {
			return nil, ok
		}
	}
	if !ok || len(inner) < w.operands || !inner[:w.operands].known() {
		return nil, false
	}
	inner = inner[w.operands:]
	if name := c.program(); name == "env" || name == "sudo" || name == "time" {
		for len(inner) > 0 && strings.Contains(inner[0].text, "=") {
			inner = inner[1:]
		}
	}
	switch mark, replaces := options["-I"]; {
	case len(inner) == 0:
		return nil, true
	case replaces:
		inner = inner.substituted(mark)
	case c.program() == "xargs":
		inner = append(slices.Clone(inner), word{partial: true, splits: true})
	}
	return inner, !inner[0].isOption()
}

// options reads the leading options of args as getopt does.
func (w wrapper) options(args command) (values map[string]string, rest command, ok bool) {
	values = map[string]string{}
	for len(args) > 0 && strings.HasPrefix(args[0].text, "-") {
		if args[0].partial {
			return nil, nil, false
		}
		text := args[0].text
		if args = args[1:]; text == "--" {
			break
		}
		name, value, attached := strings.Cut(text, "=")
		if !strings.HasPrefix(text, "--") {
			for len(text) > 2 && hasWord(w.flags, text[:2]) {
				text = "-" + text[2:]
			}
			name = text[:min(2, len(text))]
			value = text[len(name):]
			attached = value != ""
		}
		switch {
		case hasWord(w.flags, name), hasWord(w.infoOnly, name):
		case !hasWord(w.valued, name):
			return nil, nil, false
		case !attached:
			if len(args) == 0 || args[0].partial {
				return nil, nil, false
			}
			value, args = args[0].text, args[1:]
		}
		values[name] = value
	}
	return values, args, true
}

func hasWord(list, option string) bool { return slices.Contains(strings.Fields(list), option) }
