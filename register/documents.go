package register

import (
	"iter"

	"trailctl/internal/event"
	"trailctl/internal/lemma"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/seal"
)

// A batch is some calls' documents, and the number of each in the trail.
type batch struct {
	numbers   []int64
	documents []lemma.Document
}

// batches reads the owed calls in order, size at a time. It skips a block that fails its hashes
// and tells unreadable. It skips an erased call, which has no document, and tells erased.
func (j *job) batches(owed spans, size int, unreadable func(error), erased func(int64)) iter.Seq[batch] {
	return func(yield func(batch) bool) {
		var next batch
		for b := range j.blocks(owed, unreadable) {
			subjects := map[string]string{}
			for i := range b.calls {
				number, call := b.first+int64(i), &b.calls[i]
				if !owed.overlaps(single(number)) {
					continue
				} else if call.Erased {
					erased(number)
					continue
				}
				actor := call.Record.Actor
				if subjects[actor] == "" {
					subjects[actor] = j.vault.Subject(actor)
				}
				next.numbers = append(next.numbers, number)
				next.documents = append(next.documents, lemma.Document{
					DocHash: call.DocHash, CID: seal.CID(call.Sealed), Root: call.Root,
					Issuer: j.vault.Settings.Issuer, Subject: subjects[actor], ChainID: b.run.Manifest.ChainID,
				})
				if len(next.numbers) == size {
					if !yield(next) {
						return
					}
					next = batch{}
				}
			}
		}
		if len(next.numbers) > 0 {
			yield(next)
		}
	}
}

// A block is the calls of one vault.Block.
type block struct {
	run   *vault.Run
	first int64 // the number in the trail of its first call
	calls []trail.Entry
}

// blocks reads, in order, only those blocks that hold an owed call.
func (j *job) blocks(owed spans, unreadable func(error)) iter.Seq[block] {
	return func(yield func(block) bool) {
		readSegment := func(segment *vault.Segment, first int64) bool {
			blocks, err := segment.Blocks()
			if err != nil {
				unreadable(segment.Run.Damaged(err))
			}
			for _, b := range blocks {
				if owed.overlaps(span{first, first + b.Entries}) {
					if calls, err := b.ReadSealed(); err != nil {
						unreadable(err)
					} else if !yield(block{segment.Run, first, calls}) {
						return false
					}
				}
				first += b.Entries
			}
			return true
		}
		var readParts func([]*vault.Part, int64) bool
		readParts = func(parts []*vault.Part, first int64) bool {
			for _, p := range parts {
				switch {
				case !owed.overlaps(span{first, first + p.Entries[event.Call]}):
				case p.Run == nil:
					if inside, err := j.vault.Expand(p); err != nil {
						unreadable(err)
					} else if !readParts(inside, first) {
						return false
					}
				default:
					for _, segment := range p.Run.Segments() {
						start := first + segment.First()
						if segment.Kind == event.Call && owed.overlaps(span{start, start + segment.Entries}) && !readSegment(segment, start) {
							return false
						}
					}
				}
				first += p.Entries[event.Call]
			}
			return true
		}
		readParts(j.vault.Parts(), 0)
	}
}
