package match

import "trailctl/internal/narrow"

// occurrences is an Index's table, with the logs that matched each row. Each
// field is a list of its own, because most are zero or like their neighbours.
type occurrences struct {
	hashes   list[fingerprint]
	routes   narrow.List
	timesAt  narrow.List
	times    narrow.List // counted from noTime, so that no time takes no room
	earliers narrow.List // as the ID plus one
	states   narrow.List
}

// A state is flags, and above them the number of the last log that had an occurrence.
type state uint32

const (
	expected   state = 1 << iota // the auditor's scope has it
	isResponse                   // to the occurrence before it
	guessed                      // see Guessed
	flagBits   = iota
)

func (s state) lastLog() uint32 { return uint32(s >> flagBits) }

func (o *occurrences) add(p packed, earlier ID, s state) {
	o.hashes.add(p.hash)
	o.routes.Add(int64(p.route))
	o.timesAt.Add(int64(p.timesAt))
	o.times.Add(p.time.millis() - noTime)
	o.earliers.Add(int64(earlier) + 1)
	o.states.Add(int64(s))
}

func (o *occurrences) packed(id ID) packed {
	return packed{o.hash(id), o.route(id), uint32(o.timesAt.At(int(id))), momentAt(o.millis(id))}
}

func (o *occurrences) hash(id ID) fingerprint { return *o.hashes.at(int(id)) }
func (o *occurrences) route(id ID) routeID    { return routeID(o.routes.At(int(id))) }
func (o *occurrences) millis(id ID) int64     { return o.times.At(int(id)) + noTime }

// earlier returns the occurrence before this one with the same hash, or None.
func (o *occurrences) earlier(id ID) ID { return ID(o.earliers.At(int(id)) - 1) }

func (o *occurrences) state(id ID) state       { return state(o.states.At(int(id))) }
func (o *occurrences) setState(id ID, s state) { o.states.Set(int(id), int64(s)) }
