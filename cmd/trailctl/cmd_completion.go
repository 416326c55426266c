package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"
)

// The script passes on only the command's name, so that completing never runs anything.
const bashCompletion = `_trailctl() {
  local word=${COMP_WORDS[COMP_CWORD]} command=()
  if (( COMP_CWORD > 1 )); then
    [[ ${COMP_WORDS[1]} == -* ]] && return
    command=("${COMP_WORDS[1]}")
    [[ ${COMP_WORDS[1]} == registry && ${COMP_WORDS[2]} == serve ]] && command+=(serve)
  fi
  [[ $word == -* ]] && command+=(-)
  COMPREPLY=($(compgen -W "$(SHELL=bash trailctl "${command[@]}" --generate-bash-completion 2>/dev/null)" -- "$word"))
}
complete -o default -F _trailctl trailctl
`

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:      "completion",
		Usage:     "print a script that completes commands and flags",
		ArgsUsage: "bash|zsh|fish",
		Description: `Example:
  eval "$(trailctl completion bash)"

Exit codes: 0 printed; 2 no such shell.`,
		Action: runCompletion,
	}
}

func runCompletion(c *cli.Context) (err error) {
	script := bashCompletion
	switch c.Args().First() {
	case "bash":
	case "zsh":
		script = "autoload -Uz compinit bashcompinit\n(( $+functions[compdef] )) || compinit\nbashcompinit\n" + script
	case "fish":
		script, err = c.App.ToFishCompletion()
	default:
		err = errors.New("name a shell: bash, zsh or fish")
	}
	if err == nil {
		_, err = fmt.Print(script)
	}
	return err
}
