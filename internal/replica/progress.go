package replica

import (
	"time"

	"trailctl/commit"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

const stateFile = "replica.json"

// progress is how far a replica has come. It may understate, and then objects are sent again.
type progress struct {
	Replica trail.Replica `json:"replica"`
	Copied  mark          `json:"copied"`

	// Objects counts the blocks that were sent of the run that is Next, so that a large one need not start again.
	Next    mark `json:"next,omitzero"`
	Objects int  `json:"objects,omitzero"`

	Erasures removals `json:"erasures,omitzero"` // by the order's run
	Prunings removals `json:"prunings,omitzero"` // by the pruned run
	Marked   int      `json:"marked,omitzero"`   // the last run that the replica says is pruned
}

// A mark names a run by its root too, so that it cannot be taken for another of that number.
type mark struct {
	Number int         `json:"number"`
	Root   commit.Hash `json:"root"`
}

func markOf(run *vault.Run) mark { return mark{run.Number, run.Checkpoint.Root} }

// removals says how far the removing of objects has come.
type removals struct {
	Tried    int               `json:"tried"`              // the last run for which it was tried
	Retained map[int]time.Time `json:"retained,omitempty"` // the runs with objects that are still locked, and until when
}

// readProgress refreshes the vault. Another address, or a longer lock, starts from the first run again.
func readProgress(v *vault.Folder) (progress, error) {
	p, unreadable := vault.ReadState[progress](v, stateFile) // first, so that it names no run that is added meanwhile
	if err := v.Refresh(); err != nil {
		return progress{}, err
	}
	want := Of(v.Vault)
	if want.Address == "" {
		return progress{}, nil
	}
	run, err := v.Run(p.Copied.Number)
	otherReplica := p.Replica.Address != want.Address || p.Replica.LockSeconds < want.LockSeconds
	otherRuns := p.Copied != (mark{}) && (run == nil || markOf(run) != p.Copied)
	if unreadable != nil || otherReplica || otherRuns {
		p = progress{}
	}
	p.Replica = want
	return p, err
}

// Pending counts the runs that the replica is owed. It asks nobody, and writes nothing.
func Pending(v *vault.Folder) (runs int, err error) {
	p, err := readProgress(v)
	if err != nil || p.Replica.Address == "" {
		return 0, err
	}
	return v.Last() - p.Copied.Number, nil
}

// NoteRestored records that a vault's runs are in the replica that it was restored from, if that is still its replica.
func NoteRestored(v *vault.Folder, from string) error {
	r := Of(v.Vault)
	trailFolder, _ := normalise(r.Address + "/" + string(v.Settings.Trail))
	from, err := normalise(from)
	if err != nil || v.Head() == nil || from != r.Address && from != trailFolder {
		return err
	}
	return vault.WriteState(v, stateFile, progress{Replica: r, Copied: markOf(v.Head())})
}
