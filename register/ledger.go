package register

import (
	"slices"
	"strings"

	"trailctl/internal/event"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/seal"
)

const (
	callState  = "calls.json"
	maxReasons = 50 // a registry that words each refusal anew must not swell the ledger
)

// A ledger records what the registry said of each call. A call that it lacks is pending.
type ledger struct {
	Through    mark      `json:"through"` // the last checkpoint whose calls it speaks of
	Registered spans     `json:"registered"`
	Rejected   []refusal `json:"rejected"`
}

// A refusal is the calls that the registry rejected for one reason.
type refusal struct {
	Reason  string       `json:"reason"`
	DocHash seal.DocHash `json:"docHash"` // of the first call
	Calls   spans        `json:"calls"`
}

// readLedger returns an empty ledger beside any error.
func readLedger(v *vault.Folder, last int) (*ledger, error) {
	l, err := vault.ReadState[ledger](v, callState)
	if err != nil {
		return &ledger{}, err
	}
	known := l.Through.runIn(v)
	if known == 0 && l.Through != (mark{}) && v.Refresh() == nil {
		known = l.Through.runIn(v) // another process may have uploaded a newer run
	}
	return &l, l.truncate(v, min(known, last))
}

func (l *ledger) clone() ledger {
	copied := ledger{l.Through, slices.Clone(l.Registered), slices.Clone(l.Rejected)}
	for i, r := range copied.Rejected {
		copied.Rejected[i].Calls = slices.Clone(r.Calls)
	}
	return copied
}

// A numberedPart is a part of the trail, and the numbers in the trail of its calls.
type numberedPart struct {
	*vault.Part
	calls span
}

// partsThrough returns the parts from the first run to last. It splits a part that is wanted, or that goes on past last.
func partsThrough(v *vault.Folder, last int, wanted vault.Wanted) (parts []numberedPart, err error) {
	err = v.Load(func(t *trail.Totals) bool { return t.First <= last && (last < t.Last || wanted(t)) })
	var first int64
	for _, p := range v.Parts() {
		if p.Last <= last {
			parts = append(parts, numberedPart{p, span{first, first + p.Entries[event.Call]}})
			first += p.Entries[event.Call]
		}
	}
	return parts, err
}

// truncate forgets every call that comes after a run.
func (l *ledger) truncate(v *vault.Folder, last int) error {
	parts, err := partsThrough(v, last, func(*trail.Totals) bool { return false })
	var end int64
	for _, p := range parts {
		end += p.Entries[event.Call]
	}
	l.Registered = l.Registered.below(end)
	l.Rejected = l.Rejected[:min(len(l.Rejected), maxReasons+1)]
	for i := range l.Rejected {
		l.Rejected[i].Calls = l.Rejected[i].Calls.below(end)
	}
	return err
}

// pending returns the calls, up to those of a run, that are owed a document.
func (l *ledger) pending(v *vault.Folder, last int) (owed spans, err error) {
	// A part is split unless all of its calls are owed a document, or none is.
	parts, err := partsThrough(v, last, func(t *trail.Totals) bool {
		return t.Documents > 0 && (t.Documents < t.Entries[event.Call] || t.First <= v.Pruned && v.Pruned < t.Last)
	})
	for _, p := range parts {
		if p.Documents > 0 && p.Last > v.Pruned {
			owed.add(p.calls)
		}
	}
	owed = owed.without(l.Registered)
	for _, r := range l.Rejected {
		owed = owed.without(r.Calls)
	}
	return owed, err
}

func (l *ledger) reject(number int64, docHash seal.DocHash, reason string) {
	reason = strings.ReplaceAll(reason, docHash.String(), "DOCHASH")
	i := slices.IndexFunc(l.Rejected, func(r refusal) bool { return r.Reason == reason })
	if i < 0 {
		i = min(len(l.Rejected), maxReasons)
		if i == maxReasons {
			reason = "other reasons"
		}
		if i == len(l.Rejected) {
			l.Rejected = append(l.Rejected, refusal{Reason: reason, DocHash: docHash})
		}
	}
	l.Rejected[i].Calls.add(single(number))
}
