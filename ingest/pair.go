package ingest

import (
	"cmp"
	"slices"

	"trailctl/ingest/internal/shape"
	"trailctl/internal/event"
)

const (
	// maxWaiting bounds the memory of the halves that wait for their other half.
	// Past it the oldest become entries of their own, which changes no hash.
	maxWaiting = 32 << 20
	itemSize   = 640 // about what an item takes beside its event
)

// A half is what the pairer knows of a request or a response.
type half struct {
	pairs    bool // the item is one
	role     shape.Role
	stream   uint64 // stands for the server, the session and the log that it came from
	key      uint64 // for the stream and the id
	unique   bool   // no other call has its id
	greeting string
	task     string

	seq     int64 // its place in the input
	epoch   int64 // how many connections began before it in the input
	earlier *item // the one before with the same key
	gone    bool  // paired, or given up on
	merged  bool  // it is emitted, or another item stands for it
	weight  int   // while it waits
}

func (h *half) isRequest() bool {
	return h.role == shape.Request || h.role == shape.OtherRequest || h.role == shape.Connect
}

func (it *item) time() Time { return it.First().StatedTime() }

// A pairer joins requests to their responses. Ids repeat across connections and
// rows may come in any order, so it takes the input a block at a time, sorts the
// halves of each id into the order in which they happened, and then matches them.
type pairer struct {
	latest  map[uint64]*item // by key
	waiting []*item          // oldest first; some may be gone
	size    int              // of waiting
	servers map[uint64]string
	repeats repeats

	seq, epoch int64
	lastTime   Time
	// Each is positive when the input runs oldest first.
	timeTrend, roleTrend int64

	// In shuffled rows a half's neighbour says nothing, so all wait until the input
	// ends. If they do not fit, some are let go, and only near times are paired from then on.
	shuffled, overflowed bool

	out                       *Batch
	halves, group, tools, etc []*item
}

func newPairer() *pairer { return &pairer{latest: map[uint64]*item{}, servers: map[uint64]string{}} }

// add appends to out the entries that are complete with this block.
func (p *pairer) add(out *Batch, block []*item) {
	p.out, p.halves = out, p.halves[:0]
	calls := 0
	for _, it := range block {
		if it.unique && it.pairs && p.repeats.has(it) {
			it.asRepeat()
		}
		if it.pairs {
			p.halves = append(p.halves, it)
		}
		if it.Kind == event.Call {
			calls++
		}
	}
	p.shuffled = p.shuffled || isShuffled(p.halves)
	for i, h := range p.halves {
		if p.shuffled {
			p.halves[i], h.gone, h.merged = h.detached(), true, true
		}
		p.enter(p.halves[i])
	}
	for _, h := range p.halves {
		if p.latest[h.key] == h && !h.unique {
			p.vote(h)
		}
	}
	p.greet(p.halves)
	for _, h := range p.halves {
		if p.shuffled {
			p.wait(h)
		} else if p.latest[h.key] == h {
			p.match(p.gather(h))
		}
	}
	out.Calls = slices.Grow(out.Calls, calls)
	for _, it := range block {
		if !it.pairs || it.gone {
			p.emit(it)
			continue
		}
		kept := it.detached()
		kept.earlier, p.latest[it.key] = p.latest[it.key], kept
		p.wait(kept)
	}
	p.makeRoom()
}

// isShuffled reports whether the times within the streams jump back about as often as forward.
func isShuffled(halves []*item) bool {
	const fewest, jitter = 64, 1000 // steps; milliseconds
	last := map[uint64]int64{}
	var steps, forward, back int
	for _, h := range halves {
		t := h.time()
		if !t.Valid {
			continue
		}
		if before, ok := last[h.stream]; ok {
			if steps++; t.Millis > before+jitter {
				forward++
			} else if t.Millis < before-jitter {
				back++
			}
		}
		last[h.stream] = t.Millis
	}
	return steps >= fewest && min(forward, back) > steps/3
}

func (p *pairer) wait(h *item) {
	h.weight = itemSize + len(h.First().Raw)
	p.waiting, p.size = append(p.waiting, h), p.size+h.weight
}

func (p *pairer) emit(it *item) {
	switch {
	case it.merged:
	case it.Kind == event.Call:
		p.out.Calls = append(p.out.Calls, it.Entry)
	default:
		p.out.Others = append(p.out.Others, it.Entry)
	}
	it.merged = true
}

func (p *pairer) makeRoom() {
	room := maxWaiting
	if p.shuffled && p.size > room {
		p.overflowed, room = true, room/2
		p.matchWaiting()
	}
	for p.size > room {
		p.release()
	}
}

func (p *pairer) matchWaiting() {
	for _, h := range p.waiting {
		if p.latest[h.key] == h {
			p.match(p.gather(h))
		}
	}
}

func (p *pairer) enter(h *item) {
	if h.role == shape.Connect {
		p.epoch++
	}
	p.seq++
	h.seq, h.epoch, h.earlier, p.latest[h.key] = p.seq, p.epoch, p.latest[h.key], h
	if t := h.time(); t.Valid {
		if p.lastTime.Valid {
			p.timeTrend += int64(cmp.Compare(t.Millis, p.lastTime.Millis))
		}
		p.lastTime = t
	}
}

