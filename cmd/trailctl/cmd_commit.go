package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"trailctl/commit"
	"trailctl/internal/lines"
)

func commitCommand() *cli.Command {
	return &cli.Command{
		Name:  "commit",
		Usage: "compute Lemma's commitDeep for each JSON line on standard input",
		Description: `Prints one line for each document, in the shape of the SDK's result. A result
reveals its whole document: publish only the root. Parts of a document that
its root does not bind, such as an empty array, are named on standard error.
A bad line stops the command, after the results of the lines before it.

Example:
  echo '{"tool":"search"}' | trailctl commit

Exit codes: 0 every document committed; 2 a bad line, no documents, or could not run.`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "randomness", Usage: "blind every document with `HEX`", DefaultText: "31 fresh bytes for each"},
			&cli.IntFlag{Name: "max-depth", Usage: "pad each tree to at least 2^`N` leaves"},
		},
		Action: runCommit,
	}
}

func runCommit(c *cli.Context) error {
	if c.NArg() > 1 || c.NArg() == 1 && c.Args().First() != "-" {
		return errors.New("commit reads standard input; run trailctl commit < FILE")
	}
	w := resultWriter{out: bufio.NewWriterSize(os.Stdout, 1<<16), maxDepth: c.Int("max-depth"), randomness: commit.NewRandomness}
	if w.maxDepth < 0 || w.maxDepth > commit.MaxTreeDepth {
		return fmt.Errorf("--max-depth %d is outside the limits; give 0 to %d", w.maxDepth, commit.MaxTreeDepth)
	}
	if c.IsSet("randomness") {
		fixed, err := commit.ParseRandomness(c.String("randomness"))
		if err != nil {
			return fmt.Errorf("--randomness: %w; leave the flag out for fresh randomness", err)
		}
		w.randomness = func() commit.Randomness { return fixed }
	}

	for batch, err := range lines.Batches(c.Context, os.Stdin, commit.MaxBytes) {
		if err != nil {
			return fmt.Errorf("standard input, %w", err)
		}
		if err := w.write(batch); err != nil {
			return err
		}
	}
	if w.written == 0 {
		return errors.New("no documents on standard input; give one JSON value a line")
	}
	return nil
}

type resultWriter struct {
	out        *bufio.Writer
	maxDepth   int
	randomness func() commit.Randomness
	written    int
}

func (w *resultWriter) write(batch []lines.Line) error {
	docs := make([]commit.Document, len(batch))
	for i, line := range batch {
		docs[i] = commit.Document{JSON: line.Text, Randomness: w.randomness(), MaxDepth: w.maxDepth}
	}
	results, err := commit.DeepAll(docs)
	if bad, ok := errors.AsType[*commit.DocumentError](err); ok {
		if err := w.write(batch[:bad.Index]); err != nil {
			return err
		}
		return fmt.Errorf("standard input, line %d: %w; give one JSON value a line, within the limits, and run again from there",
			batch[bad.Index].Number, bad.Err)
	}
	for i, result := range results {
		for _, sentence := range commit.Unbound(batch[i].Text) {
			sayf("trailctl: standard input, line %d: %s", batch[i].Number, sentence)
		}
		if err := result.WriteJSON(w.out); err != nil {
			return err
		}
		_ = w.out.WriteByte('\n') // Flush reports an error
	}
	w.written += len(results)
	return w.out.Flush()
}
