package ingest

import (
	"bytes"
	"cmp"
	"slices"

	"trailctl/ingest/internal/shape"
)

const (
	// maxWaiting bounds the memory of the halves that wait for their other half.
	// Past it the oldest become calls of their own, which changes no hash.
	maxWaiting = 32 << 20
	halfSize   = 512 // about what a half takes beside its event
)

// A half is a request or a response.
type half struct {
	call     Call // what it would be alone
	role     shape.Role
	stream   uint64 // stands for the server, the session and the log that it came from
	key      uint64 // for the stream and the id
	greeting string

	seq     int64 // its place in the input
	epoch   int64 // how many connections began before it in the input
	earlier *half // the one before with the same key
	gone    bool  // paired, or given up on
	settled bool  // call is complete, and is to be emitted in this half's place
}

func (h *half) isRequest() bool {
	return h.role == shape.Request || h.role == shape.OtherRequest || h.role == shape.Connect
}

func (h *half) event() *Event {
	if h.role == shape.Response || h.role == shape.AnyResponse {
		return &h.call.Response
	}
	return &h.call.Request
}

// A pairer joins requests to their responses. Ids repeat across connections and
// rows may come in any order, so it takes the input a block at a time, sorts the
// halves of each id into the order in which they happened, and then matches them.
type pairer struct {
	latest  map[uint64]*half // by key
	waiting []*half          // oldest first; some may be gone
	size    int              // of waiting
	servers map[uint64]string

	seq, epoch int64
	lastTime   Time
	// Each is positive when the input runs oldest first.
	timeTrend, roleTrend int64

	out               *Batch
	group, tools, etc []*half
}

func newPairer() *pairer { return &pairer{latest: map[uint64]*half{}, servers: map[uint64]string{}} }

// add appends to out the calls that this block of halves completes.
func (p *pairer) add(out *Batch, block []*half) {
	p.out = out
	for _, h := range block {
		p.enter(h)
	}
	for _, h := range block {
		if p.latest[h.key] == h {
			p.vote(h)
		}
	}
	p.greet(block)
	for _, h := range block {
		if p.latest[h.key] == h {
			p.match(p.gather(h))
		}
	}
	out.Calls = slices.Grow(out.Calls, len(block)/2)
	// What must wait is copied, so as not to hold on to its whole block.
	for _, h := range block {
		if h.settled {
			out.Calls = append(out.Calls, h.call)
		}
		if !h.gone {
			kept := *h
			kept.event().Raw = bytes.Clone(h.event().Raw)
			kept.earlier, p.latest[h.key] = p.latest[h.key], &kept
			p.waiting, p.size = append(p.waiting, &kept), p.size+halfSize+len(h.event().Raw)
		}
	}
	for p.size > maxWaiting {
		p.release()
	}
}

func (p *pairer) enter(h *half) {
	if h.role == shape.Connect {
		p.epoch++
	}
	p.seq++
	h.seq, h.epoch, h.earlier, p.latest[h.key] = p.seq, p.epoch, p.latest[h.key], h
	if t := h.event().Time; t.Valid {
		if p.lastTime.Valid {
			p.timeTrend += int64(cmp.Compare(t.Millis, p.lastTime.Millis))
		}
		p.lastTime = t
	}
}

// vote judges the row order from one id: oldest first, it starts with a request and ends with a response.
func (p *pairer) vote(last *half) {
	first := last
	for first.earlier != nil {
		first = first.earlier
	}
	switch {
	case first.isRequest() && !last.isRequest():
		p.roleTrend++
	case !first.isRequest() && last.isRequest():
		p.roleTrend--
	}
}

func (p *pairer) newestFirst() bool { return cmp.Or(p.timeTrend, p.roleTrend) < 0 }

// greet gives a half that has no server the name from its connection's initialize.
func (p *pairer) greet(block []*half) {
	const maxServers = 100_000
	inOrder := slices.All(block)
	if p.newestFirst() {
		inOrder = slices.Backward(block)
	}
	if p.newestFirst() || len(p.servers) > maxServers {
		clear(p.servers)
	}
	for _, h := range inOrder {
		if h.greeting != "" {
			p.servers[h.stream] = h.greeting
		} else if h.role == shape.Connect {
			delete(p.servers, h.stream)
		} else if name := p.servers[h.stream]; name != "" && h.call.Record.Server == "" {
			h.call.Record.Server, h.call.Origins.Server = name, FromSession
		}
	}
}

