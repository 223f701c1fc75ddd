package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

func jsonFlag() cli.Flag {
	return &cli.BoolFlag{Name: "json", Usage: "print JSON", DisableDefaultText: true}
}

// flagsFirst moves a command's flags in front of its arguments. The library
// stops reading flags at the first argument, so `allow add a.test --ttl 1h`
// would otherwise grant for ever. The arguments of `sbx run` and `sbx exec` are
// another program's, and stay as they are. `sbx fork` keeps its "--", which separates
// the repository from the command.
func flagsFirst(commands []*cli.Command, args []string) []string {
	var command *cli.Command
	start := 1
	for ; start < len(args); start++ {
		i := slices.IndexFunc(commands, func(c *cli.Command) bool { return c.HasName(args[start]) })
		if i < 0 {
			break
		}
		command, commands = commands[i], commands[i].Subcommands
	}
	if command == nil || len(commands) > 0 && command.Name != "fork" || args[1] == "run" || args[1] == "exec" {
		return args
	}
	flags, operands := slices.Clone(args[:start]), []string{"--"}
	for i := start; i < len(args); i++ {
		switch arg := longForm(command, args[i]); {
		case arg == "--" && command.Name == "fork":
			return slices.Concat(flags, operands, args[i:])
		case arg == "--":
			return slices.Concat(flags, operands, args[i+1:])
		case arg == "-" || !strings.HasPrefix(arg, "-"):
			operands = append(operands, arg)
		case arg == "-h" || arg == "--help":
			return append(args[:start:start], arg)
		case !takesValue(command, arg):
			flags = append(flags, arg)
		case i+1 == len(args):
			return append(flags, arg) // the library reports the missing value
		default:
			flags = append(flags, arg, args[i+1])
			i++
		}
	}
	return append(flags, operands...)
}

// longForm spells a short flag out, since the library refuses a mix of both forms.
func longForm(command *cli.Command, arg string) string {
	short, _, _ := strings.Cut(arg, "=")
	for _, f := range command.Flags {
		if names := f.Names(); len(names) > 1 && short == "-"+names[1] {
			return "--" + names[0] + arg[len(short):]
		}
	}
	return arg
}

func takesValue(command *cli.Command, arg string) bool {
	return slices.ContainsFunc(command.Flags, func(f cli.Flag) bool {
		described, ok := f.(cli.DocGenerationFlag)
		return ok && described.TakesValue() && slices.Contains(f.Names(), strings.TrimLeft(arg, "-"))
	})
}

// once is the value of a flag that looks as if it could be repeated. The library
// would keep only the last.
type once struct {
	value string
	given bool
}

func (o *once) String() string { return o.value }

func (o *once) Set(value string) error {
	if o.given {
		return errors.New("it can be given only once here")
	}
	o.value, o.given = value, true
	return nil
}
