package container

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"

	"trailctl/internal/event"
	"trailctl/internal/jsontree"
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

	transport event.Transport // that wrote it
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

// A Statement is one layer of a context, with its time not yet parsed.
type Statement struct {
	Transport          event.Transport
	Time, Host, Source []byte
}

// partNames are the fields in which a transport gives a time, a host and a source.
type partNames [3][]byte

var (
	usualNames  = partNames{timeField, []byte("host"), []byte("source")}
	dockerNames = partNames{timeField, nil, []byte("stream")}
	otlpNames   = partNames{timeField, []byte("host.name"), []byte("service.name")}
	noYearNames = partNames{[]byte("_stamp"), usualNames[1], usualNames[2]}
)

func partNamesOf(transport event.Transport) partNames {
	switch transport {
	case event.Docker:
		return dockerNames
	case event.OTLP:
		return otlpNames
	case noYear:
		return noYearNames
	}
	if field, ok := transport.Field(); ok {
		return partNames{2: []byte(field)}
	}
	return usualNames
}

// AppendStatements appends what each transport says of the event, outermost
// first. Where one transport wraps an event twice, the inner wrapper's values count.
func (fields Fields) AppendStatements(all []Statement) []Statement {
	for len(fields) > 0 {
		transport := fields[0].transport
		end := slices.IndexFunc(fields, func(f Field) bool { return f.transport != transport })
		if end < 0 {
			end = len(fields)
		}
		own := fields[:end]
		fields = fields[end:]
		if _, borrowed := transport.Field(); borrowed {
			continue
		}
		names := partNamesOf(transport)
		at := slices.IndexFunc(all, func(s Statement) bool { return s.Transport == transport })
		if at < 0 {
			at, all = len(all), append(all, Statement{Transport: transport})
		}
		s := &all[at]
		s.Time, s.Host, s.Source = own.getOr(names[0], s.Time), own.getOr(names[1], s.Host), own.getOr(names[2], s.Source)
	}
	return all
}

func (fields Fields) getOr(name, otherwise []byte) []byte {
	if value := fields.Get(string(name)); value != nil && name != nil {
		return value
	}
	return otherwise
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

// push adds a field, which is Splunk's unless it names another transport.
func (o *Opener) push(f Field) {
	if len(o.around) == MaxFields {
		o.fail(errTooWide)
		return
	}
	f.transport = cmp.Or(f.transport, event.Splunk)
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
func (o *Opener) row(from int, choice eventChoice) {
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
	for _, payload := range several { // each is an event, and the row is none
		o.body(payload, payloadIsEvent, func() []byte { return []byte("{}") })
	}
	if several == nil {
		o.body(payload, choice, whole)
	}
	o.around = o.around[:from]
}

// rowEvent writes a row as the JSON event that it was flattened from, as far as
// that can be done. It leaves out what differs between two exports of one event.
func (o *Opener) rowEvent(row Fields) []byte {
	object := []byte{'{'}
	fromSplunk := slices.ContainsFunc(row, func(f Field) bool { return bytes.Equal(f.name, timeField) || bytes.Equal(f.name, rawField) })
	for i := range row {
		f := &row[i]
		one, several := f.values()
		if (fromSplunk || bytes.HasPrefix(f.name, []byte("_"))) && isSplunkOwn(f.name) || len(one)+len(several) == 0 {
			continue
		}
		object = jsontree.AppendKey(object, f.name)
		switch kind := f.json.Kind(); {
		case several != nil:
			separator := byte('[')
			for _, value := range several {
				object, separator = jsontree.AppendString(append(object, separator), value), ','
			}
			object = append(object, ']')
		case kind == jsontree.Number || kind == jsontree.True || kind == jsontree.False,
			(one[0] == '{' || one[0] == '[') && o.trees[o.depth].ParseAll(one) == nil:
			object = append(object, one...)
		default:
			object = jsontree.AppendString(object, one)
		}
	}
	return append(object, '}')
}

// isSplunkOwn reports whether Splunk adds a field of this name to every event.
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
