package ingest

import (
	"encoding/json/v2"
	"io"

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

// A parquetRow is a record, then all that is needed to make it again. Events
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
}

var originNames = []string{FromEvent: "event", FromContainer: "container", FromSession: "session", FromOptions: "options"}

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

// A ParquetWriter saves calls with their events, in a file that Read accepts.
// Events hold arguments and results, so keep the file private.
type ParquetWriter struct {
	w      *parquet.GenericWriter[parquetRow]
	header parquetHeader
	rows   []parquetRow
	size   int // of the row group so far
}

// NewParquetWriter starts a file for calls that were read with opts.
func NewParquetWriter(w io.Writer, opts Options) *ParquetWriter {
	return &ParquetWriter{
		w: parquet.NewGenericWriter[parquetRow](w, parquet.Compression(quickSnappy{&parquet.Snappy}), parquet.DataPageVersion(1),
			// Bounds would copy whole events into the footer.
			parquet.SkipPageBounds("event"), parquet.SkipPageBounds("response"), parquet.DataPageStatistics(false)),
		header: parquetHeader{Version: 1, Options: opts},
	}
}

// Write adds calls that were read from the named input.
func (p *ParquetWriter) Write(input string, calls []Call) error {
	for i := range calls {
		c := &calls[i]
		r := &c.Record
		p.rows = append(p.rows, parquetRow{
			Time: millisIf(r.Time.Valid, &r.Time), Server: r.Server, Tool: r.Tool, Actor: r.Actor, ArgsHash: r.ArgsHash,
			Outcome: string(r.Outcome), EventHash: r.EventHash.String(), ResultHash: r.ResultHash.String(),
			ID: c.ID, File: clip(input), Line: c.Line(),
			Event: c.Request.Raw, EventTime: millisIf(c.Request.Borrowed, &c.Request.Time),
			Response: c.Response.Raw, ResponseTime: millisIf(c.Response.Borrowed, &c.Response.Time),
			EventPart: int32(c.Request.Part), ResponsePart: int32(c.Response.Part),
			ServerOrigin: originNames[c.Origins.Server], ActorOrigin: originNames[c.Origins.Actor],
			Host: c.Stream.Host, Source: c.Stream.Source,
		})
		if p.size += rowBytes + len(c.Request.Raw) + len(c.Response.Raw); p.size < groupBytes && i < len(calls)-1 {
			continue
		}
		if err := p.flush(); err != nil {
			return err
		}
	}
	return nil
}

func (p *ParquetWriter) flush() error {
	_, err := p.w.Write(p.rows)
	if p.rows = p.rows[:0]; err != nil || p.size < groupBytes {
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
	p.header.Files = len(sources)
	for _, s := range sources {
		p.header.Incomplete = append(p.header.Incomplete, s.Incomplete...)
		if s.Unrecognised != "" {
			p.header.Incomplete = append(p.header.Incomplete, s.Name+": no tool call was recognised")
		}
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
