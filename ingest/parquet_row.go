package ingest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/parquet-go/parquet-go"

	"trailctl/internal/event"
)

var errBadRow = errors.New("its row could not be read")

// A savedRow is a row of Parquet: the entry as the file claims it to be.
type savedRow struct {
	event.Entry
	file     string
	contexts [2]string
}

// columnSetters has, for each column of a file, what puts its value into a row.
type columnSetters []func(*savedRow, parquet.Value)

func savedColumns(schema *parquet.Schema) (columnSetters, error) {
	type row = savedRow
	text := func(v parquet.Value) string { return clip(v.ByteArray()) }
	hash := func(v parquet.Value) Hash {
		h, _ := event.ParseHash(text(v)) // a bad one disagrees with its event, which is reported
		return h
	}
	origin := func(v parquet.Value) event.Origin { return event.Origin(max(0, slices.Index(originNames, text(v)))) }
	setters := make(columnSetters, len(schema.Columns()))
	for _, column := range []struct {
		name     string
		kind     parquet.Kind
		required bool
		set      func(*row, parquet.Value)
	}{
		{"event", parquet.ByteArray, true, func(c *row, v parquet.Value) { c.Request.Raw = nonEmpty(v.ByteArray()) }},
		{"response", parquet.ByteArray, true, func(c *row, v parquet.Value) { c.Response.Raw = nonEmpty(v.ByteArray()) }},
		{"event_container_ts", parquet.Int64, true, func(c *row, v parquet.Value) { c.Request.Time = event.At(v.Int64()) }},
		{"response_container_ts", parquet.Int64, true, func(c *row, v parquet.Value) { c.Response.Time = event.At(v.Int64()) }},
		{"server_origin", parquet.ByteArray, true, func(c *row, v parquet.Value) { c.Origins.Server = origin(v) }},
		{"actor_origin", parquet.ByteArray, true, func(c *row, v parquet.Value) { c.Origins.Actor = origin(v) }},
		{"container_host", parquet.ByteArray, true, func(c *row, v parquet.Value) { c.Stream.Host = text(v) }},
		{"container_source", parquet.ByteArray, true, func(c *row, v parquet.Value) { c.Stream.Source = text(v) }},
		{"source_file", parquet.ByteArray, true, func(c *row, v parquet.Value) { c.file = text(v) }},
		{"event_part", parquet.Int32, true, func(c *row, v parquet.Value) { c.Request.Part = int16(uint8(v.Int32())) }},
		{"response_part", parquet.Int32, true, func(c *row, v parquet.Value) { c.Response.Part = int16(uint8(v.Int32())) }},
		{"ts", parquet.Int64, true, func(c *row, v parquet.Value) { c.Record.Time = event.At(v.Int64()) }},
		{"server", parquet.ByteArray, true, func(c *row, v parquet.Value) { c.Record.Server = text(v) }},
		{"tool", parquet.ByteArray, true, func(c *row, v parquet.Value) { c.Record.Tool = text(v) }},
		{"actor", parquet.ByteArray, true, func(c *row, v parquet.Value) { c.Record.Actor = text(v) }},
		{"argsHash", parquet.ByteArray, true, func(c *row, v parquet.Value) { c.Record.ArgsHash = text(v) }},
		{"outcome", parquet.ByteArray, true, func(c *row, v parquet.Value) { c.Record.Outcome = Outcome(text(v)) }},
		{"eventHash", parquet.ByteArray, true, func(c *row, v parquet.Value) { c.Record.EventHash = hash(v) }},
		{"resultHash", parquet.ByteArray, true, func(c *row, v parquet.Value) { c.Record.ResultHash = hash(v) }},
		{"method", parquet.ByteArray, false, func(c *row, v parquet.Value) { c.Method = text(v) }},
		{"id", parquet.ByteArray, false, func(c *row, v parquet.Value) { c.ID = text(v) }},
		{"event_context", parquet.ByteArray, false, func(c *row, v parquet.Value) { c.contexts[event.Request] = string(v.ByteArray()) }},
		{"response_context", parquet.ByteArray, false, func(c *row, v parquet.Value) { c.contexts[event.Response] = string(v.ByteArray()) }},
	} {
		leaf, ok := schema.Lookup(column.name)
		if !ok && !column.required {
			continue
		}
		if !ok || leaf.Node.Type().Kind() != column.kind {
			return nil, fmt.Errorf("it has no column %q of the right type; only Parquet from trailctl ingest is read", column.name)
		}
		setters[leaf.ColumnIndex] = column.set
		if unit := millisIn(leaf.Node); unit > 1 { // other programs rewrite times in finer units
			setters[leaf.ColumnIndex] = func(c *row, v parquet.Value) { column.set(c, parquet.Int64Value(v.Int64()/unit)) }
		}
	}
	return setters, nil
}

