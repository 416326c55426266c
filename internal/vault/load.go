package vault

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"trailctl/internal/trail"
)

// A Part is some consecutive runs: one that was read, or several of which only a summary was.
type Part struct {
	trail.Summary
	Run *Run // nil for several
}

func (p *Part) isFaulty() bool { return p.Run != nil && p.Run.Fault != nil }

// Wanted says from their totals whether some runs must be read.
type Wanted func(*trail.Totals) bool

// Every wants all runs.
func Every(*trail.Totals) bool { return true }

func none(*trail.Totals) bool { return false }

// Parts returns the whole trail, in order.
func (v *Vault) Parts() []*Part { return v.parts }

// Runs returns the runs that were read, in order. The first, the last and every notable one are among them.
func (v *Vault) Runs() (runs []*Run) {
	for _, p := range v.parts {
		if p.Run != nil {
			runs = append(runs, p.Run)
		}
	}
	return runs
}

// Head returns the last run, or nil.
func (v *Vault) Head() *Run {
	if len(v.parts) == 0 {
		return nil
	}
	return v.parts[len(v.parts)-1].Run
}

// Last returns the number of the last run, or 0.
func (v *Vault) Last() int {
	if head := v.Head(); head != nil {
		return head.Number
	}
	return 0
}

// Total sums up the runs from first on.
func (v *Vault) Total(first int) (total trail.Summary, err error) {
	err = v.Load(func(t *trail.Totals) bool { return t.First < first && first <= t.Last })
	for _, p := range v.within(Range{first, v.Last()}) {
		total.Join(&p.Summary)
	}
	return total, err
}

// within returns the parts that start in a range.
func (v *Vault) within(r Range) []*Part {
	at := func(number int) int {
		i, _ := slices.BinarySearchFunc(v.parts, number, func(p *Part, n int) int { return cmp.Compare(p.First, n) })
		return i
	}
	return v.parts[at(r.First):max(at(r.First), at(r.Last+1))]
}

// Run reads one run. It returns nil if the vault lacks it.
func (v *Vault) Run(number int) (*Run, error) {
	if run := v.loaded(number); run != nil {
		return run, nil
	}
	if err := v.Load(func(t *trail.Totals) bool { return t.First <= number && number <= t.Last }); err != nil {
		return nil, err
	}
	return v.loaded(number), nil
}

// loaded returns a run if it was read, or nil.
func (v *Vault) loaded(number int) *Run {
	if parts := v.within(Range{number, number}); len(parts) > 0 {
		return parts[0].Run
	}
	return nil
}

// Latest reads the last run that is wanted, and returns its number or 0.
func (v *Vault) Latest(wanted Wanted) (int, error) {
	for i := len(v.parts) - 1; i >= 0; i-- {
		switch p := v.parts[i]; {
		case !wanted(&p.Totals):
		case p.Run != nil:
			return p.First, nil
		default:
			if _, err := v.Expand(p); err != nil {
				return 0, err
			}
			i = len(v.parts) // the parts have changed, so start again from the last
		}
	}
	return 0, nil
}

// Refresh takes in the runs that were added after the last.
func (v *Vault) Refresh() (err error) {
	if v.present, err = v.store.Present(); err != nil || len(v.present) == 0 {
		return v.damaged(err)
	}
	if !v.prunedIsSet {
		v.Pruned = v.store.Pruned()
	}
	added, err := v.walk(Range{v.Last() + 1, v.present[len(v.present)-1].Last}, none)
	v.parts = append(v.parts, added...)
	if slices.ContainsFunc(added, func(p *Part) bool { return p.Notable }) {
		v.findOrders()
	}
	return err
}

