package ingest

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"

	"trailctl/ingest/internal/container"
	"trailctl/internal/safeparquet"
)

var parquetLimits = safeparquet.Limits{Footer: 64 << 20, GroupRows: 1 << 21, GroupBytes: 3 * MaxEventSize}

var errBadRow = errors.New("its row could not be read")

// A savedCall is a row of Parquet: the call as the file claims it to be.
type savedCall struct {
	Call
	file string
}

// parquet splits a file that a ParquetWriter wrote. The stored input is read
// where it lies if it can be, and is otherwise spooled.
func (r *reading) parquet(c *content, stored io.ReaderAt, reread int64) error {
	digest := sha256.New()
	var keep io.Writer = digest
	if stored == nil || len(c.encoding) > 0 {
		copied, err := newSpool()
		if err != nil {
			return err
		}
		defer copied.discard()
		stored, keep = copied, io.MultiWriter(digest, copied)
	}
	size, err := io.Copy(keep, c)
	if err != nil {
		return err
	}
	r.notes.Format, r.source.Read = "Parquet", Prefix{Bytes: size, SHA256: Hash(digest.Sum(nil))}
	err = r.parquetFile(stored, size, c.stored.bytes, reread == size)
	if errors.Is(err, safeparquet.ErrTooLarge) {
		return fmt.Errorf("this Parquet file is damaged, or has a row group past the limit of %d MiB or %d rows", parquetLimits.GroupBytes>>20, parquetLimits.GroupRows)
	} else if err != nil {
		return fmt.Errorf("this Parquet file cannot be read: %w", err)
	}
	return r.account(c)
}

func (r *reading) parquetFile(stored io.ReaderAt, size, storedSize int64, reread bool) (err error) {
	defer func() {
		if cause := recover(); cause != nil { // the library trusts what a file says of itself
			err = fmt.Errorf("%v", cause)
		}
	}()
	file, err := safeparquet.Open(stored, size, parquetLimits)
	if err != nil {
		return err
	}
	header, err := r.parquetHeader(file)
	if err != nil {
		return err
	}
	columns, err := savedColumns(file.Schema())
	if err != nil {
		return err
	}
	var calls []savedCall
	var row, pending, total int64
	submit := func() error {
		batch, size := calls, int(pending)
		calls, pending = nil, 0
		return r.submit(size, int64(float64(storedSize)*float64(row)/float64(max(file.NumRows(), row, 1))), func(m *mapper) {
			m.savedCalls(batch, header.Files != 1)
		})
	}
	for i, group := range file.RowGroups() {
		if err := file.Vet(i); err != nil {
			return err
		}
		err := eachRow(group, func(values parquet.Row) error {
			row++
			saved, size := columns.call(values, row, reread)
			switch pending, total = pending+size, total+size; {
			case saved.Request.Raw == nil && saved.Response.Raw == nil:
				return fmt.Errorf("row %d has no event", row)
			case max(len(saved.Request.Raw), len(saved.Response.Raw)) > MaxEventSize:
				return fmt.Errorf("row %d: %w", row, container.ErrTooLarge)
			case total > MaxEventSize+MaxExpansion*storedSize:
				return errExpansion
			}
			if calls = append(calls, saved); pending < 256<<10 {
				return nil
			}
			return submit()
		})
		if err != nil {
			return err
		}
	}
	return submit()
}

// parquetHeader takes on the options and the faults of the run that wrote the
// file. A file that another program rewrote may have lost them.
func (r *reading) parquetHeader(file *safeparquet.File) (header parquetHeader, err error) {
	text, ok := file.Lookup(parquetKey)
	if !ok {
		r.rules.remapped = !r.opts.IsZero()
		return header, nil
	}
	if len(text) > 4<<20 {
		return header, safeparquet.ErrTooLarge
	}
	if err := json.Unmarshal([]byte(text), &header); err != nil {
		return header, err
	}
	if header.Version != 1 {
		return header, fmt.Errorf("it has format version %d; use a newer trailctl", header.Version)
	}
	for _, reason := range header.Incomplete[:min(len(header.Incomplete), 20)] {
		r.notes.Incomplete.Addf(0, "it was made from an input that was not whole: %s", clip(reason))
	}
	if r.rules, err = r.opts.Over(header.Options).compile(); err != nil {
		return header, err
	}
	r.rules.remapped = !r.opts.IsZero()
	return header, nil
}

