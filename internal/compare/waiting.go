package compare

import (
	"unsafe"

	"trailctl/internal/event"
	"trailctl/internal/match"
)

// appendWaiting writes an entry for the temporary file, which only this process reads.
func appendWaiting(dst []byte, e *event.Entry, tickets [2]match.Ticket, withText bool) []byte {
	return appendEntry(event.AppendNumber(event.AppendNumber(dst, int64(tickets[0])), int64(tickets[1])), e, withText)
}

func appendEntry(dst []byte, e *event.Entry, withText bool) []byte {
	r := &e.Record
	for _, text := range [...]string{r.Server, r.Tool, r.Actor, r.ArgsHash, string(r.Outcome), e.Stream.Host, e.Stream.Source, e.ID, e.SecondID, e.Method} {
		dst = event.AppendText(dst, text)
	}
	for _, n := range [...]int64{
		int64(e.Origins.Server), int64(e.Origins.Actor), int64(e.Kind), int64(e.Role), numberOf(e.Skipped), numberOf(e.NewSinceFormat1), int64(e.Dropped), int64(e.Session),
	} {
		dst = event.AppendNumber(dst, n)
	}
	dst = event.AppendTime(dst, r.Time)
	for _, ev := range e.Events() {
		dst = event.AppendHash(dst, &ev.Hash)
		if !ev.Exists() {
			continue
		}
		if withText {
			dst = event.AppendText(dst, ev.Raw)
		} else {
			dst = event.AppendText(dst, "")
		}
		dst = event.AppendTime(event.AppendContext(event.AppendHash(dst, ev.CutHash), ev.Context), ev.Time)
		for _, n := range [...]int64{int64(ev.TimeOrigin), int64(ev.Part), ev.Line, ev.Offset, int64(len(ev.Readings))} {
			dst = event.AppendNumber(dst, n)
		}
		for _, reading := range ev.Readings {
			dst = event.AppendText(event.AppendNumber(event.AppendTime(dst, reading.Time), int64(reading.TimeOrigin)), reading.Server)
		}
	}
	return dst
}

func numberOf(flag bool) int64 {
	if flag {
		return 1
	}
	return 0
}

// parseWaiting reads what appendWaiting wrote. The entry's text is part of record, which must not change.
func parseWaiting(record []byte) (e *event.Entry, tickets [2]match.Ticket, err error) {
	d := decoderOf(record)
	tickets = [2]match.Ticket{match.Ticket(d.Number()), match.Ticket(d.Number())}
	e = parseEntry(&d, len(record))
	return e, tickets, d.Err()
}

func decoderOf(record []byte) event.Decoder {
	return event.NewDecoder(unsafe.String(unsafe.SliceData(record), len(record)))
}

func parseRaw(d *event.Decoder) []byte {
	if text := d.Text(); text != "" {
		return unsafe.Slice(unsafe.StringData(text), len(text))
	}
	return nil
}

// parseEntry reads what appendEntry wrote into a record of some size.
func parseEntry(d *event.Decoder, size int) *event.Entry {
	e := new(event.Entry)
	r := &e.Record
	for _, text := range [...]*string{&r.Server, &r.Tool, &r.Actor, &r.ArgsHash, (*string)(&r.Outcome), &e.Stream.Host, &e.Stream.Source, &e.ID, &e.SecondID, &e.Method} {
		*text = d.Text()
	}
	e.Origins = event.Origins{Server: event.Origin(d.Number()), Actor: event.Origin(d.Number())}
	e.Kind, e.Role, e.Skipped = event.Kind(d.Below(event.Kinds)), event.Role(d.Number()), d.Number() == 1
	e.NewSinceFormat1 = d.Number() == 1
	e.Dropped, e.Session = uint32(d.Number()), uint64(d.Number())
	r.Time = d.Time()
	for _, ev := range e.Events() {
		ev.Hash = d.Hash()
		if !ev.Exists() {
			continue
		}
		ev.Raw = parseRaw(d)
		ev.CutHash, ev.Context, ev.Time = d.OptionalHash(), d.Context(), d.Time()
		ev.TimeOrigin, ev.Part, ev.Line, ev.Offset = event.Origin(d.Number()), int16(d.Number()), d.Number(), d.Number()
		for range d.Below(size) {
			ev.Readings = append(ev.Readings, event.Reading{Time: d.Time(), TimeOrigin: event.Origin(d.Number()), Server: d.Text()})
		}
	}
	r.EventHash, r.ResultHash = e.Request.Hash, e.Response.Hash
	return e
}
