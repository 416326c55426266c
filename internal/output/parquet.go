package output

import (
	"io"

	"github.com/parquet-go/parquet-go"
)

const (
	parquetBatchBytes = 64 << 10
	parquetGroupBytes = 32 << 20 // a row group stays in memory until it is complete
)

// A parquetEncoder gathers a batch of values for each leaf column.
type parquetEncoder struct {
	w        *parquet.GenericWriter[struct{}] // only its column writers are used
	headings []heading
	leaves   [][]parquet.Value
	text     []byte // what the batch's values point to
	batch    int    // bytes
	group    int    // bytes
}

// An orderedGroup keeps its fields in the order given, where a parquet.Group sorts them.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g *orderedGroup) Fields() []parquet.Field { return g.fields }

func (g *orderedGroup) add(name string, node parquet.Node) *orderedGroup {
	g.Group[name] = node
	g.fields = append(g.fields, parquet.Group{name: node}.Fields()[0])
	return g
}

func newOrderedGroup() *orderedGroup { return &orderedGroup{Group: parquet.Group{}} }

func parquetNode(k kind) parquet.Node {
	nullableText := parquet.Optional(parquet.String())
	switch k {
	case integerKind:
		return parquet.Optional(parquet.Int(64))
	case timeKind:
		return parquet.Optional(parquet.Timestamp(parquet.Millisecond))
	case textsKind:
		return parquet.List(parquet.String())
	case changesKind:
		return parquet.List(newOrderedGroup().add("field", parquet.String()).add("registered", nullableText).add("found", nullableText))
	}
	return nullableText
}

func newParquetEncoder(w io.Writer, headings []heading) *parquetEncoder {
	root := newOrderedGroup()
	for _, h := range headings {
		root.add(h.name, parquetNode(h.kind))
	}
	schema := parquet.NewSchema("row", root)
	return &parquetEncoder{
		// Plain encoding and version 1 pages are what every reader knows.
		w: parquet.NewGenericWriter[struct{}](w, schema, parquet.Compression(&parquet.Snappy),
			parquet.DefaultEncoding(&parquet.Plain), parquet.DataPageVersion(1)),
		headings: headings,
		leaves:   make([][]parquet.Value, len(schema.Columns())),
	}
}

func (e *parquetEncoder) write(cells []cell) error {
	leaf := 0
	for i, h := range e.headings {
		switch c := &cells[i]; {
		case h.kind == changesKind:
			e.addList(leaf, len(c.changes), 1, func(i int) *string { return &c.changes[i].Field })
			e.addList(leaf+1, len(c.changes), 2, func(i int) *string { return c.changes[i].Registered })
			e.addList(leaf+2, len(c.changes), 2, func(i int) *string { return c.changes[i].Found })
			leaf += 2
		case h.kind == textsKind:
			e.addList(leaf, len(c.texts), 1, func(i int) *string { return &c.texts[i] })
		case c.null:
			e.add(leaf, parquet.NullValue(), 0, 0)
		case h.kind == integerKind, h.kind == timeKind:
			e.add(leaf, parquet.Int64Value(c.number), 0, 1)
		default:
			e.add(leaf, e.textValue(c.text), 0, 1)
		}
		leaf++
	}
	if e.batch < parquetBatchBytes {
		return nil
	}
	return e.flush()
}

// addList adds the n items of one row's list to a leaf column. Defined is the definition level of an item that is not null.
func (e *parquetEncoder) addList(leaf, n, defined int, item func(int) *string) {
	if n == 0 {
		e.add(leaf, parquet.NullValue(), 0, 0)
	}
	for i := range n {
		if text := item(i); text != nil {
			e.add(leaf, e.textValue(*text), min(i, 1), defined)
		} else {
			e.add(leaf, parquet.NullValue(), min(i, 1), defined-1)
		}
	}
}

func (e *parquetEncoder) add(leaf int, v parquet.Value, repetition, definition int) {
	e.leaves[leaf] = append(e.leaves[leaf], v.Level(repetition, definition, leaf))
	e.batch += 8
}

func (e *parquetEncoder) textValue(s string) parquet.Value {
	start := len(e.text)
	e.text = append(e.text, validUTF8(s)...)
	e.batch += len(s)
	return parquet.ByteArrayValue(e.text[start:])
}

func (e *parquetEncoder) flush() error {
	for i, column := range e.w.ColumnWriters() {
		if _, err := column.WriteRowValues(e.leaves[i]); err != nil {
			return err
		}
		e.leaves[i] = e.leaves[i][:0]
	}
	e.group += e.batch
	e.text = e.text[:0]
	e.batch = 0
	if e.group < parquetGroupBytes {
		return nil
	}
	e.group = 0
	return e.w.Flush()
}

func (e *parquetEncoder) close() error {
	if err := e.flush(); err != nil {
		return err
	}
	return e.w.Close()
}
