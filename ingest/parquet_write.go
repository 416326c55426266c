package ingest

import (
	"encoding/json/v2"
	"io"

	"trailctl/internal/event"

	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
)

// parquetKey names the file's metadata, a parquetHeader as JSON.
const parquetKey = "trailctl.ingest"

type parquetHeader struct {
	Version    int      `json:"version"`
	Options    Options  `json:"options"`
	Files      int      `json:"files"`
	Incomplete []string `json:"incomplete,omitempty"`
}

const parquetVersion = 2

// A parquetRow is an entry's record, then all that is needed to make it again. Events
// are binary, because a log need not be UTF-8.
type parquetRow struct {
	Time       *int64 `parquet:"ts,optional,timestamp(millisecond)"`
	Server     string `parquet:"server,optional,dict"`
	Tool       string `parquet:"tool,optional,dict"`
	Actor      string `parquet:"actor,optional,dict"`
	ArgsHash   string `parquet:"argsHash,optional,plain,uncompressed"`
	Outcome    string `parquet:"outcome,optional,dict"`
	EventHash  string `parquet:"eventHash,optional,plain,uncompressed"`
	ResultHash string `parquet:"resultHash,optional,plain,uncompressed"`

	ID   string `parquet:"id,optional,plain"`
	File string `parquet:"source_file,optional,dict"`
	Line int64  `parquet:"line,optional"`

	Event        []byte `parquet:"event,optional,plain"`
	Response     []byte `parquet:"response,optional,plain"`
	EventTime    *int64 `parquet:"event_container_ts,optional,timestamp(millisecond)"`
	ResponseTime *int64 `parquet:"response_container_ts,optional,timestamp(millisecond)"`
	EventPart    int32  `parquet:"event_part,optional"`
	ResponsePart int32  `parquet:"response_part,optional"`
	ServerOrigin string `parquet:"server_origin,optional,dict"`
	ActorOrigin  string `parquet:"actor_origin,optional,dict"`
	Host         string `parquet:"container_host,optional,dict"`
	Source       string `parquet:"container_source,optional,dict"`

	Kind            string `parquet:"kind,dict"`
	Method          string `parquet:"method,optional,dict"`
	EventContext    []byte `parquet:"event_context,optional,plain"`
	ResponseContext []byte `parquet:"response_context,optional,plain"`
}

var originNames = []string{event.FromEvent: "event", event.FromContainer: "container", event.FromSession: "session", event.FromOptions: "options"}

// A row group stays in memory until it is complete.
const (
	groupBytes = 16 << 20
	rowBytes   = 256 // about what a row takes beside its events
)

// quickSnappy writes the same format in about half the time, a little larger.
type quickSnappy struct{ compress.Codec }

func (quickSnappy) Encode(dst, src []byte) ([]byte, error) {
	return s2.EncodeSnappy(dst[:cap(dst)], src), nil
}

// A ParquetWriter saves calls and other events, in a file that Read accepts.
// Events hold arguments and results, so keep the file private.
type ParquetWriter struct {
	w        *parquet.GenericWriter[parquetRow]
	header   parquetHeader
	rows     []parquetRow
	size     int    // of the row group so far
	file     string // of the latest row
	contexts []byte // of the rows in hand
}

// NewParquetWriter starts a file for calls that were read with opts.
func NewParquetWriter(w io.Writer, opts Options) *ParquetWriter {
	return &ParquetWriter{
		w: parquet.NewGenericWriter[parquetRow](w, parquet.Compression(quickSnappy{&parquet.Snappy}), parquet.DataPageVersion(1),
			// Bounds would copy whole events into the footer.
			parquet.SkipPageBounds("event"), parquet.SkipPageBounds("response"), parquet.DataPageStatistics(false)),
		header: parquetHeader{Version: parquetVersion, Options: opts},
	}
}

// Write adds a batch that was read from the named input.
func (p *ParquetWriter) Write(input string, batch Batch) error {
	if batch.File != "" {
		input += ": " + batch.File
	}
	if input = clip(input); input != p.file {
		p.file, p.header.Files = input, p.header.Files+1
	}
	for _, entries := range [...][]Call{batch.Calls, batch.Others} {
		for i := range entries {
			c := &entries[i]
			p.rows = append(p.rows, p.rowOf(c))
			if p.size += rowBytes + len(c.Request.Raw) + len(c.Response.Raw); p.size < groupBytes && i < len(entries)-1 {
				continue
			}
			if err := p.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *ParquetWriter) rowOf(c *Call) parquetRow {
	r := &c.Record
	return parquetRow{
		Time: millisIf(r.Time.Valid, &r.Time), Server: r.Server, Tool: r.Tool, Actor: r.Actor, ArgsHash: r.ArgsHash,
		Outcome: string(r.Outcome), EventHash: r.EventHash.String(), ResultHash: r.ResultHash.String(),
		ID: c.ID, File: p.file, Line: c.Line(),
		Event: c.Request.Raw, EventTime: millisIf(c.Request.TimeOrigin == event.FromContainer, &c.Request.Time),
		Response: c.Response.Raw, ResponseTime: millisIf(c.Response.TimeOrigin == event.FromContainer, &c.Response.Time),
		EventPart: int32(c.Request.Part), ResponsePart: int32(c.Response.Part),
		ServerOrigin: originNames[c.Origins.Server], ActorOrigin: originNames[c.Origins.Actor],
		Host: c.Stream.Host, Source: c.Stream.Source,
		Kind: c.Kind.String(), Method: c.Method, EventContext: p.contextOf(&c.Request), ResponseContext: p.contextOf(&c.Response),
	}
}

// contextOf returns an event's context and the time that it took from its neighbour, or nil for neither.
func (p *ParquetWriter) contextOf(e *Event) []byte {
	var near Time
	if e.TimeOrigin == event.FromNeighbour {
		near = e.Time
	} else if len(e.Context) == 0 {
		return nil
	}
	start := len(p.contexts)
	p.contexts = event.AppendTime(event.AppendContext(p.contexts, e.Context), near)
	return p.contexts[start:]
}

func (p *ParquetWriter) flush() error {
	_, err := p.w.Write(p.rows)
	clear(p.rows) // or they would keep their batch in memory
	if p.rows, p.contexts = p.rows[:0], p.contexts[:0]; err != nil || p.size < groupBytes {
		return err
	}
	p.size = 0
	return p.w.Flush()
}

func millisIf(set bool, t *Time) *int64 {
	if !set {
		return nil
	}
	return &t.Millis
}

// Close ends the file. It keeps why any of the sources was not whole, so that
// saving an incomplete export does not make it look complete.
func (p *ParquetWriter) Close(sources []Source) error {
	for _, s := range sources {
		p.header.Incomplete = append(p.header.Incomplete, s.Incomplete...)
	}
	for i := range p.header.Incomplete {
		p.header.Incomplete[i] = clip(p.header.Incomplete[i])
	}
	header, err := json.Marshal(p.header)
	if err != nil {
		return err
	}
	p.w.SetKeyValueMetadata(parquetKey, string(header))
	return p.w.Close()
}
