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
	set  func(*entry, parquet.Value) // never given a null; it may keep the value's bytes, which detach has copied
}

const (
	seqColumn = "seq"
	runColumn = "run"
)

// columns lists every column of a segment.
var columns = sync.OnceValue(func() []column {
	return []column{
		instant("ts", func(e *entry) *event.Time { return &e.Record.Time }),
		label("server", func(e *entry) *string { return &e.Record.Server }),
		label("tool", func(e *entry) *string { return &e.Record.Tool }),
		label("actor", func(e *entry) *string { return &e.Record.Actor }),
		text("argsHash", func(e *entry) *string { return &e.Record.ArgsHash }),
		label("outcome", func(e *entry) *string { return (*string)(&e.Record.Outcome) }),
		optionalHash("eventHash", func(e *entry) *event.Hash { return &e.Record.EventHash }),
		optionalHash("resultHash", func(e *entry) *event.Hash { return &e.Record.ResultHash }),
		fixed("randomness", func(e *entry) []byte { return e.Randomness[:] }),
		fixed("root", func(e *entry) []byte { return e.Root[:] }),
		fixed("docHash", func(e *entry) []byte { return e.DocHash[:] }),
		{"sealed", parquet.Encoded(parquet.Leaf(parquet.ByteArrayType), &parquet.Plain),
			func(e *entry) parquet.Value { return parquet.ByteArrayValue(e.Sealed) },
			func(e *entry, v parquet.Value) { e.Sealed = v.ByteArray() }},
		label("source", func(e *entry) *string { return &e.File }),
		number("line", func(e *entry) *int64 { return &e.Columns.Line }),
		number(seqColumn, func(e *entry) *int64 { return &e.Seq }),
		text("callId", func(e *entry) *string { return &e.ID }),
		label("containerHost", func(e *entry) *string { return &e.Stream.Host }),
		label("containerSource", func(e *entry) *string { return &e.Stream.Source }),
		instant("resultTs", func(e *entry) *event.Time { return &e.Columns.ResultTime }),
		number("cutAt", func(e *entry) *int64 { return &e.Columns.CutAt }),
		number("origins", func(e *entry) *int64 { return &e.Columns.Origins }),
		label("subject", func(e *entry) *string { return &e.Subject }),
		blob("extra", func(e *entry) *string { return &e.Columns.Extra }),
		fixed("leaf", func(e *entry) []byte { return e.Leaf[:] }),
		number(runColumn, func(e *entry) *int64 { return &e.Run }),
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

// smallZstd compresses with the encoder of the packs. The Parquet library's takes 16 MiB, for a window that no page fills.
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
		func(e *entry) parquet.Value {
			s := *field(e)
			if s == "" {
				return parquet.NullValue()
			}
			return parquet.ByteArrayValue(unsafe.Slice(unsafe.StringData(s), len(s))) // a Value is only read
		},
		func(e *entry, v parquet.Value) {
			*field(e) = unsafe.String(unsafe.SliceData(v.ByteArray()), len(v.ByteArray()))
		}}
}

func number(name string, field func(*entry) *int64) column {
	return column{name, parquet.Encoded(parquet.Int(64), &parquet.DeltaBinaryPacked),
		func(e *entry) parquet.Value { return parquet.Int64Value(*field(e)) },
		func(e *entry, v parquet.Value) { *field(e) = v.Int64() }}
}

func instant(name string, field func(*entry) *event.Time) column {
	return column{name, parquet.Optional(parquet.Encoded(parquet.Timestamp(parquet.Millisecond), &parquet.DeltaBinaryPacked)),
		func(e *entry) parquet.Value {
			if !field(e).Valid {
				return parquet.NullValue()
			}
			return parquet.Int64Value(field(e).Millis)
		},
		func(e *entry, v parquet.Value) { *field(e) = event.Time{Millis: v.Int64(), Valid: true} }}
}

func fixed(name string, field func(*entry) []byte) column {
	return column{name, parquet.Leaf(parquet.FixedLenByteArrayType(len(field(new(entry))))),
		func(e *entry) parquet.Value { return parquet.FixedLenByteArrayValue(field(e)) },
		func(e *entry, v parquet.Value) {
			if len(v.ByteArray()) == len(field(e)) {
				copy(field(e), v.ByteArray())
			}
		}}
}

func optionalHash(name string, field func(*entry) *event.Hash) column {
	c := fixed(name, func(e *entry) []byte { return field(e)[:] })
	c.node = parquet.Optional(c.node)
	c.get = func(e *entry) parquet.Value {
		if field(e).IsZero() {
			return parquet.NullValue()
		}
		return parquet.FixedLenByteArrayValue(field(e)[:])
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
