package main

import (
	"github.com/urfave/cli/v2"
)

func vaultFlag() cli.Flag {
	return &cli.StringFlag{Name: "vault", Usage: "the vault's folder, `DIR`"}
}
