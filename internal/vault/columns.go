package vault

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"

	"trailctl/internal/event"
	"trailctl/internal/trail"
)

type entry = trail.Entry

// A column is one field of an entry as Parquet holds it. An empty or zero field is null.
type column struct {
	name string
	node parquet.Node
	get  func(*entry) parquet.Value
	set  func(*entry, parquet.Value) // never given a null, and may keep a byte array
}

const (
	seqColumn = "seq"
	runColumn = "run"
)

// columns lists every column of a segment.
var columns = sync.OnceValue(func() []column {
	return []column{
		instant("ts", func(c *entry) *event.Time { return &c.Record.Time }),
		label("server", func(c *entry) *string { return &c.Record.Server }),
		label("tool", func(c *entry) *string { return &c.Record.Tool }),
		label("actor", func(c *entry) *string { return &c.Record.Actor }),
		text("argsHash", func(c *entry) *string { return &c.Record.ArgsHash }),
		label("outcome", func(c *entry) *string { return (*string)(&c.Record.Outcome) }),
		optionalHash("eventHash", func(c *entry) *event.Hash { return &c.Record.EventHash }),
		optionalHash("resultHash", func(c *entry) *event.Hash { return &c.Record.ResultHash }),
		fixed("randomness", func(c *entry) []byte { return c.Randomness[:] }),
		fixed("root", func(c *entry) []byte { return c.Root[:] }),
		fixed("docHash", func(c *entry) []byte { return c.DocHash[:] }),
		{"sealed", parquet.Encoded(parquet.Leaf(parquet.ByteArrayType), &parquet.Plain),
			func(c *entry) parquet.Value { return parquet.ByteArrayValue(c.Sealed) },
			func(c *entry, v parquet.Value) { c.Sealed = v.ByteArray() }},
		label("source", func(c *entry) *string { return &c.File }),
		number("line", func(c *entry) *int64 { return &c.Columns.Line }),
		number(seqColumn, func(c *entry) *int64 { return &c.Seq }),
		text("callId", func(c *entry) *string { return &c.ID }),
		label("containerHost", func(c *entry) *string { return &c.Stream.Host }),
		label("containerSource", func(c *entry) *string { return &c.Stream.Source }),
		instant("resultTs", func(c *entry) *event.Time { return &c.Columns.ResultTime }),
		number("cutAt", func(c *entry) *int64 { return &c.Columns.CutAt }),
		number("origins", func(c *entry) *int64 { return &c.Columns.Origins }),
		label("subject", func(c *entry) *string { return &c.Subject }),
		blob("extra", func(c *entry) *string { return &c.Columns.Extra }),
		fixed("leaf", func(c *entry) []byte { return c.Leaf[:] }),
		number(runColumn, func(c *entry) *int64 { return &c.Run }),
	}
})

// columnsOf returns the columns that a kind of entry has in a format.
func columnsOf(format int, kind event.Kind) []column {
	var lacks []string
	switch {
	case format < trail.Format:
		lacks = []string{"subject", "extra", "leaf", runColumn}
	case kind == event.Other:
		lacks = []string{"tool", "argsHash", "root", "docHash", "sealed"}
	}
	return slices.DeleteFunc(slices.Clone(columns()), func(c column) bool { return slices.Contains(lacks, c.name) })
}

// smallZstd shares the packs' encoder. The library's own takes 16 MiB for a window that no page fills.
type smallZstd struct{ compress.Codec }

func (smallZstd) Encode(dst, src []byte) ([]byte, error) { return trail.Compress(dst[:0], src) }

var quickZstd = smallZstd{&parquet.Zstd}

// label is text with few distinct values.
func label(name string, field func(*entry) *string) column {
	c := text(name, field)
	c.node = parquet.Optional(parquet.Encoded(parquet.String(), &parquet.RLEDictionary))
	return c
}

func blob(name string, field func(*entry) *string) column {
	c := text(name, field)
	c.node = parquet.Optional(parquet.Compressed(parquet.Encoded(parquet.Leaf(parquet.ByteArrayType), &parquet.Plain), quickZstd))
	return c
}

func text(name string, field func(*entry) *string) column {
	return column{name, parquet.Optional(parquet.Compressed(parquet.Encoded(parquet.String(), &parquet.Plain), quickZstd)),
		func(c *entry) parquet.Value {
			s := *field(c)
			if s == "" {
				return parquet.NullValue()
			}
			return parquet.ByteArrayValue(unsafe.Slice(unsafe.StringData(s), len(s))) // a Value is only read
		},
		func(c *entry, v parquet.Value) {
			*field(c) = unsafe.String(unsafe.SliceData(v.ByteArray()), len(v.ByteArray()))
		}}
}

func number(name string, field func(*entry) *int64) column {
	return column{name, parquet.Encoded(parquet.Int(64), &parquet.DeltaBinaryPacked),
		func(c *entry) parquet.Value { return parquet.Int64Value(*field(c)) },
		func(c *entry, v parquet.Value) { *field(c) = v.Int64() }}
}

func instant(name string, field func(*entry) *event.Time) column {
	return column{name, parquet.Optional(parquet.Encoded(parquet.Timestamp(parquet.Millisecond), &parquet.DeltaBinaryPacked)),
		func(c *entry) parquet.Value {
			if !field(c).Valid {
				return parquet.NullValue()
			}
			return parquet.Int64Value(field(c).Millis)
		},
		func(c *entry, v parquet.Value) { *field(c) = event.Time{Millis: v.Int64(), Valid: true} }}
}

func fixed(name string, field func(*entry) []byte) column {
	return column{name, parquet.Leaf(parquet.FixedLenByteArrayType(len(field(new(entry))))),
		func(c *entry) parquet.Value { return parquet.FixedLenByteArrayValue(field(c)) },
		func(c *entry, v parquet.Value) {
			if len(v.ByteArray()) == len(field(c)) {
				copy(field(c), v.ByteArray())
			}
		}}
}

func optionalHash(name string, field func(*entry) *event.Hash) column {
	c := fixed(name, func(c *entry) []byte { return field(c)[:] })
	c.node = parquet.Optional(c.node)
	c.get = func(c *entry) parquet.Value {
		if field(c).IsZero() {
			return parquet.NullValue()
		}
		return parquet.FixedLenByteArrayValue(field(c)[:])
	}
	return c
}

// inOrder is a group that keeps its columns' order, where parquet.Group sorts them.
type inOrder struct {
	parquet.Group
	columns []column
}

func (g inOrder) Fields() []parquet.Field {
	sorted := g.Group.Fields()
	var fields []parquet.Field
	for _, c := range g.columns {
		fields = append(fields, sorted[slices.IndexFunc(sorted, func(f parquet.Field) bool { return f.Name() == c.name })])
	}
	return fields
}

func schemaOf(kind event.Kind, columns []column) *parquet.Schema {
	group := parquet.Group{}
	for _, c := range columns {
		group[c.name] = c.node
	}
	return parquet.NewSchema(kind.String(), inOrder{group, columns})
}
