package register

import (
	"slices"
	"strings"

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

type refusal struct {
	Reason  string       `json:"reason"`
	DocHash seal.DocHash `json:"docHash"` // of the first call
	Calls   spans        `json:"calls"`
}

// readLedger returns an empty ledger beside any error.
func readLedger(v *vault.Folder, runs []*vault.Run) (*ledger, error) {
	book, err := vault.ReadState[ledger](v, callState)
	if err != nil {
		return &ledger{}, err
	}
	known := book.Through.place(runs)
	if known == 0 && book.Through != (mark{}) {
		// Another process may have uploaded a run that is newer than runs.
		if v.Refresh() == nil {
			known = min(book.Through.place(v.Runs), len(runs))
		}
	}
	book.keep(runs[:known])
	return &book, nil
}

func (l *ledger) clone() ledger {
	twin := ledger{l.Through, slices.Clone(l.Registered), slices.Clone(l.Rejected)}
	for i, r := range twin.Rejected {
		twin.Rejected[i].Calls = slices.Clone(r.Calls)
	}
	return twin
}

// keep forgets every call that comes after the given runs.
func (l *ledger) keep(runs []*vault.Run) {
	var end int64
	for _, run := range runs {
		end += run.Checkpoint.Statement.Count
	}
	l.Registered = l.Registered.below(end)
	l.Rejected = l.Rejected[:min(len(l.Rejected), maxReasons+1)]
	for i := range l.Rejected {
		l.Rejected[i].Calls = l.Rejected[i].Calls.below(end)
	}
}

// pending returns the calls of runs that are owed a document.
func (l *ledger) pending(runs []*vault.Run) (owed spans) {
	var first int64
	for _, run := range runs {
		end := first + run.Checkpoint.Statement.Count
		if !run.Manifest.CheckpointOnly {
			owed.add(span{first, end})
		}
		first = end
	}
	owed = owed.without(l.Registered)
	for _, r := range l.Rejected {
		owed = owed.without(r.Calls)
	}
	return owed
}

func (l *ledger) reject(number int64, docHash seal.DocHash, reason string) {
	reason = strings.ReplaceAll(reason, docHash.String(), "DOCHASH")
	i := slices.IndexFunc(l.Rejected, func(r refusal) bool { return r.Reason == reason })
	if i < 0 {
		if i = min(len(l.Rejected), maxReasons); i == maxReasons {
			reason = "other reasons"
		}
		if i == len(l.Rejected) {
			l.Rejected = append(l.Rejected, refusal{Reason: reason, DocHash: docHash})
		}
	}
	l.Rejected[i].Calls.add(span{number, number + 1})
}
