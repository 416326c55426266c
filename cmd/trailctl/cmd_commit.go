package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/urfave/cli/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"trailctl/commit"
)

func init() { commands = append(commands, commitCommand()) }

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

	batches := make(chan lineBatch) // lets an interrupt end a read that is waiting
	go readLineBatches(c.Context, os.Stdin, batches)
	for {
		select {
		case <-c.Done():
			return c.Err()
		case batch := <-batches:
			if err := w.write(batch.lines); err != nil {
				return err
			}
			if errors.Is(batch.err, io.EOF) {
				return w.finish()
			}
			if batch.err != nil {
				return batch.err
			}
		}
	}
}

type numberedLine struct {
	number int
	text   []byte
}

// A lineBatch is the lines that one read completed. The last batch has an error.
type lineBatch struct {
	lines []numberedLine
	err   error
}

// readLineBatches sends what it has before each read, so that a program that
// writes one line and waits gets its answer.
func readLineBatches(ctx context.Context, in io.Reader, batches chan<- lineBatch) {
	var batch lineBatch
	send := func() {
		select {
		case batches <- batch:
		case <-ctx.Done():
		}
		batch = lineBatch{}
	}
	text := transform.NewReader(in, unicode.BOMOverride(transform.Nop))
	scanner := bufio.NewScanner(readerFunc(func(p []byte) (int, error) {
		if len(batch.lines) > 0 {
			send()
		}
		return text.Read(p)
	}))
	scanner.Buffer(nil, commit.MaxBytes+len("\r\n"))
	scanner.Split(scanLongLines())
	number := 1
	for ; scanner.Scan(); number++ {
		if len(bytes.TrimSpace(scanner.Bytes())) > 0 {
			batch.lines = append(batch.lines, numberedLine{number, bytes.Clone(scanner.Bytes())})
		}
	}
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		batch.err = badLine(number, fmt.Errorf("over the limit of %d bytes in a document", commit.MaxBytes))
	case err != nil:
		batch.err = fmt.Errorf("standard input, line %d: %w", number, err)
	default:
		batch.err = io.EOF
	}
	send()
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// scanLongLines is bufio.ScanLines, except that it does not search a line from
// its start after every read, which takes quadratic time.
func scanLongLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}

type resultWriter struct {
	out        *bufio.Writer
	maxDepth   int
	randomness func() commit.Randomness
	written    int
}

func (w *resultWriter) write(lines []numberedLine) error {
	docs := make([]commit.Document, len(lines))
	for i, line := range lines {
		docs[i] = commit.Document{JSON: line.text, Randomness: w.randomness(), MaxDepth: w.maxDepth}
	}
	results, err := commit.DeepAll(docs)
	if bad, ok := errors.AsType[*commit.DocumentError](err); ok {
		if err := w.write(lines[:bad.Index]); err != nil {
			return err
		}
		return badLine(lines[bad.Index].number, bad.Err)
	}
	for i, result := range results {
		for _, sentence := range commit.Unbound(lines[i].text) {
			sayf("trailctl: standard input, line %d: %s", lines[i].number, sentence)
		}
		if err := result.WriteJSON(w.out); err != nil {
			return err
		}
		_ = w.out.WriteByte('\n') // Flush reports an error
	}
	w.written += len(results)
	return w.out.Flush()
}

func (w *resultWriter) finish() error {
	if w.written == 0 {
		return errors.New("no documents on standard input; give one JSON value a line")
	}
	return nil
}

func badLine(number int, cause error) error {
	return fmt.Errorf("standard input, line %d: %w; give one JSON value a line, within the limits, and run again from there", number, cause)
}
