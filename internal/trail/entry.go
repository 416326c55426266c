package trail

import (
	"trailctl/commit"
	"trailctl/internal/event"
	"trailctl/seal"
)

// An Entry is one leaf of the trail, and one row of the vault.
type Entry struct {
	event.Entry

	Run        int64
	Seq        int64 // its place among the run's entries of its kind, from 0
	Subject    string
	Randomness [commit.RandomnessSize]byte
	Leaf       event.Hash

	// An other event has none of these three.
	Root    commit.Hash
	DocHash seal.DocHash
	Sealed  []byte

	// Erased says that an order destroyed all but its Remains.
	Erased bool

	File string // the input that it was read from

	// Of names the registered event that this entry is another form of. For a second version it is
	// the event that was changed. For an other event it is the same event, truncated differently.
	Of Ref

	Columns Columns
}

// A Ref names one event of the trail. The zero Ref names none.
type Ref struct {
	Run  int
	Kind event.Kind
	Seq  int64
	Half int // event.Request or event.Response
}

// Columns hold, as the vault stores it, what is known of an entry's events beside the record.
type Columns struct {
	Line       int64
	ResultTime event.Time
	CutAt      int64  // the length of an unreadable event
	Origins    int64  // where the server, the actor and the times came from
	Extra      string // all that has no column of its own, as Pack encodes it
}

// The origins column has two bits each for server and actor, and then one for each event whose time is its container's.
const containerTimeBit = 4

// Pack fills in the Columns from the events. It builds Extra at the end of buffer, which it returns.
func (e *Entry) Pack(buffer []byte) []byte {
	c := &e.Columns
	*c = Columns{Line: e.Line(), ResultTime: e.Response.StatedTime(), Origins: int64(e.Origins.Server) | int64(e.Origins.Actor)<<2}
	if e.Record.Outcome == event.Unreadable {
		c.CutAt = int64(len(e.Request.Raw))
	}
	start := len(buffer)
	buffer = event.AppendText(buffer, e.Method)
	for _, n := range [...]int64{int64(e.Role), int64(e.Session), e.Response.Line, int64(e.Of.Run), int64(e.Of.Kind), e.Of.Seq, int64(e.Of.Half)} {
		buffer = event.AppendNumber(buffer, n)
	}
	for half, ev := range e.Events() {
		var near event.Time
		switch ev.TimeOrigin {
		case event.FromContainer:
			c.Origins |= 1 << (containerTimeBit + half)
		case event.FromNeighbour:
			near = ev.Time
		}
		buffer = event.AppendTime(event.AppendNumber(buffer, int64(ev.Part)), near)
		buffer = event.AppendContext(event.AppendHash(buffer, ev.CutHash), ev.Context)
	}
	if e.SecondID != "" {
		buffer = event.AppendText(buffer, e.SecondID)
	}
	c.Extra = string(buffer[start:])
	return buffer
}

// Unpack fills in the events, all but their text, from the record and the Columns of a format.
func (e *Entry) Unpack(format int) error {
	c := &e.Columns
	e.Origins = event.Origins{Server: event.Origin(c.Origins & 3), Actor: event.Origin(c.Origins >> 2 & 3)}
	e.Request = event.Event{Hash: e.Record.EventHash, Time: e.Record.Time, Line: c.Line}
	e.Response = event.Event{Hash: e.Record.ResultHash, Time: c.ResultTime, Line: c.Line}
	for half, ev := range e.Events() {
		if c.Origins&(1<<(containerTimeBit+half)) != 0 {
			ev.TimeOrigin = event.FromContainer
		}
	}
	if !e.Request.Exists() {
		e.Request = event.Event{}
	}
	if format == format1 {
		e.unpackFormat1()
		return nil
	}
	d := event.NewDecoder(c.Extra)
	e.Method, e.Role, e.Session, e.Response.Line = d.Text(), event.Role(d.Below(3)), uint64(d.Number()), d.Number()
	e.Of = Ref{Run: int(d.Number()), Kind: event.Kind(d.Below(event.Kinds)), Seq: d.Number(), Half: d.Below(2)}
	for _, ev := range e.Events() {
		ev.Part = int16(d.Number())
		if near := d.Time(); near.Valid {
			ev.Time, ev.TimeOrigin = near, event.FromNeighbour
		}
		ev.CutHash, ev.Context = d.OptionalHash(), d.Context()
	}
	if d.More() {
		e.SecondID = d.Text()
	}
	return d.Err()
}

// Roots recomputes each entry's root from its record and randomness. It also
// returns the records as they were committed.
func Roots(entries []Entry) ([]commit.Hash, []commit.Document, error) {
	const usualSize = 320
	docs := make([]commit.Document, len(entries))
	text := make([]byte, 0, usualSize*len(entries))
	for i := range entries {
		start := len(text)
		text = entries[i].Record.AppendJSON(text)
		docs[i] = commit.Document{JSON: text[start:], Randomness: entries[i].Randomness[:]}
	}
	roots, err := commit.Roots(docs)
	return roots, docs, err
}

// TreeOf builds the tree over the stored leaves of a block's entries.
func TreeOf(entries []Entry) Tree {
	return TreeOver(entries, func(e *Entry) event.Hash { return e.Leaf })
}
