package vault

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"sync"
	"unsafe"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress/zstd"

	"trailctl/ingest"
	"trailctl/internal/trail"
)

type call = trail.Call

// A column is one field of a call as Parquet holds it. An empty or zero field is null.
type column struct {
	name string
	node parquet.Node
	get  func(*call) parquet.Value
	set  func(*call, parquet.Value) // never given a null, and may keep a byte array
}

const (
	seqColumn    = "seq"
	sealedColumn = "sealed"
)

// columns lists a segment's columns. Their order is part of a block's digest.
var columns = sync.OnceValue(func() []column {
	return []column{
		instant("ts", func(c *call) *ingest.Time { return &c.Record.Time }),
		label("server", func(c *call) *string { return &c.Record.Server }),
		label("tool", func(c *call) *string { return &c.Record.Tool }),
		label("actor", func(c *call) *string { return &c.Record.Actor }),
		text("argsHash", func(c *call) *string { return &c.Record.ArgsHash }),
		label("outcome", func(c *call) *string { return (*string)(&c.Record.Outcome) }),
		optionalHash("eventHash", func(c *call) *ingest.Hash { return &c.Record.EventHash }),
		optionalHash("resultHash", func(c *call) *ingest.Hash { return &c.Record.ResultHash }),
		fixed("randomness", func(c *call) []byte { return c.Randomness[:] }),
		fixed("root", func(c *call) []byte { return c.Root[:] }),
		fixed("docHash", func(c *call) []byte { return c.DocHash[:] }),
		{sealedColumn, parquet.Encoded(parquet.Leaf(parquet.ByteArrayType), &parquet.Plain),
			func(c *call) parquet.Value { return parquet.ByteArrayValue(c.Sealed) },
			func(c *call, v parquet.Value) { c.Sealed = v.ByteArray() }},
		label("source", func(c *call) *string { return &c.Source }),
		number("line", func(c *call) *int64 { return &c.Line }),
		number(seqColumn, func(c *call) *int64 { return &c.Seq }),
		text("callId", func(c *call) *string { return &c.Hints.ID }),
		label("containerHost", func(c *call) *string { return &c.Hints.Stream.Host }),
		label("containerSource", func(c *call) *string { return &c.Hints.Stream.Source }),
		instant("resultTs", func(c *call) *ingest.Time { return &c.Hints.ResultTime }),
		number("cutAt", func(c *call) *int64 { return &c.Hints.CutAt }),
		{"origins", parquet.Encoded(parquet.Int(64), &parquet.DeltaBinaryPacked), getOrigins, setOrigins},
	}
})

// The origins column has two bits each for server and actor, and one for each half's time.
func getOrigins(c *call) parquet.Value {
	bits := int64(c.Hints.Origins.Server) | int64(c.Hints.Origins.Actor)<<2
	if c.Hints.TimeBorrowed {
		bits |= 1 << 4
	}
	if c.Hints.ResultBorrowed {
		bits |= 1 << 5
	}
	return parquet.Int64Value(bits)
}

func setOrigins(c *call, v parquet.Value) {
	bits := v.Int64()
	c.Hints.Origins = ingest.Origins{Server: ingest.Origin(bits & 3), Actor: ingest.Origin(bits >> 2 & 3)}
	c.Hints.TimeBorrowed, c.Hints.ResultBorrowed = bits&(1<<4) != 0, bits&(1<<5) != 0
}

var quickZstd = &zstd.Codec{Level: zstd.SpeedFastest}

// label is text with few distinct values.
func label(name string, field func(*call) *string) column {
	c := text(name, field)
	c.node = parquet.Optional(parquet.Encoded(parquet.String(), &parquet.RLEDictionary))
	return c
}

func text(name string, field func(*call) *string) column {
	return column{name, parquet.Optional(parquet.Compressed(parquet.Encoded(parquet.String(), &parquet.Plain), quickZstd)),
		func(c *call) parquet.Value {
			s := *field(c)
			if s == "" {
				return parquet.NullValue()
			}
			return parquet.ByteArrayValue(unsafe.Slice(unsafe.StringData(s), len(s))) // a Value is only read
		},
		func(c *call, v parquet.Value) {
			*field(c) = unsafe.String(unsafe.SliceData(v.ByteArray()), len(v.ByteArray()))
		}}
}

func number(name string, field func(*call) *int64) column {
	return column{name, parquet.Encoded(parquet.Int(64), &parquet.DeltaBinaryPacked),
		func(c *call) parquet.Value { return parquet.Int64Value(*field(c)) },
		func(c *call, v parquet.Value) { *field(c) = v.Int64() }}
}

func instant(name string, field func(*call) *ingest.Time) column {
	return column{name, parquet.Optional(parquet.Encoded(parquet.Timestamp(parquet.Millisecond), &parquet.DeltaBinaryPacked)),
		func(c *call) parquet.Value {
			if !field(c).Valid {
				return parquet.NullValue()
			}
			return parquet.Int64Value(field(c).Millis)
		},
		func(c *call, v parquet.Value) { *field(c) = ingest.Time{Millis: v.Int64(), Valid: true} }}
}

func fixed(name string, field func(*call) []byte) column {
	return column{name, parquet.Leaf(parquet.FixedLenByteArrayType(len(field(new(call))))),
		func(c *call) parquet.Value { return parquet.FixedLenByteArrayValue(field(c)) },
		func(c *call, v parquet.Value) {
			if len(v.ByteArray()) == len(field(c)) {
				copy(field(c), v.ByteArray())
			}
		}}
}

func optionalHash(name string, field func(*call) *ingest.Hash) column {
	c := fixed(name, func(c *call) []byte { return field(c)[:] })
	c.node = parquet.Optional(c.node)
	c.get = func(c *call) parquet.Value {
		if field(c).IsZero() {
			return parquet.NullValue()
		}
		return parquet.FixedLenByteArrayValue(field(c)[:])
	}
	return c
}

// inOrder is a group that keeps its columns' order, where parquet.Group sorts them.
type inOrder struct{ parquet.Group }

func (g inOrder) Fields() []parquet.Field {
	sorted := g.Group.Fields()
	var fields []parquet.Field
	for _, c := range columns() {
		fields = append(fields, sorted[slices.IndexFunc(sorted, func(f parquet.Field) bool { return f.Name() == c.name })])
	}
	return fields
}

func schema() *parquet.Schema {
	group := parquet.Group{}
	for _, c := range columns() {
		group[c.name] = c.node
	}
	return parquet.NewSchema("call", inOrder{group})
}

// digest hashes a block row by row. Each value stands behind its length, as four
// bytes, little-endian like the numbers. A null has no bytes.
func digest(calls []call) ingest.Hash {
	sum := sha256.New()
	plain := slices.DeleteFunc(slices.Clone(columns()), func(c column) bool { return c.name == sealedColumn })
	var row []byte
	for i := range calls {
		row = row[:0]
		for _, c := range plain {
			start := len(row)
			row = c.get(&calls[i]).AppendBytes(append(row, 0, 0, 0, 0))
			binary.LittleEndian.PutUint32(row[start:], uint32(len(row)-start-4))
		}
		sum.Write(row)
	}
	return ingest.Hash(sum.Sum(nil))
}
