package match

import "trailctl/internal/narrow"

// held has an Index's occurrences, and what the logs made of them. Each
// field is a list of its own, because most are zero or like their neighbours.
type held struct {
	hashes   list[fingerprint]
	routes   narrow.List
	timesAt  narrow.List
	times    narrow.List // counted from never, so that no time takes no room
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

func (h *held) add(p packed, earlier ID, s state) {
	h.hashes.add(p.hash)
	h.routes.Add(int64(p.route))
	h.timesAt.Add(int64(p.timesAt))
	h.times.Add(p.time.millis() - never)
	h.earliers.Add(int64(earlier) + 1)
	h.states.Add(int64(s))
}

func (h *held) packed(id ID) packed {
	return packed{h.hash(id), h.route(id), uint32(h.timesAt.At(int(id))), momentAt(h.millis(id))}
}

func (h *held) hash(id ID) fingerprint { return *h.hashes.at(int(id)) }
func (h *held) route(id ID) routeID    { return routeID(h.routes.At(int(id))) }
func (h *held) millis(id ID) int64     { return h.times.At(int(id)) + never }

// earlier returns the occurrence before this one with the same hash, or None.
func (h *held) earlier(id ID) ID { return ID(h.earliers.At(int(id)) - 1) }

func (h *held) state(id ID) state       { return state(h.states.At(int(id))) }
func (h *held) setState(id ID, s state) { h.states.Set(int(id), int64(s)) }