func eachRow(group parquet.RowGroup, use func(parquet.Row) error) error {
	rows := group.Rows()
	defer rows.Close()
	buffer := make([]parquet.Row, 64)
	for left := group.NumRows(); left > 0; {
		n, err := rows.ReadRows(buffer[:min(left, int64(len(buffer)))])
		for _, row := range buffer[:n] {
			if err := use(row); err != nil {
				return err
			}
		}
		if left -= int64(n); left > 0 && (n == 0 || err != nil) {
			return cmp.Or(err, io.ErrNoProgress)
		}
	}
	return nil
}

// columnSetters has, for each column of a file, what puts its value into a call.
type columnSetters []func(*savedCall, parquet.Value)

func savedColumns(schema *parquet.Schema) (columnSetters, error) {
	text := func(v parquet.Value) string { return clip(v.ByteArray()) }
	hash := func(v parquet.Value) Hash {
		h, _ := ParseHash(text(v)) // a bad one disagrees with its event, which is reported
		return h
	}
	origin := func(v parquet.Value) Origin { return Origin(max(0, slices.Index(originNames, text(v)))) }
	setters := make(columnSetters, len(schema.Columns()))
	for _, column := range []struct {
		name string
		kind parquet.Kind
		set  func(*savedCall, parquet.Value)
	}{
		{"event", parquet.ByteArray, func(c *savedCall, v parquet.Value) { c.Request.Raw = nonEmpty(v.ByteArray()) }},
		{"response", parquet.ByteArray, func(c *savedCall, v parquet.Value) { c.Response.Raw = nonEmpty(v.ByteArray()) }},
		{"event_container_ts", parquet.Int64, func(c *savedCall, v parquet.Value) { c.Request.Time = Time{v.Int64(), true} }},
		{"response_container_ts", parquet.Int64, func(c *savedCall, v parquet.Value) { c.Response.Time = Time{v.Int64(), true} }},
		{"server_origin", parquet.ByteArray, func(c *savedCall, v parquet.Value) { c.Origins.Server = origin(v) }},
		{"actor_origin", parquet.ByteArray, func(c *savedCall, v parquet.Value) { c.Origins.Actor = origin(v) }},
		{"container_host", parquet.ByteArray, func(c *savedCall, v parquet.Value) { c.Stream.Host = text(v) }},
		{"container_source", parquet.ByteArray, func(c *savedCall, v parquet.Value) { c.Stream.Source = text(v) }},
		{"source_file", parquet.ByteArray, func(c *savedCall, v parquet.Value) { c.file = text(v) }},
		{"event_part", parquet.Int32, func(c *savedCall, v parquet.Value) { c.Request.Part = uint8(v.Int32()) }},
		{"response_part", parquet.Int32, func(c *savedCall, v parquet.Value) { c.Response.Part = uint8(v.Int32()) }},
		{"ts", parquet.Int64, func(c *savedCall, v parquet.Value) { c.Record.Time = Time{v.Int64(), true} }},
		{"server", parquet.ByteArray, func(c *savedCall, v parquet.Value) { c.Record.Server = text(v) }},
		{"tool", parquet.ByteArray, func(c *savedCall, v parquet.Value) { c.Record.Tool = text(v) }},
		{"actor", parquet.ByteArray, func(c *savedCall, v parquet.Value) { c.Record.Actor = text(v) }},
		{"argsHash", parquet.ByteArray, func(c *savedCall, v parquet.Value) { c.Record.ArgsHash = text(v) }},
		{"outcome", parquet.ByteArray, func(c *savedCall, v parquet.Value) { c.Record.Outcome = Outcome(text(v)) }},
		{"eventHash", parquet.ByteArray, func(c *savedCall, v parquet.Value) { c.Record.EventHash = hash(v) }},
		{"resultHash", parquet.ByteArray, func(c *savedCall, v parquet.Value) { c.Record.ResultHash = hash(v) }},
	} {
		leaf, ok := schema.Lookup(column.name)
		if !ok || leaf.Node.Type().Kind() != column.kind {
			return nil, fmt.Errorf("it has no column %q of the right type; only Parquet from trailctl ingest is read", column.name)
		}
		setters[leaf.ColumnIndex] = column.set
		if unit := millisIn(leaf.Node); unit > 1 { // other programs rewrite times in finer units
			setters[leaf.ColumnIndex] = func(c *savedCall, v parquet.Value) { column.set(c, parquet.Int64Value(v.Int64()/unit)) }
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

func (setters columnSetters) call(values parquet.Row, row int64, reread bool) (c savedCall, size int64) {
	for _, v := range values {
		if set := setters[v.Column()]; set != nil && !v.IsNull() {
			set(&c, v)
		}
	}
	c.Request.Line, c.Request.Reread, c.Response.Line, c.Response.Reread = row, reread, row, reread
	return c, int64(rowBytes + len(c.Request.Raw) + len(c.Response.Raw))
}

// savedCalls maps the rows' events afresh. Of a row's other columns it believes
// only what the events cannot say.
func (m *mapper) savedCalls(rows []savedCall, severalFiles bool) {
	out := m.out
	for i := range rows {
		saved := &rows[i]
		var c Call
		switch {
		case saved.Response.Raw == nil:
			c = m.savedEvent(saved, saved.Request)
		case saved.Request.Raw == nil:
			c = m.savedResponse(saved)
		default:
			c = m.savedEvent(saved, saved.Request).with(m.savedResponse(saved))
		}
		c.Stream = saved.Stream
		if c.Record.Server == "" && saved.Origins.Server != FromEvent {
			c.Record.Server, c.Origins.Server = saved.Record.Server, saved.Origins.Server
		}
		if c.Record.Actor == "" && saved.Origins.Actor != FromEvent {
			c.Record.Actor, c.Origins.Actor = saved.Record.Actor, saved.Origins.Actor
		}
		// Options given now may change the fields, but never the hashes.
		if r, claimed := c.Record, saved.Record; r.EventHash != claimed.EventHash || r.ResultHash != claimed.ResultHash || !m.remapped && r != claimed {
			m.opener.Notes.Incomplete.Addf(saved.Request.Line, "the row's columns disagree with its events, so the file was edited; the events count")
		}
		if out.Calls = append(out.Calls, c); severalFiles {
			out.files = append(out.files, saved.file)
		}
	}
}

// savedEvent makes the call that one of a row's events is by itself.
func (m *mapper) savedEvent(saved *savedCall, event Event) Call {
	m.out.events++
	m.reread = event.Reread
	e := m.opener.Event(event.Raw, event.Line, event.Time.appendText(nil))
	if !e.JSON.Exists() && saved.Record.Outcome == Unreadable {
		e.Err = cmp.Or(e.Err, errBadRow)
	}
	matches, unreadable := m.match(&e)
	if unreadable != nil {
		return m.unreadable(&e, matches, unreadable)
	}
	if int(event.Part) < len(matches) && matches[event.Part].Role.MayBeCall() {
		return m.call(&e, matches[event.Part])
	}
	return m.call(&e, m.matcher.Unknown(e.JSON))
}

func (m *mapper) savedResponse(saved *savedCall) Call {
	c := m.savedEvent(saved, saved.Response)
	if c.Response.Raw == nil { // it is no response, and its hash must count all the same
		c = c.asResponse()
	}
	return c
}