// gather returns the live halves with last's key, in the order in which they
// happened. It leaves only those of earlier blocks linked.
func (p *pairer) gather(last *half) []*half {
	group, timed := p.group[:0], true
	delete(p.latest, last.key)
	for h := last; h != nil; h = h.earlier {
		if !h.gone {
			group, timed = append(group, h), timed && h.event().Time.Valid
		}
	}
	var link *half
	for _, h := range slices.Backward(group) {
		if h.earlier = nil; len(p.waiting) > 0 && h.seq <= p.waiting[len(p.waiting)-1].seq {
			h.earlier, link = link, h
		}
	}
	if link != nil {
		p.latest[last.key] = link
	}
	if !p.newestFirst() {
		slices.Reverse(group)
	}
	if timed {
		slices.SortStableFunc(group, func(a, b *half) int { return cmp.Compare(a.event().Time.Millis, b.event().Time.Millis) })
	}
	p.group = group
	return group
}

// match pairs the halves of one id. A run of responses answers the latest
// requests before it, in their order, so an unanswered request shifts nothing.
func (p *pairer) match(group []*half) {
	tools, etc := p.tools[:0], p.etc[:0] // the open requests
	for len(group) > 0 {
		if h := group[0]; h.isRequest() {
			if group = group[1:]; h.role == shape.Request {
				tools = append(tools, h)
			} else {
				etc = append(etc, h)
			}
			continue
		}
		run := slices.IndexFunc(group, (*half).isRequest)
		if run < 0 {
			run = len(group)
		}
		var ofTools, ofEtc []*half
		for _, h := range group[:run] {
			tool, other := len(tools)-len(ofTools)-1, len(etc)-len(ofEtc)-1
			switch {
			case other >= 0 && (h.role == shape.OtherResponse || h.role == shape.AnyResponse && (tool < 0 || p.isLater(etc[other], tools[tool]))):
				ofEtc = append(ofEtc, h)
			case tool >= 0 && h.role != shape.OtherResponse:
				ofTools = append(ofTools, h)
			}
		}
		tools, etc, group = p.answer(tools, ofTools), p.answer(etc, ofEtc), group[run:]
	}
	p.tools, p.etc = tools, etc
}

func (p *pairer) isLater(a, b *half) bool {
	if x, y := a.event().Time, b.event().Time; x.Valid && y.Valid && x != y {
		return x.Millis > y.Millis
	}
	return a.seq > b.seq != p.newestFirst()
}

// answer joins the responses to the last of the requests, and returns those that stay open.
func (p *pairer) answer(requests, responses []*half) []*half {
	open := len(requests) - len(responses)
	for i, response := range responses {
		p.join(requests[open+i], response)
	}
	return requests[:open]
}

func (p *pairer) join(request, response *half) {
	request.gone, response.gone = true, true
	if request.role != shape.Request {
		if response.role == shape.AnyResponse {
			p.out.Skipped = append(p.out.Skipped, response.call.Response)
		}
		return
	}
	last := request
	if response.seq > request.seq {
		last = response
	}
	last.call, last.settled = request.call.with(response.call), true
}

// release gives up on the half that has waited longest.
func (p *pairer) release() {
	h := p.waiting[0]
	p.waiting[0], p.waiting = nil, p.waiting[1:]
	if h.settled || !h.gone && h.role.MayBeCall() {
		p.out.Calls = append(p.out.Calls, h.call)
	}
	if p.latest[h.key] == h {
		delete(p.latest, h.key)
	}
	p.size -= halfSize + len(h.event().Raw)
	*h = half{gone: true}
}

// finish pairs a response that seems to come before its request, if nothing
// speaks against it: rows may be shuffled, and clocks differ a little.
func (p *pairer) finish() {
	const maxSkew = 2000 // milliseconds
	for _, h := range p.waiting {
		if p.latest[h.key] != h {
			continue
		}
		group := p.gather(h)
		for i := 1; i < len(group); i++ {
			response, request := group[i-1], group[i]
			fits := response.role == shape.AnyResponse && request.isRequest() || response.role == shape.Response && request.role == shape.Request
			near := request.epoch == response.epoch
			if a, b := response.event().Time, request.event().Time; a.Valid && b.Valid {
				near = b.Millis-a.Millis <= maxSkew
			}
			if fits && near {
				p.join(request, response)
			}
		}
	}
}