// Load reads the runs that are wanted.
func (v *Vault) Load(wanted Wanted) error {
	parts := make([]*Part, 0, len(v.parts))
	for _, p := range v.parts {
		if p.Run != nil || !wanted(&p.Totals) {
			parts = append(parts, p)
			continue
		}
		inside, err := v.walk(Range{p.First, p.Last}, wanted)
		if err != nil {
			return err
		}
		var found trail.Totals
		for _, part := range inside {
			found.Join(&part.Totals)
		}
		// A damaged run has no totals, so it is no fault of the summary's.
		if found != p.Totals && !slices.ContainsFunc(inside, (*Part).isFaulty) {
			v.misstated = append(v.misstated, fmt.Errorf("checkpoint %d misstates runs %d to %d", p.Last+1, p.First, p.Last))
		}
		parts = append(parts, inside...)
	}
	v.parts = parts
	return nil
}

// Expand reads one step further into a part, and returns what it consists of.
// The error wraps ErrDamaged if that is not what its summary vouches for.
func (v *Vault) Expand(p *Part) ([]*Part, error) {
	before := len(v.misstated)
	err := v.Load(func(t *trail.Totals) bool { return t.First == p.First && t.Last == p.Last })
	inside := v.within(Range{p.First, p.Last})
	for i, part := range inside {
		if part.Run != nil {
			err = cmp.Or(err, part.Run.Fault)
		}
		if i > 0 {
			err = cmp.Or(err, checkLink(inside[i-1], part).Err)
		}
	}
	if len(v.misstated) > before {
		err = cmp.Or(err, v.misstated[before])
	}
	return inside, v.damaged(err)
}

// walk reads a range from its end. Where a run sums up earlier ones that nobody wants, it steps over those.
func (v *Vault) walk(r Range, wanted Wanted) (parts []*Part, err error) {
	var unchecked []*Part
	for number := r.Last; number >= r.First; number-- {
		at, found := slices.BinarySearchFunc(v.present, number, func(r Range, n int) int { return cmp.Compare(r.Last, n) })
		if !found && (at == len(v.present) || v.present[at].First > number) {
			if at == 0 {
				break
			}
			number = v.present[at-1].Last + 1 // go on before the gap
			continue
		}
		run, err := v.readRun(number)
		if err != nil {
			return nil, err
		} else if run == nil {
			continue
		}
		part := &Part{run.Summary(), run}
		parts = append(parts, part)
		if run.Fault == nil {
			unchecked = append(unchecked, part)
		}
		for _, s := range slices.Backward(run.Manifest.Earlier) { // the longest first
			if s.First >= max(r.First, v.present[at].First) && !s.Notable && !wanted(&s.Totals) {
				parts = append(parts, &Part{Summary: s})
				number = s.First
				break
			}
		}
	}
	slices.Reverse(parts)
	return parts, checkRoots(unchecked)
}

// readRun returns nil for a run that has no checkpoint.
func (v *Vault) readRun(number int) (*Run, error) {
	run := &Run{Number: number, vault: v}
	text, err := run.readFile(CheckpointFile, maxSmallFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err == nil {
		err = run.read(text)
	}
	if Unavailable(err) {
		return nil, v.damaged(err)
	} else if err != nil {
		run.setFault(err)
	}
	return run, nil
}

func checkRoots(parts []*Part) error {
	checkpoints := make([]trail.Checkpoint, len(parts))
	for i, p := range parts {
		checkpoints[i] = p.Run.Checkpoint
	}
	roots, err := trail.Recompute(checkpoints...)
	for i, root := range roots {
		if p := parts[i]; root != p.Root {
			p.Run.setFault(fmt.Errorf("%s was edited: its statement does not give its root", p.Run.file(CheckpointFile)))
			p.Summary = p.Run.Summary()
		}
	}
	return err
}

// summaries returns those that the next run carries, the shortest first.
func (v *Vault) summaries() (all []trail.Summary, err error) {
	next := v.Last() + 1
	for n := trail.SummaryStep; err == nil && next%n == 0; n *= trail.SummaryStep {
		var s trail.Summary
		s, err = v.Total(next - n + 1)
		all = append(all, s)
	}
	return all, err
}

// Forget frees the runs that were read, and reads again only those that opening the vault would.
func (v *Vault) Forget() error {
	v.parts, v.misstated = nil, nil
	return v.Refresh()
}
