package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"trailctl/internal/keyfile"
)

func keygenCommand() *cli.Command {
	return &cli.Command{
		Name:  "keygen",
		Usage: "write a private key and print its public key",
		Description: `Writes a new secp256k1 private key as hex, readable by you alone. An existing
file is never replaced. The public key goes to standard output, for --holder
or --recipient.

Example:
  trailctl keygen --out holder.key > holder.pub

Exit codes: 0 written; 2 could not run.`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "out", Usage: "write the private key to `FILE`", TakesFile: true},
		},
		Action: func(c *cli.Context) error {
			path := c.String("out")
			if path == "" || path == "-" || c.Args().Present() {
				return errors.New("keygen writes the private key to one new file; name it with --out FILE")
			}
			key, err := keyfile.Create(path)
			if err != nil {
				return err
			}
			sayf("Wrote the private key to %s (signing address %s). Back it up: nothing else opens what is sealed to it.", path, key.Address())
			_, err = fmt.Println(key.Public())
			return err
		},
	}
}
