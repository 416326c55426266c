package output

import (
	"io"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/ipc"
	"github.com/apache/arrow/go/v17/arrow/memory"
)

const arrowBatchBytes = 2 << 20

// An arrowEncoder writes the IPC file format, also known as Feather 2.
type arrowEncoder struct {
	w     *ipc.FileWriter
	rows  *array.RecordBuilder
	batch int // bytes
}

func arrowField(h heading) arrow.Field {
	field := arrow.Field{Name: h.name, Type: arrow.BinaryTypes.String, Nullable: true}
	switch h.kind {
	case integerKind:
		field.Type = arrow.PrimitiveTypes.Int64
	case timeKind:
		field.Type = &arrow.TimestampType{Unit: arrow.Millisecond, TimeZone: "UTC"}
	case textsKind:
		field.Type = arrow.ListOf(field.Type)
	case changesKind:
		field.Type = arrow.ListOf(arrow.StructOf(
			arrowField(heading{name: "field"}), arrowField(heading{name: "registered"}), arrowField(heading{name: "found"})))
	}
	return field
}

func newArrowEncoder(w io.Writer, headings []heading) (*arrowEncoder, error) {
	fields := make([]arrow.Field, len(headings))
	for i, h := range headings {
		fields[i] = arrowField(h)
	}
	schema := arrow.NewSchema(fields, nil)
	file, err := ipc.NewFileWriter(&positioned{w: w}, ipc.WithSchema(schema))
	return &arrowEncoder{w: file, rows: array.NewRecordBuilder(memory.DefaultAllocator, schema)}, err
}

func (e *arrowEncoder) write(cells []cell) error {
	for i, column := range e.rows.Fields() {
		c := &cells[i]
		e.batch += 8
		if c.null {
			column.AppendNull()
			continue
		}
		switch column := column.(type) {
		case *array.Int64Builder:
			column.Append(c.number)
		case *array.TimestampBuilder:
			column.Append(arrow.Timestamp(c.number))
		case *array.ListBuilder:
			e.addList(column, c)
		default:
			e.addText(column, &c.text)
		}
	}
	if e.batch < arrowBatchBytes {
		return nil
	}
	return e.flush()
}

func (e *arrowEncoder) addList(list *array.ListBuilder, c *cell) {
	list.Append(true)
	for i := range c.texts {
		e.addText(list.ValueBuilder(), &c.texts[i])
	}
	for _, change := range c.changes {
		item := list.ValueBuilder().(*array.StructBuilder)
		item.Append(true)
		e.addText(item.FieldBuilder(0), &change.Field)
		e.addText(item.FieldBuilder(1), change.Registered)
		e.addText(item.FieldBuilder(2), change.Found)
	}
}

func (e *arrowEncoder) addText(column array.Builder, s *string) {
	if s == nil {
		column.AppendNull()
		return
	}
	column.(*array.StringBuilder).Append(validUTF8(*s))
	e.batch += len(*s)
}

func (e *arrowEncoder) flush() error {
	record := e.rows.NewRecord()
	defer record.Release()
	e.batch = 0
	return e.w.Write(record)
}

func (e *arrowEncoder) close() error {
	if e.batch > 0 {
		if err := e.flush(); err != nil {
			return err
		}
	}
	return e.w.Close()
}

// positioned lets Arrow write its file format to a pipe: it only ever seeks to learn where it is.
type positioned struct {
	w      io.Writer
	offset int64
}

func (p *positioned) Write(b []byte) (int, error) {
	n, err := p.w.Write(b)
	p.offset += int64(n)
	return n, err
}

func (p *positioned) Seek(int64, int) (int64, error) { return p.offset, nil }
