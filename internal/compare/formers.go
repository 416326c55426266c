package compare

import (
	"trailctl/internal/event"
	"trailctl/internal/match"
)

// offerAsRegistered offers each event under the hash that the trail has for it. That
// is its own, or else that of a container around it which was not unwrapped then.
func (l *Log) offerAsRegistered(e *event.Entry) [2]match.Ticket {
	if len(e.Request.Formers)+len(e.Response.Formers) == 0 {
		return l.Offer(e)
	}
	offered := *e
	for half, ev := range e.Events() {
		found := l.index.Has(ev.Hash)
		for _, former := range ev.Formers {
			as := *ev
			as.Hash, as.Context = former.Hash, ev.Context[:min(former.Layers, len(ev.Context))]
			switch {
			case l.index.Has(ev.Hash) || !l.index.Has(as.Hash):
			case former.Piece && !l.index.inFormat1(as.Hash): // only format 1 stored pieces; elsewhere this would hide added text
			case found: // a further piece of a split line
				l.Offer(&event.Entry{Request: as})
			default:
				*offered.Events()[half], found = as, true
			}
		}
	}
	return l.Offer(&offered)
}

func (x *Index) inFormat1(hash event.Hash) bool {
	for id := range x.WithHash(hash) {
		b := x.BlockOf(id)
		return b != nil && b.Run().Checkpoint.Statement.IsFormat1()
	}
	return false
}
