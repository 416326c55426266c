package vault

import (
	"cmp"
	"fmt"

	"trailctl/internal/event"
	"trailctl/internal/trail"
)

// A Link is a fault in what joins a run to the runs before it, or to the settings.
type Link struct {
	Lost bool // some runs are gone
	Err  error
	At   int // the first run that it puts in doubt, or 0 if that is not known
}

func checkLink(before, p *Part) Link {
	switch first, last := before.Last+1, p.First-1; {
	case first == last:
		return Link{true, fmt.Errorf("checkpoint %d is lost from the vault", first), first}
	case first < last:
		return Link{true, fmt.Errorf("checkpoints %d to %d are lost from the vault", first, last), first}
	case p.isFaulty() || before.isFaulty(): // which is reported as that
	case p.Previous != before.Root:
		return Link{false, fmt.Errorf("checkpoint %d does not follow from checkpoint %d", p.First, before.Last), p.First}
	}
	return Link{}
}

// Breaks returns the faulty links among the runs that were read and the summaries of the others.
func (v *Vault) Breaks() (links []Link) {
	before, lastRead := &Part{}, &Run{}
	var earlier event.Span // of the parts so far
	sound := true          // they have no fault, so earlier can be relied on
	settingsReported := false
	settingsHashes := map[int]event.Hash{} // by format
	for _, p := range v.parts {
		link, run := checkLink(before, p), p.Run
		if link.Err == nil && run != nil && run.Fault == nil && lastRead.Fault == nil {
			link.Err = checkSuccessor(lastRead, run)
			if sound && link.Err == nil && run.Checkpoint.Statement.Earlier() != earlier {
				link.Err = fmt.Errorf("checkpoint %d misstates the span of the runs before it", run.Number)
			}
		}
		if link.Err != nil {
			link.At = before.Last + 1
			links = append(links, link)
		}
		earlier.Join(p.Past)
		before = p
		if run == nil {
			continue
		}
		if _, known := settingsHashes[run.Format()]; !known {
			settingsHashes[run.Format()] = trail.HashFile(run.Format(), v.settingsText)
		}
		if run.Fault == nil && run.Manifest.SettingsHash != settingsHashes[run.Format()] && !settingsReported {
			settingsReported = true
			links = append(links, Link{At: run.Number, Err: fmt.Errorf(
				"%s, which names the holder key and the registry, is not the one that checkpoint %d vouches for", settingsFile, run.Number)})
		}
		sound = sound && run.Fault == nil && len(links) == 0
		lastRead = run
	}
	for _, err := range v.misstated {
		links = append(links, Link{Err: err})
	}
	return links
}

// checkSuccessor checks a run against the latest one before it that was read.
// The runs between them changed no format, holder or order, or they would have been read.
func checkSuccessor(before, run *Run) error {
	switch latest := before.Checkpoint.Statement.LatestOrder(); {
	case run.Format() < before.Format():
		return fmt.Errorf("checkpoint %d is in an older format than the one before it", run.Number)
	case run.Order != nil:
		return checkOrderRun(before, run)
	case run.Checkpoint.Statement.LatestOrder() != latest:
		return fmt.Errorf("checkpoint %d does not name the latest order", run.Number)
	case before.Number > 0 && run.Format() == trail.Format && !run.Manifest.HasHoldersOf(&before.Manifest):
		return fmt.Errorf("checkpoint %d names other holders or another data key, and no order says so", run.Number)
	}
	return nil
}

// CheckChain returns an error that wraps ErrDamaged unless the runs are sound, and numbered from 1 with no gap.
func (v *Vault) CheckChain() (err error) {
	for _, run := range v.Runs() {
		err = cmp.Or(err, run.Fault)
	}
	for _, link := range v.Breaks() {
		err = cmp.Or(err, link.Err)
	}
	if err != nil {
		return &Damage{Where: v.Name(), Cause: err}
	}
	return nil
}
