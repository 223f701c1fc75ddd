package cli

import "github.com/urfave/cli/v2"

// A choiceFlag stands alone or takes a word after "=". It never takes the next
// argument, which may be the command.
type choiceFlag struct{ *cli.GenericFlag }

func newChoiceFlag(name, usage string) choiceFlag {
	return choiceFlag{&cli.GenericFlag{Name: name, Usage: usage, Value: new(choice)}}
}

func (choiceFlag) TakesValue() bool { return false }

func (f choiceFlag) String() string { return cli.FlagStringer(f) }

// A choice is "true" if the flag stood alone.
type choice string

func (c *choice) Set(word string) error {
	*c = choice(word)
	return nil
}

func (c *choice) String() string { return string(*c) }

func (*choice) IsBoolFlag() bool { return true }
