package ingest

import (
	"context"
	"io"

	"trailctl/ingest/internal/container"
)

// HeadSize is how much of a log's start says what kind of log it is.
const HeadSize = container.HeadSize

// A Tail is the part of a log's content that comes after what was read before.
type Tail struct {
	From    Resume
	Head    []byte // the content's first HeadSize bytes, unless From is its start
	Growing bool   // its writer may not have finished its last line
}

// A Resume says where the reading of a log goes on once it has grown. The zero Resume is its start.
type Resume struct {
	Offset int64 `json:"offset"` // in its content
	Line   int64 `json:"line"`

	// Done is where the entries that were read end. It is past Offset in an open
	// JSON array, and while a split line waits for its last piece.
	Done int64 `json:"done"`

	Time Time `json:"time,omitzero"` // of the last event, for those after it that have none

	servers map[uint64]string // by stream, the name that its server gave itself
	started startedCalls
}

func (t *Tail) stream(text io.Reader) container.Stream {
	if t == nil {
		return container.Stream{Reader: text}
	}
	return container.Stream{Reader: text, Growing: t.Growing, Followed: true,
		From: container.Mark{Offset: t.From.Offset, Line: t.From.Line}, Head: t.Head}
}

// next returns from where the input goes on, once size bytes of it were split.
func (c *collector) next(split container.Summary, size int64) Resume {
	rest := split.Rest
	if rest.Line == 0 { // Parquet
		rest.Offset = size
	}
	done := max(c.from.Done, split.Whole, rest.Offset)
	for _, piece := range c.joiner.unfinished { // these are read again
		if split.Nested { // reading cannot start inside an array
			piece = container.Mark{Offset: c.from.Offset, Line: c.from.Line}
		}
		if piece.Offset < rest.Offset {
			rest = piece
		}
	}
	return Resume{Offset: rest.Offset, Line: rest.Line, Done: done, Time: c.lastTime, servers: c.pairer.servers, started: c.pairer.started}
}

// Content is a log decompressed and in UTF-8. Compressed data that is cut off just ends.
type Content struct {
	io.Reader
	Plain bool // it is the bytes as they are stored
	Close func()
}

// OpenContent reads a log's stored bytes.
func OpenContent(ctx context.Context, stored io.Reader) (Content, error) {
	c := plainContent(newMeter(ctx, stored))
	err := c.decode()
	return Content{c, len(c.encoding) == 0 && !c.macLines, c.close}, err
}
