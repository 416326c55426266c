package trail

import (
	"slices"
	"time"

	"trailctl/ingest"
	"trailctl/seal"
)

// Every block and segment of a run is full, but for the last.
const (
	BlockCalls    = 1024
	SegmentBlocks = 64
	SegmentCalls  = BlockCalls * SegmentBlocks
	MaxRunCalls   = 1 << 40
)

// A Manifest describes a run. Its checkpoint holds the hash of its stored bytes.
type Manifest struct {
	SettingsHash   ingest.Hash    `json:"settingsHash"` // of vault.json
	CreatedAt      time.Time      `json:"createdAt"`
	Version        string         `json:"version"` // of trailctl
	Holder         seal.PublicKey `json:"holder"`
	CheckpointOnly bool           `json:"checkpointOnly"`
	ChainID        int64          `json:"chainId,omitzero"`
	Reading        ingest.Options `json:"reading,omitzero"`
	Sources        []Source       `json:"sources"`
	Servers        []Server       `json:"servers"`
	Segments       []Segment      `json:"segments"`

	// Past is the span of the run's calls, less any dated over a day after the
	// run, as are the Servers' spans. One wrong clock must not make all later
	// calls look late, or a silent server look alive.
	Past Span `json:"past"`
}

// Span returns the span of the run's calls.
func (m *Manifest) Span() (span Span) {
	for i := range m.Segments {
		span.Join(m.Segments[i].Span)
	}
	return span
}

// Tree builds the tree over the run's segments.
func (m *Manifest) Tree() Tree {
	roots := make([]ingest.Hash, len(m.Segments))
	for i := range m.Segments {
		roots[i] = m.Segments[i].Root
	}
	return NewTree(roots)
}

// A Source is one input of a run.
type Source struct {
	Name    string      `json:"name"`
	Bytes   int64       `json:"bytes"`
	SHA256  ingest.Hash `json:"sha256"`
	Format  string      `json:"format"`
	Calls   int64       `json:"calls"`
	Skipped int64       `json:"skipped"`

	// An input with calls that have no time also records how far its content
	// was read, so that the same file, grown longer, adds only its new calls.
	ReadBytes  int64       `json:"readBytes,omitzero"`
	ReadSHA256 ingest.Hash `json:"readSha256,omitzero"`
}

// A Server sums up one server's calls.
type Server struct {
	Name  string `json:"name"`
	Calls int64  `json:"calls"`
	Span  Span   `json:"span"`
}

// A Segment describes one Parquet file of calls.
type Segment struct {
	Extent
	SHA256      ingest.Hash `json:"sha256"`
	IndexSHA256 ingest.Hash `json:"indexSha256"`
}

// An Index lists a segment's blocks. It is a file of its own, so that a large
// vault costs no more to open than a small one.
type Index struct {
	Blocks []Block `json:"blocks"`
}

// Tree builds the tree over the segment's blocks.
func (x *Index) Tree() Tree {
	roots := make([]ingest.Hash, len(x.Blocks))
	for i := range x.Blocks {
		roots[i] = x.Blocks[i].Root
	}
	return NewTree(roots)
}

// A Block describes the calls that are stored and checked together.
type Block struct {
	Extent
	Digest ingest.Hash `json:"digest"` // of every column but the sealed record, which docHash binds
	Packs  []Pack      `json:"packs"`
}

// A Pack is the events of some consecutive calls, compressed and then sealed.
type Pack struct {
	Calls  int         `json:"calls"`
	Size   int64       `json:"size"` // before compression
	Offset int64       `json:"offset"`
	Bytes  int64       `json:"bytes"`
	SHA256 ingest.Hash `json:"sha256"`
}

// An Extent says enough of a block or a segment to tell whether a search must open it.
type Extent struct {
	Calls   int64       `json:"calls"`
	Root    ingest.Hash `json:"root"`
	Span    Span        `json:"span"`             // of requests and responses
	Untimed bool        `json:"untimed,omitzero"` // some event has no time

	// Servers is complete unless AnyServer is set: there are too many, or some
	// name is not the event's own, and another log may give another.
	Servers   []string `json:"servers,omitempty"`
	AnyServer bool     `json:"anyServer,omitzero"`
}

const maxListedServers = 32

// Add counts a call in.
func (e *Extent) Add(c *Call) {
	e.Calls++
	for _, half := range Halves(&c.Record, &c.Hints) {
		e.Span.Add(half.Time)
		e.Untimed = e.Untimed || !half.Time.Valid && !half.Hash.IsZero()
	}
	e.addServer(c.Record.Server, c.Record.Server == "" || c.Hints.Origins.Server != ingest.FromEvent)
}

func (e *Extent) addServer(name string, unsure bool) {
	switch {
	case e.AnyServer:
	case !unsure && slices.Contains(e.Servers, name):
	case unsure || len(e.Servers) == maxListedServers:
		e.Servers, e.AnyServer = nil, true
	default:
		e.Servers = append(e.Servers, name)
	}
}
