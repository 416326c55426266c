package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// flagsFirst moves a command's flags ahead of its file names, because the
// parser stops at the first name. Whatever follows "--" stays as it is.
//
// Flags that are not given come from the environment.
//
// A flag that takes one value is an error if it is given twice. The parser would
// keep the last, and so could check another vault or time than a script means.
func flagsFirst(app *cli.App, args []string) ([]string, error) {
	if len(args) < 2 || args[len(args)-1] == "--generate-bash-completion" {
		return args, nil
	}
	command, start := app.Command(args[1]), 2
	if command != nil && len(command.Subcommands) > 0 {
		if len(args) == 2 {
			return args, nil
		}
		command, start = command.Command(args[2]), 3
	}
	if command == nil {
		return args, nil
	}
	flags, names := slices.Clone(args[:start]), []string{"--"}
	given := map[cli.Flag]bool{}
	for rest := args[start:]; len(rest) > 0; rest = rest[1:] {
		arg := rest[0]
		if arg == "--" {
			names = append(names, rest[1:]...)
			break
		}
		if arg == "-" || !strings.HasPrefix(arg, "-") {
			names = append(names, arg)
			continue
		}
		flags = append(flags, arg)
		name, _, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		flag := flagNamed(command, name)
		_, isSwitch := flag.(*cli.BoolFlag)
		if _, repeats := flag.(*cli.StringSliceFlag); flag != nil && given[flag] && !repeats && !isSwitch {
			return nil, fmt.Errorf("--%s is given twice, and takes one value; drop one", name)
		}
		given[flag] = true
		switch {
		case flag == nil || isSwitch || hasValue:
		case len(rest) == 1:
			return flags, nil // the parser reports the missing value
		default:
			rest = rest[1:]
			flags = append(flags, rest[0])
		}
	}
	return slices.Concat(flags, fromEnvironment(command, given, len(names) > 1), names), nil
}

func flagNamed(command *cli.Command, name string) cli.Flag {
	for _, f := range command.Flags {
		if slices.Contains(f.Names(), name) {
			return f
		}
	}
	return nil
}
