package main

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// flagGroups are the headings under which a long help lists flags. A command's other flags come first.
var flagGroups = map[string]string{
	"Choosing calls": "since until server host tool actor outcome id match calls-only",
	"Following":      "follow every listen",
	"Making a vault": "init issuer public-actors continues",
	"Output":         "out format force summary json all",
	"Reading logs":   "map set timezone shapes drop",
	"Sending":        "checkpoint-only chain-id issuer-key calls-per-key rate max-time replica lock",
	"Splunk":         "splunk search ca-cert splunk-fingerprint splunk-timeout",
	"Trust":          "registry trail trust-before signer max-lag cache each",
}

// repetition is how the library shows that a flag can be repeated. Each flag's own text says so.
var repetition = regexp.MustCompile(` \[ -.* \]\t`)

func init() {
	plain := cli.FlagStringer
	cli.FlagStringer = func(f cli.Flag) string { return repetition.ReplaceAllString(plain(f), "\t") }
}

// listedBeside moves a flag to the heading of another one, in a command that has both.
var listedBeside = map[string]string{"reason": "continues", "holder": "init", "rate": "max-lag"}

// groupFlags gives headings to the commands that have many flags.
func groupFlags(commands []*cli.Command) {
	const many = 12
	for _, command := range commands {
		if len(command.Flags) <= many {
			continue
		}
		for _, flag := range command.Flags {
			// Every type of flag has this field, and none has a method to set it.
			reflect.ValueOf(flag).Elem().FieldByName("Category").SetString(headingOf(command, flag.Names()[0]))
		}
	}
}

func headingOf(command *cli.Command, flag string) string {
	if other := listedBeside[flag]; flagNamed(command, other) != nil {
		flag = other
	}
	for heading, names := range flagGroups {
		if slices.Contains(strings.Fields(names), flag) {
			return heading
		}
	}
	return ""
}
