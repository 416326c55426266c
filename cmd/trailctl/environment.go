package main

import (
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// A longLived is a flag that can come from the environment. No flag that narrows
// a check can, since a forgotten variable would hide findings.
type longLived struct {
	name string
	with string // if the command has this flag too, the variable counts only when that is given
	not  string // the commands that ignore the variable, separated by spaces
}

var longLivedFlags = []longLived{
	{name: "vault"}, {name: "registry"}, {name: "trail"}, {name: "signer"}, {name: "cache"}, {name: "max-lag"},
	{name: "key", not: "export"}, // where it would put the arguments into receipts
	{name: "holder", not: "rekey"}, {name: "issuer-key"}, {name: "issuer", with: "init"}, {name: "public-actors", with: "init"},
	{name: "checkpoint-only"}, {name: "chain-id"}, {name: "calls-per-key"}, {name: "rate"}, {name: "max-time"},
	{name: "replica"}, {name: "lock"}, {name: "max-age"},
	{name: "timezone"}, {name: "map"}, {name: "set"}, {name: "shapes"}, {name: "drop"},
	{name: "splunk"}, {name: "search", with: "splunk"}, {name: "ca-cert", with: "splunk"},
	{name: "splunk-fingerprint", with: "splunk"}, {name: "splunk-timeout", with: "splunk"},
	{name: "every", with: "follow"}, {name: "listen", with: "follow", not: "record serve"},
}

func (l longLived) variable() string {
	return "TRAILCTL_" + strings.ToUpper(strings.ReplaceAll(l.name, "-", "_"))
}

// fromEnvironment returns the flags that variables add to those given. Files that are named take the place of Splunk.
func fromEnvironment(command *cli.Command, given map[cli.Flag]bool, hasFiles bool) (flags []string) {
	for _, l := range longLivedFlags {
		flag, with := flagNamed(command, l.name), flagNamed(command, l.with)
		value, isSet := os.LookupEnv(l.variable())
		if !isSet || flag == nil || given[flag] || with != nil && !given[with] ||
			slices.Contains(strings.Fields(l.not), command.Name) || l.name == "splunk" && hasFiles {
			continue
		}
		values := []string{value}
		if _, repeats := flag.(*cli.StringSliceFlag); repeats {
			values = strings.Split(value, "\n")
		}
		for _, value := range values {
			flags = append(flags, "--"+l.name+"="+value)
		}
		given[flag] = true
	}
	return flags
}
