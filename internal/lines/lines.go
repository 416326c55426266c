// Package lines reads a stream of long lines in batches.
package lines

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Line is a line that is not blank, without its ending.
type Line struct {
	Number int64 // from 1
	Text   []byte
}

// Batches yields the lines that each read of r completes, so a program that
// writes one line and waits gets its answer. An error comes last, and names
// its line. When ctx ends it stops at once, even in a read that waits.
func Batches(ctx context.Context, r io.Reader, maxLine int) iter.Seq2[[]Line, error] {
	return func(yield func([]Line, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		s := &splitter{ctx: ctx, from: r, out: make(chan []Line)}
		done := make(chan error, 1)
		go func() { done <- s.split(maxLine) }()
		for {
			select {
			case batch := <-s.out:
				if !yield(batch, nil) {
					return
				}
			case err := <-done:
				if err != nil {
					yield(nil, err)
				}
				return
			case <-ctx.Done():
				yield(nil, ctx.Err())
				return
			}
		}
	}
}

type splitter struct {
	ctx   context.Context
	from  io.Reader
	batch []Line
	out   chan []Line
}

func (s *splitter) flush() error {
	if len(s.batch) == 0 {
		return s.ctx.Err()
	}
	select {
	case s.out <- s.batch:
		s.batch = nil
		return nil
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
}

// Read hands over the lines so far before it reads, since the read may block.
func (s *splitter) Read(p []byte) (int, error) {
	if err := s.flush(); err != nil {
		return 0, err
	}
	return s.from.Read(p)
}

func (s *splitter) split(maxLine int) error {
	text := bufio.NewReader(transform.NewReader(bufio.NewReaderSize(s, 1<<20), unicode.BOMOverride(transform.Nop)))
	var line []byte
	number := int64(1)
	for {
		part, err := text.ReadSlice('\n')
		line = append(line, part...)
		if len(line) > maxLine+len("\r\n") {
			err = fmt.Errorf("over the limit of %d MiB", maxLine>>20)
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case err != nil && !errors.Is(err, io.EOF):
			return errors.Join(s.flush(), fmt.Errorf("line %d: %w", number, err))
		}
		if line = bytes.Trim(line, " \t\r\n"); len(line) > 0 {
			s.batch = append(s.batch, Line{number, line})
		}
		if err != nil { // the end of the input
			return s.flush()
		}
		line = nil
		number++
	}
}