// vote judges the row order from one id: oldest first, it starts with a request and ends with a response.
func (p *pairer) vote(last *item) {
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

// greet gives a half that has no server the name that the server last gave itself: at
// initialize or, in the stateless protocol, in a result.
func (p *pairer) greet(block []*item) {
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
		}
		if name := p.servers[h.stream]; name != "" && h.Record.Server == "" && (h.greeting == "" || h.role != shape.OtherResponse) {
			h.Record.Server, h.Origins.Server = name, event.FromSession
		}
	}
}

// gather returns the live halves with last's key, in the order in which they
// happened. It leaves only those of earlier blocks linked.
func (p *pairer) gather(last *item) []*item {
	group, timed := p.group[:0], true
	delete(p.latest, last.key)
	for h := last; h != nil; h = h.earlier {
		if !h.gone {
			group, timed = append(group, h), timed && h.time().Valid
		}
	}
	var link *item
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
		slices.SortStableFunc(group, func(a, b *item) int { return cmp.Compare(a.time().Millis, b.time().Millis) })
	}
	if last.unique {
		arrangeUnique(group)
	}
	p.group = group
	return group
}

// match pairs the halves of one id. A run of responses answers the latest
// requests before it, in their order, so an unanswered request shifts nothing.
func (p *pairer) match(group []*item) {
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
		run := slices.IndexFunc(group, (*item).isRequest)
		if run < 0 {
			run = len(group)
		}
		var ofTools, ofEtc []*item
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

func (p *pairer) isLater(a, b *item) bool {
	if x, y := a.time(), b.time(); x.Valid && y.Valid && x != y {
		return x.Millis > y.Millis
	}
	return a.seq > b.seq != p.newestFirst()
}

// answer joins the responses to the last of the requests, and returns those that stay open.
func (p *pairer) answer(requests, responses []*item) []*item {
	open := len(requests) - len(responses)
	for i, response := range responses {
		p.join(requests[open+i], response)
	}
	return requests[:open]
}

// maxSkew is how far apart, in milliseconds, two halves may be to be paired when their order says nothing.
const maxSkew = 2000

func (p *pairer) join(request, response *item) {
	if p.overflowed && response.time().Millis-request.time().Millis > maxSkew {
		return
	}
	request.gone, response.gone = true, true
	if request.role != shape.Request {
		request.Role = event.Complete
		switch {
		case response.Method == event.TaskResult:
		case request.task != "" && response.Role == event.LoneResponse: // an error does not name its task
			asTaskResult(&response.Entry, request.task)
		default:
			asAnswer(&response.Entry, request.Method)
		}
		for _, h := range [...]*item{request, response} {
			if h.weight > 0 {
				p.emit(h)
			}
		}
		return
	}
	request.answer(response)
	if response.seq > request.seq {
		response.Entry, request.merged = request.Entry, true
	} else {
		response.merged = true
	}
}

// answer joins a response to a call. A call that became a task goes by the task's id, as its later result does.
func (it *item) answer(response *item) {
	if response.greeting != "" && it.Origins.Server == event.FromSession { // one log can hold several servers
		it.Record.Server = response.greeting
	}
	it.Answer(&response.Entry)
	it.ID = cmp.Or(response.task, it.ID)
}

func asTaskResult(response *event.Entry, task string) {
	response.ID, response.Method = task, event.TaskResult
}

// asAnswer makes a response the other event that answers a request which is no call.
func asAnswer(e *event.Entry, method string) {
	if e.Method = method; e.Role == event.LoneResponse {
		e.Request, e.Response, e.Role = e.Response, event.Event{}, event.Complete
		e.Record.EventHash, e.Record.ResultHash, e.Record.Outcome = e.Request.Hash, Hash{}, ""
	}
}

// release gives up on the half that has waited longest.
func (p *pairer) release() {
	h := p.waiting[0]
	p.waiting[0], p.waiting = nil, p.waiting[1:]
	if p.emit(h); p.latest[h.key] == h {
		delete(p.latest, h.key)
	}
	p.size -= h.weight
	*h = item{gone: true}
}

// finish pairs a response that seems to come before its request, if nothing
// speaks against it: rows may be shuffled, and clocks differ a little.
func (p *pairer) finish() {
	if p.shuffled {
		p.matchWaiting()
	}
	for _, h := range p.waiting {
		if p.latest[h.key] != h {
			continue
		}
		group := p.gather(h)
		for i := 1; i < len(group); i++ {
			response, request := group[i-1], group[i]
			fits := response.role == shape.AnyResponse && request.isRequest() || response.role == shape.Response && request.role == shape.Request
			near := request.epoch == response.epoch
			if a, b := response.time(), request.time(); a.Valid && b.Valid {
				near = b.Millis-a.Millis <= maxSkew
			}
			if fits && near && !response.gone && !request.gone {
				p.join(request, response)
			}
		}
	}
}
