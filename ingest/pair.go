package ingest

import (
	"cmp"
	"slices"

	"trailctl/ingest/internal/shape"
	"trailctl/internal/event"
)

// maxWaiting bounds the memory of the halves that wait for their other half.
// Past it the oldest become entries of their own, which changes no hash.
const maxWaiting = 32 << 20

// A half is what the pairer knows of a request or a response.
type half struct {
	isHalf   bool // false for any other item, which passes straight through
	role     shape.Role
	stream   uint64 // a hash of the server, the session and the log that it came from
	key      uint64 // a hash of the stream and the id
	unique   bool   // the log gives no other call this id
	greeting string // the name that the server gives itself in it

	seq         int64 // its place in the input
	connection  int64 // how many connections began before it in the input
	earlier     *item // the one before with the same key
	settled     bool  // it can no longer be paired
	emitted     bool  // it was emitted, or another item will be in its place
	waitingSize int   // the bytes that it counts for while it waits
}

func (h *half) isRequest() bool {
	return h.role == shape.Request || h.role == shape.OtherRequest || h.role == shape.Connect
}

func (it *item) time() Time { return it.First().StatedTime() }

// A pairer joins requests to their responses. Ids repeat across connections and
// rows may come in any order, so it takes the input a block at a time, sorts the
// halves of each id into the order in which they happened, and then matches them.
type pairer struct {
	latest  map[uint64]*item  // by key; the older ones are linked from it
	waiting []*item           // oldest first; some may be settled
	size    int               // of waiting
	servers map[uint64]string // by stream
	repeats repeats
	started startedCalls

	seq, connection int64
	lastTime        Time
	// Each is positive when the input runs oldest first.
	timeTrend, roleTrend int64

	// If the rows are shuffled, any later row can change a pairing, so all halves wait until the input ends.
	// If they overflow maxWaiting, some are released, and from then on only halves within maxSkew are paired.
	shuffled, overflowed bool

	out *Batch

	halves, group, calls, others []*item // reused buffers
}

func newPairer() *pairer { return &pairer{latest: map[uint64]*item{}, servers: map[uint64]string{}} }

