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

func groupFlags(commands []*cli.Command) {
	const many = 12
	for _, command := range commands {
		for _, flag := range command.Flags {
			for heading, names := range flagGroups {
				if len(command.Flags) > many && slices.Contains(strings.Fields(names), flag.Names()[0]) {
					reflect.ValueOf(flag).Elem().FieldByName("Category").SetString(heading) // which every type of flag has
				}
			}
		}
	}
}