// millisIn returns how many of a timestamp column's units make a millisecond.
func millisIn(node parquet.Node) int64 {
	switch node.Type().String() {
	case parquet.Timestamp(parquet.Microsecond).Type().String():
		return 1e3
	case parquet.Timestamp(parquet.Nanosecond).Type().String():
		return 1e6
	}
	return 1
}

func nonEmpty(b []byte) []byte {
	if len(b) == 0 {
		return nil
	}
	return bytes.Clone(b)
}

func (setters columnSetters) row(values parquet.Row, number int64) (c savedRow, size int64) {
	for _, v := range values {
		if set := setters[v.Column()]; set != nil && !v.IsNull() {
			set(&c, v)
		}
	}
	c.Request.Line, c.Response.Line = number, number
	return c, int64(rowBytes + len(c.Request.Raw) + len(c.Response.Raw) + len(c.contexts[0]) + len(c.contexts[1]))
}

// savedRows hashes and labels the rows' events afresh. Of a row's other columns
// it believes only what the events cannot say.
func (m *mapper) savedRows(rows []savedRow) {
	for i := range rows {
		saved := &rows[i]
		first := len(m.out.items)
		for half, ev := range saved.Events() {
			if ev.Raw != nil {
				m.savedEvent(saved, half)
			}
		}
		items := m.out.items[first:]
		c := &items[0].Entry
		if len(items) == 2 && c.Kind == event.Call && items[1].Role == event.LoneResponse {
			items[0].answer(&items[1])
			m.out.items = m.out.items[:first+1]
		}
		if c.Record.Server == "" && saved.Origins.Server != event.FromEvent {
			c.Record.Server, c.Origins.Server = saved.Record.Server, saved.Origins.Server
		}
		if c.Record.Actor == "" && saved.Origins.Actor != event.FromEvent {
			c.Record.Actor, c.Origins.Actor = saved.Record.Actor, saved.Origins.Actor
		}
		// Options given now may change the labels, but never the hashes.
		r, claimed := c.Record, saved.Record
		r.ResultHash = m.out.items[len(m.out.items)-1].Record.ResultHash
		if r.EventHash != claimed.EventHash || r.ResultHash != claimed.ResultHash || c.Stream != saved.Stream || !m.remapped && r != claimed {
			m.opener.Notes.Incomplete.Addf(saved.Request.Line, "the row's columns disagree with its events, so the file was edited; the events count")
		}
	}
}

// savedEvent adds the item that one of a row's events is by itself.
func (m *mapper) savedEvent(saved *savedRow, half int) {
	stored := saved.Events()[half]
	context, neighbourTime := saved.context(half)
	e := m.opener.Event(stored.Raw, stored.Line, context)
	if !e.JSON.Exists() && saved.Record.Outcome == Unreadable {
		e.Err = cmp.Or(e.Err, errBadRow)
	}
	matches, unreadable := m.match(&e)
	it := m.newItem()
	it.Request = m.event(&e)
	m.label(it, &e, matches, int(stored.Part), unreadable)
	it.isHalf = false
	if ev := it.First(); !ev.Time.Valid && neighbourTime.Valid {
		ev.Time, ev.TimeOrigin = neighbourTime, event.FromNeighbour
	}
	// Pairing gave some events a role that they lack by themselves. The row's columns say which.
	switch {
	case it.unique && saved.Method == event.Repeat:
		it.asRepeat()
	case it.Kind == event.Call && (half == event.Request || !it.unique): // a call stays as it reads
	case half == event.Response && it.Role != event.LoneResponse:
		asResponse(&it.Entry)
	case half == event.Response && saved.Method == event.TaskResult && it.Method != event.TaskResult:
		asTaskResult(&it.Entry, saved.ID)
	case half == event.Request:
		if it.Role == event.LoneResponse || it.Method == "" {
			asAnswer(&it.Entry, saved.Method)
		}
		it.Role = event.Complete
	}
}

// context returns the context of one of the row's events, and the time that it
// took from a neighbour. A row with no column for it has the container's columns.
func (c *savedRow) context(half int) (event.Context, Time) {
	if c.contexts[half] == "" {
		return event.Context{{Transport: event.Splunk, Host: c.Stream.Host, Source: c.Stream.Source, Time: c.Events()[half].Time}}, Time{}
	}
	d := event.NewDecoder(c.contexts[half])
	return d.Context(), d.Time() // what is damaged is lacking, which shows as a change
}