// add appends to out the entries that are complete with this block.
func (p *pairer) add(out *Batch, block []*item) {
	p.out, p.halves = out, p.halves[:0]
	for _, it := range block {
		if it.unique && it.isHalf && p.repeats.has(it) {
			it.asRepeat()
		}
		if it.unique && it.isHalf && p.started.endedBy(it) {
			it.asEnd()
		}
		if it.isHalf {
			p.halves = append(p.halves, it)
		}
	}
	p.shuffled = p.shuffled || isShuffled(p.halves)
	for i, h := range p.halves {
		if p.shuffled {
			p.halves[i] = h.detached() // the copy waits in its place
			h.settled, h.emitted = true, true
		}
		p.link(p.halves[i])
	}
	for _, h := range p.halves {
		if p.latest[h.key] == h && !h.unique {
			p.judgeOrder(h)
		}
	}
	p.nameServers(p.halves)
	for _, h := range p.halves {
		if p.shuffled {
			p.wait(h)
		} else if p.latest[h.key] == h {
			p.match(p.gather(h))
		}
	}
	calls, others := 0, 0
	for _, it := range block {
		switch {
		case it.emitted:
		case it.Kind == event.Call:
			calls++
		default:
			others++
		}
	}
	out.Calls, out.Others = slices.Grow(out.Calls, calls), slices.Grow(out.Others, others)
	for _, it := range block {
		if !it.isHalf || it.settled {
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
	h.waitingSize = itemSize + len(h.First().Raw)
	p.waiting = append(p.waiting, h)
	p.size += h.waitingSize
}

func (p *pairer) emit(it *item) {
	switch {
	case it.emitted:
	case it.Kind == event.Call:
		p.out.Calls = append(p.out.Calls, it.Entry)
	default:
		p.out.Others = append(p.out.Others, it.Entry)
	}
	it.emitted = true
}

// makeRoom releases the oldest halves until the rest fit in maxWaiting.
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

// link numbers a half, links it to those with the same key, and notes which way time runs.
func (p *pairer) link(h *item) {
	if h.role == shape.Connect {
		p.connection++
	}
	p.seq++
	h.seq, h.connection = p.seq, p.connection
	h.earlier, p.latest[h.key] = p.latest[h.key], h
	if t := h.time(); t.Valid {
		if p.lastTime.Valid {
			p.timeTrend += int64(cmp.Compare(t.Millis, p.lastTime.Millis))
		}
		p.lastTime = t
	}
}

// judgeOrder judges the row order from one id: oldest first, it starts with a request and ends with a response.
func (p *pairer) judgeOrder(last *item) {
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

// nameServers gives a half that has no server the name that the server last gave itself: at
// initialize or, in the stateless protocol, in a result.
func (p *pairer) nameServers(block []*item) {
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

// gather returns the unsettled halves with last's key, in the order in which they
// happened. It unlinks those of the current block, whose memory will be reused.
func (p *pairer) gather(last *item) []*item {
	group, timed := p.group[:0], true
	delete(p.latest, last.key)
	for h := last; h != nil; h = h.earlier {
		if !h.settled {
			group = append(group, h)
			timed = timed && h.time().Valid
		}
	}
	var newest *item
	for _, h := range slices.Backward(group) {
		h.earlier = nil
		if isWaiting := len(p.waiting) > 0 && h.seq <= p.waiting[len(p.waiting)-1].seq; isWaiting {
			h.earlier, newest = newest, h
		}
	}
	if newest != nil {
		p.latest[last.key] = newest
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
	calls, others := p.calls[:0], p.others[:0] // the open requests: tool calls, and all else
	for len(group) > 0 {
		if h := group[0]; h.isRequest() {
			if h.role == shape.Request {
				calls = append(calls, h)
			} else {
				others = append(others, h)
			}
			group = group[1:]
			continue
		}
		run := slices.IndexFunc(group, (*item).isRequest)
		if run < 0 {
			run = len(group)
		}
		var toCalls, toOthers []*item // the run's responses, by what they answer
		for _, h := range group[:run] {
			call, other := len(calls)-len(toCalls)-1, len(others)-len(toOthers)-1 // the latest with no response yet
			switch {
			case other >= 0 && (h.role == shape.OtherResponse || h.role == shape.AnyResponse && (call < 0 || p.isLater(others[other], calls[call]))):
				toOthers = append(toOthers, h)
			case call >= 0 && h.role != shape.OtherResponse:
				toCalls = append(toCalls, h)
			}
		}
		calls = p.answer(calls, toCalls)
		others = p.answer(others, toOthers)
		group = group[run:]
	}
	p.calls, p.others = calls, others
}

func (p *pairer) isLater(a, b *item) bool {
	if x, y := a.time(), b.time(); x.Valid && y.Valid && x != y {
		return x.Millis > y.Millis
	}
	return (a.seq > b.seq) != p.newestFirst()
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
	request.settled, response.settled = true, true
	if request.role != shape.Request {
		p.joinOther(request, response)
		return
	}
	request.answer(response)
	// The call is emitted where the later of the two stands in the input.
	if response.seq > request.seq {
		response.Entry, request.emitted = request.Entry, true
	} else {
		response.emitted = true
	}
}

// joinOther labels the response to a request that is no tool call. The two stay separate entries.
func (p *pairer) joinOther(request, response *item) {
	request.Role = event.Complete
	switch {
	case response.Method == event.TaskResult:
	case request.SecondID != "" && response.Role == event.LoneResponse: // an error does not name its task
		asTaskResult(&response.Entry, request.SecondID)
	default:
		asAnswer(&response.Entry, request.Method)
	}
	for _, h := range [...]*item{request, response} {
		if h.waitingSize > 0 { // it need wait no longer
			p.emit(h)
		}
	}
}

// answer joins a response to a call.
func (it *item) answer(response *item) {
	if response.greeting != "" && it.Origins.Server == event.FromSession { // one log can hold several servers
		it.Record.Server = response.greeting
	}
	it.Answer(&response.Entry)
}

func asTaskResult(response *event.Entry, task string) {
	response.ID, response.SecondID, response.Method = task, "", event.TaskResult
}

// asAnswer makes a response the other event that answers a request which is no call.
func asAnswer(e *event.Entry, method string) {
	e.Method = method
	if e.Role == event.LoneResponse {
		e.Request, e.Response, e.Role = e.Response, event.Event{}, event.Complete
		e.Record.EventHash, e.Record.ResultHash, e.Record.Outcome = e.Request.Hash, Hash{}, ""
	}
}

// release emits the half that has waited longest, paired or not, and returns the bytes that this frees.
func (p *pairer) release() (freed int) {
	h := p.waiting[0]
	p.waiting[0], p.waiting = nil, p.waiting[1:]
	p.started.note(h)
	p.emit(h)
	if p.latest[h.key] == h {
		delete(p.latest, h.key)
	}
	freed = h.waitingSize
	p.size -= freed
	*h = item{settled: true} // a later half may still link to it
	return freed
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
			near := request.connection == response.connection
			if a, b := response.time(), request.time(); a.Valid && b.Valid {
				near = b.Millis-a.Millis <= maxSkew
			}
			if fits && near && !response.settled && !request.settled {
				p.join(request, response)
			}
		}
	}
}
