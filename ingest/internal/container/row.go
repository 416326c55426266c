package container

import (
	"bytes"
	"slices"
	"strconv"

	"trailctl/ingest/internal/jsontree"
)

// Every container gives its time and its payload under Splunk's names.
var (
	timeField = []byte("_time")
	rawField  = []byte("_raw")
)

// A Field is a column of a row, or an attribute of a wrapper. It has one of text, list and json.
type Field struct {
	name []byte
	text []byte
	list [][]byte
	json jsontree.Value
}

// Fields are what the containers say of an event.
type Fields []Field

// Get returns the value of the innermost field of that name, or nil. A field
// with several differing values has none.
func (fields Fields) Get(name string) []byte {
	for i := len(fields) - 1; i >= 0; i-- {
		if string(fields[i].name) == name {
			if value, _ := fields[i].values(); len(value) > 0 {
				return value
			}
		}
	}
	return nil
}

// values returns the field's one value, or its several differing ones. Splunk
// can extract a field twice, and CSV then joins the copies with a newline.
func (f *Field) values() (one []byte, several [][]byte) {
	one, several = f.text, f.list
	switch f.json.Kind() {
	case jsontree.Absent:
	case jsontree.Array:
		for element := range f.json.Children() {
			several = append(several, textOrJSON(element))
		}
	default:
		one = textOrJSON(f.json)
	}
	if several == nil && !bytes.Equal(f.name, rawField) {
		first, _, joined := bytes.Cut(one, []byte("\n"))
		if joined && len(first) > 0 {
			for line := range bytes.Lines(one) {
				if !bytes.Equal(trimEnding(line), trimEnding(first)) {
					return one, nil
				}
			}
			return trimEnding(first), nil
		}
	}
	if len(several) > 0 && !slices.ContainsFunc(several, func(v []byte) bool { return !bytes.Equal(v, several[0]) }) {
		return several[0], nil
	}
	return one, several
}

func textOrJSON(v jsontree.Value) []byte {
	if kind := v.Kind(); kind == jsontree.Object || kind == jsontree.Array {
		return v.Raw()
	}
	return v.Text()
}

func (t *table) column(i int) []byte {
	if i < len(t.columns) && t.columns[i] != "" {
		return []byte(t.columns[i])
	}
	return strconv.AppendInt([]byte("column"), int64(i+1), 10)
}

func (o *Opener) push(f Field) {
	if len(o.around) == MaxFields {
		o.fail(errTooWide)
		return
	}
	o.around = append(o.around, f)
}

// pushMembers adds an object's members to the fields around, and returns where they start.
func (o *Opener) pushMembers(object jsontree.Value) (from int) {
	from = len(o.around)
	for member := range object.Children() {
		o.push(Field{name: member.Key(), json: member})
	}
	return from
}

// row opens the row whose fields start at o.around[from], and then drops them.
// An unwrapped row may really be an event with a key named _raw.
func (o *Opener) row(from int, unwrapped bool) {
	row := o.around[from:]
	var payload []byte
	var several [][]byte
	for i := range row {
		if bytes.Equal(row[i].name, rawField) {
			payload, several = row[i].values()
		}
	}
	if o.Notes.Columns == nil {
		for _, f := range row {
			o.Notes.Columns = append(o.Notes.Columns, string(f.name))
		}
	}
	whole := func() []byte { return o.rowEvent(row) }
	for _, payload := range several {
		o.body(payload, false, func() []byte { return []byte("{}") })
	}
	if several == nil {
		o.body(payload, unwrapped, whole)
	}
	o.around = o.around[:from]
}

// rowEvent writes a row as the JSON event that it was flattened from, as far as
// that can be done. It leaves out what differs between two exports of one event.
func (o *Opener) rowEvent(row Fields) []byte {
	event := []byte{'{'}
	fromSplunk := slices.ContainsFunc(row, func(f Field) bool { return bytes.Equal(f.name, timeField) || bytes.Equal(f.name, rawField) })
	for i := range row {
		f := &row[i]
		one, several := f.values()
		if (fromSplunk || bytes.HasPrefix(f.name, []byte("_"))) && isSplunkOwn(f.name) || len(one)+len(several) == 0 {
			continue
		}
		event = jsontree.AppendKey(event, f.name)
		switch kind := f.json.Kind(); {
		case several != nil:
			separator := byte('[')
			for _, value := range several {
				event, separator = jsontree.AppendString(append(event, separator), value), ','
			}
			event = append(event, ']')
		case kind == jsontree.Number || kind == jsontree.True || kind == jsontree.False,
			(one[0] == '{' || one[0] == '[') && o.trees[o.depth].ParseAll(one) == nil:
			event = append(event, one...)
		default:
			event = jsontree.AppendString(event, one)
		}
	}
	return append(event, '}')
}

func isSplunkOwn(name []byte) bool {
	switch string(name) {
	case "_time", "_bkt", "_cd", "_indextime", "_kv", "_serial", "_si", "_sourcetype", "_subsecond", "_eventtype_color", "_meta",
		"host", "source", "sourcetype", "index", "splunk_server", "splunk_server_group",
		"linecount", "punct", "eventtype", "tag", "tag::eventtype", "timestartpos", "timeendpos",
		"date_hour", "date_mday", "date_minute", "date_month", "date_second", "date_wday", "date_year", "date_zone":
		return true
	}
	return false
}
