package container

import (
	"bytes"

	"trailctl/internal/event"
	"trailctl/internal/jsontree"
)

// otlp opens an OpenTelemetry export request. The event is a log record's body
// where that is a call, and otherwise the record or the span.
func (o *Opener) otlp(v jsontree.Value) bool {
	if !hasOnly(v, func(key []byte) bool { return string(key) == "resourceLogs" || string(key) == "resourceSpans" }) {
		return false
	}
	o.Notes.found("OTLP JSON")
	line, counted := o.line, 0
	for signal := range v.Children() {
		scopes, records := "scopeLogs", "logRecords"
		if string(signal.Key()) == "resourceSpans" {
			scopes, records = "scopeSpans", "spans"
		}
		for resource := range signal.Children() {
			from := len(o.around)
			for attribute := range resource.Get("resource").Get("attributes").Children() {
				o.push(Field{name: attribute.Get("key").Text(), json: attribute.Get("value").Get("stringValue"), transport: event.OTLP})
			}
			for scope := range resource.Get(scopes).Children() {
				for record := range scope.Get(records).Children() {
					if start := record.Offset() - v.Offset(); o.depth == 0 {
						o.line += int64(bytes.Count(v.Raw()[counted:start], []byte("\n")))
						counted = start
					}
					o.otlpRecord(record)
				}
			}
			o.around = o.around[:from]
		}
	}
	o.line = line
	return true
}

func (o *Opener) otlpRecord(record jsontree.Value) {
	from := len(o.around)
	for _, name := range []string{"observedTimeUnixNano", "timeUnixNano"} { // the later one counts
		if at := record.Get(name); string(at.Text()) != "0" {
			o.push(Field{name: timeField, json: at, transport: event.OTLP})
		}
	}
	payload := record.Get("body").Get("stringValue").Text()
	if record.Get("body").Get("kvlistValue").Exists() {
		payload = appendAnyValue(nil, record.Get("body"))
	}
	choice := rowMayBeCall
	if !startsObject(payload) && !startsArray(payload) && record.Get("attributes").First().Exists() {
		choice = rowIsEvent
	}
	text, before := quoteIntegers(record), len(o.wrappers)
	if len(text) != len(record.Raw()) {
		o.wrappers = append(o.wrappers, Wrapper{record.Raw(), len(o.around)})
	}
	o.body(payload, choice, func() []byte { return text })
	o.wrappers = o.wrappers[:before]
	o.around = o.around[:from]
}

// quoteIntegers writes a record's 64-bit integers as strings. OTLP allows both spellings, and a collector changes one to the other.
func quoteIntegers(record jsontree.Value) []byte {
	var text []byte
	copied := 0
	var walk func(jsontree.Value)
	walk = func(v jsontree.Value) {
		for child := range v.Children() {
			if key := child.Key(); child.Kind() != jsontree.Number || string(key) != "intValue" && !bytes.HasSuffix(key, []byte("UnixNano")) {
				walk(child)
				continue
			}
			start := child.Offset() - record.Offset()
			text = append(text, record.Raw()[copied:start]...)
			text = jsontree.AppendString(text, child.Raw())
			copied = start + len(child.Raw())
		}
	}
	walk(record)
	if text == nil {
		return record.Raw()
	}
	return append(text, record.Raw()[copied:]...)
}

// AppendAttributes adds OTLP's list of keys and values to the JSON object that dst leaves open.
func AppendAttributes(dst []byte, attributes jsontree.Value) []byte {
	for attribute := range attributes.Children() {
		dst = appendAnyValue(jsontree.AppendKey(dst, attribute.Get("key").Text()), attribute.Get("value"))
	}
	return dst
}

// appendAnyValue writes OTLP's typed value as plain JSON.
func appendAnyValue(dst []byte, value jsontree.Value) []byte {
	for typed := range value.Children() {
		switch string(typed.Key()) {
		case "kvlistValue":
			return append(AppendAttributes(append(dst, '{'), typed.Get("values")), '}')
		case "arrayValue":
			dst = append(dst, '[')
			for element := range typed.Get("values").Children() {
				dst = append(appendAnyValue(dst, element), ',')
			}
			return append(bytes.TrimSuffix(dst, []byte(",")), ']')
		case "intValue": // often written as a string, to keep its digits
			var number jsontree.Tree
			if number.ParseAll(typed.Text()) == nil && number.Root().Kind() == jsontree.Number {
				return append(dst, typed.Text()...)
			}
		}
		return append(dst, typed.Raw()...)
	}
	return append(dst, "null"...)
}
