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
	return trail.Bisect(limit, func(number int) (bool, error) {
		registered, err := at(number)
		return !registered.IsZero() && registered.Before(t), err
	})
}

// Prunable returns the last run that may be pruned. That takes a checkpoint which was registered
// while some prune order was in force, and longer after the run than that order keeps runs.
func (v *Vault) Prunable(at RegisteredAt) (through int, err error) {
	rules := v.Orders(trail.Prune)
	for i, rule := range rules {
		end := v.Last() // the last run under this rule
		if i+1 < len(rules) {
			end = rules[i+1].Number - 1
		}
		farFuture := time.Now().AddDate(1000, 0, 0)
		last, err := at.LastBefore(farFuture, end) // the last that is registered at all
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
		if err != nil {
			return 0, err
		}
		through = max(through, old)
	}
	return through, nil
}

// SetPruned replaces what the store says of how far it is pruned. Refresh keeps the new value.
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
