package vault

import (
	"time"

	"trailctl/internal/event"
	"trailctl/internal/trail"
)

// RegisteredAt says when a checkpoint was registered, or gives the zero time if it was not.
type RegisteredAt func(number int) (time.Time, error)

// LastBefore returns the last checkpoint, up to limit, that was registered before a time, or 0.
// Checkpoints are registered in order, so it bisects. The one that it returns was asked for.
func (at RegisteredAt) LastBefore(t time.Time, limit int) (int, error) {
	before, after := 0, limit+1
	for number := limit; number > before; number = (before + after) / 2 {
		registered, err := at(number)
		switch {
		case err != nil:
			return 0, err
		case !registered.IsZero() && registered.Before(t):
			before = number
		default:
			after = number
		}
	}
	return before, nil
}

// Prunable returns the last run that the prune orders let go. A run may be gone once a
// checkpoint was registered, under some rule, more than that rule's time after it.
func (v *Vault) Prunable(at RegisteredAt) (through int, err error) {
	rules := v.Orders(trail.Prune)
	for i, rule := range rules {
		end := v.Last()
		if i+1 < len(rules) {
			end = rules[i+1].Number - 1
		}
		never := time.Now().AddDate(1000, 0, 0)
		last, err := at.LastBefore(never, end)
		if err != nil {
			return 0, err
		} else if last < rule.Number {
			continue
		}
		latest, err := at(last)
		if err != nil {
			return 0, err
		}
		old, err := at.LastBefore(latest.Add(-rule.Order.Terms.Keep()), last)
		if through = max(through, old); err != nil {
			return 0, err
		}
	}
	return through, nil
}

// SetPruned overrules the store's word on how far it is pruned.
func (v *Vault) SetPruned(through int) { v.Pruned, v.prunedIsSet = through, true }

// PrunedTime returns the latest time of the runs that are pruned.
func (v *Vault) PrunedTime() (event.Time, error) {
	if v.Pruned == 0 {
		return event.Time{}, nil
	}
	run, err := v.Run(min(v.Pruned, v.Last()))
	if run == nil {
		return event.Time{}, err
	}
	span := run.Checkpoint.Statement.Earlier()
	span.Join(run.Manifest.Past)
	return span.To, nil
}
