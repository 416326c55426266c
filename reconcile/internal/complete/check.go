package complete

import (
	"errors"
	"fmt"
	"slices"

	"trailctl/commit"
	"trailctl/internal/event"
	"trailctl/internal/trail"
	"trailctl/reconcile/internal/receipt"
)

// A Line is a line of a proof, with what it holds already checked in itself.
type Line struct {
	*Step                        // nil for a receipt
	Checkpoint *trail.Checkpoint // of a run, a pseudonym or a receipt

	// Of a receipt, a pseudonym or an other call.
	Entry   receipt.Checked
	Subject string
}

// A Checker follows a proof line by line. Its memory does not grow with the proof.
type Checker struct {
	Claim    Claim
	Head     *trail.Checkpoint // the newest; nil if it is withheld
	Leaper   *trail.Checkpoint // the newest whose word for earlier runs is taken, or nil
	Receipts int64
	Covered  event.Span

	// Pseudonyms has, for each actor, the checkpoint of the leaf that proves theirs, or nil.
	Pseudonyms []*trail.Checkpoint
	// Closing is the first run that reaches the end of the period, or 0. Later runs could have been made to suit the claim.
	Closing int

	withheld                  map[Reason]bool
	erased, untimed, versions int64

	next     int         // the checkpoint that is due; 0 after the first
	nextRoot commit.Hash // as the one after it has it
	run      *trail.Checkpoint
	segments []part // that are due, of the current run
	blocks   []part // of the current segment
	leaves   []event.Hash
	ended    bool
}

type part struct {
	trail.Stretch
	kind event.Kind
}

// NewChecker starts on the lines that follow a claim.
func NewChecker(claim Claim) (*Checker, error) {
	c := &Checker{Claim: claim, next: claim.Through, withheld: map[Reason]bool{}}
	if claim.Trail == "" || claim.Through < 1 || !claim.Since.Valid || !claim.Until.Valid || claim.Since.Millis >= claim.Until.Millis ||
		len(claim.Actors) != len(claim.Subjects) {
		return c, errors.New("its claim lacks a trail, a checkpoint, a period or a pseudonym")
	}
	return c, nil
}

// Add takes the next line. An error means that the proof is false, and ends the check.
func (c *Checker) Add(l *Line) error {
	step := l.Step
	if step == nil {
		step = new(Step)
	}
	if step.Withheld != "" {
		if !slices.Contains(reasons, step.Withheld) {
			return errors.New("a part is withheld for no known reason")
		}
		c.withheld[step.Withheld] = true
	}
	switch withheld := step.Withheld != ""; {
	case len(c.Pseudonyms) < len(c.Claim.Actors):
		if withheld {
			c.Pseudonyms = append(c.Pseudonyms, nil)
			return nil
		}
		return c.addPseudonym(step, l)
	case len(c.blocks) > 0 && withheld:
		c.blocks = c.blocks[1:]
		c.leaves = c.leaves[:0]
	case len(c.blocks) > 0:
		return c.addEntry(step, l)
	case len(c.segments) > 0:
		segment := c.segments[0]
		c.segments = c.segments[1:]
		if !withheld && (step.Blocks == nil || trail.HashOutline(step.Blocks) != segment.Blocks) {
			return fmt.Errorf("the blocks of a segment of run %d are lacking or changed", c.run.Statement.Number)
		}
		c.blocks = c.due(nil, step.Blocks, segment.kind)
		return addsUp(step.Blocks, withheld, segment.Entries, segment.Root)
	case c.next > 0 && withheld:
		c.next = 0
	case c.next > 0:
		return c.addRun(step.Run, l.Checkpoint)
	case c.ended || step.End != c.Claim.Hash():
		return errors.New("its end is not where it should be, or is that of another claim")
	default:
		c.ended = true
	}
	return nil
}

func (c *Checker) addPseudonym(step *Step, l *Line) error {
	i := len(c.Pseudonyms)
	if e := &l.Entry; step.Pseudonym == nil || e.Fault != receipt.Sound || l.Checkpoint.Statement.Trail != c.Claim.Trail ||
		!e.Shown.Has(trail.FieldActor) || !e.Shown.Has(trail.FieldSubject) || e.Record.Actor != c.Claim.Actors[i] || l.Subject != c.Claim.Subjects[i] {
		return fmt.Errorf("no leaf of the trail shows that the pseudonym is that of %.80q", c.Claim.Actors[i])
	}
	c.Pseudonyms = append(c.Pseudonyms, l.Checkpoint)
	return nil
}

func (c *Checker) addRun(run *Run, checkpoint *trail.Checkpoint) error {
	if run == nil || checkpoint.Statement.Trail != c.Claim.Trail || checkpoint.Statement.Number != c.next || c.Head != nil && checkpoint.Root != c.nextRoot {
		return fmt.Errorf("checkpoint %d is lacking, or is not the one that the chain leads to", c.next)
	}
	s, outline := &checkpoint.Statement, run.Outline
	if outline == nil || !s.HasOutline() || trail.HashOutline(outline) != s.OutlineHash {
		return fmt.Errorf("the outline is not that of checkpoint %d", s.Number)
	}
	c.run = checkpoint
	if c.Head == nil {
		c.Head = checkpoint
	}
	c.segments = c.due(c.due(nil, outline.Calls, event.Call), outline.Versions, event.SecondVersion)
	c.cover(outline.Past, s.Number)
	c.next, c.nextRoot = s.Number-1, commit.Hash{}
	if s.Previous != nil {
		c.nextRoot = *s.Previous
	}
	if run.Leap != 0 {
		at := slices.IndexFunc(outline.Earlier, func(leap trail.Leap) bool { return leap.First == run.Leap })
		if at < 0 || run.Leap < 1 || run.Leap >= s.Number || c.Claim.Meets(outline.Earlier[at].Times) {
			return fmt.Errorf("it leaps from checkpoint %d over runs that can have calls of the period", s.Number)
		}
		c.cover(outline.Earlier[at].Past, run.Leap)
		c.next, c.nextRoot = run.Leap-1, outline.Earlier[at].Previous
		if c.Leaper == nil {
			c.Leaper = checkpoint
		}
	}
	return errors.Join(addsUp(outline.Calls, false, s.Count, s.CallsRoot), addsUp(outline.Versions, false, s.VersionCount, s.VersionsRoot))
}

func (c *Checker) cover(past event.Span, number int) {
	c.Covered.Join(past)
	if !past.IsZero() && past.To.Millis >= c.Claim.Until.Millis-1 {
		c.Closing = number
	}
}

// due appends the stretches that must be opened.
func (c *Checker) due(parts []part, stretches []trail.Stretch, kind event.Kind) []part {
	for _, s := range stretches {
		if c.Claim.Meets(s.Times) {
			parts = append(parts, part{s, kind})
		}
	}
	return parts
}

// addsUp checks that stretches have the count and the root that receipts lead to, so that an outline cannot describe other calls.
func addsUp(stretches []trail.Stretch, withheld bool, entries int64, root event.Hash) error {
	for _, s := range stretches {
		entries -= s.Entries
	}
	if !withheld && (entries != 0 || trail.TreeOver(stretches, func(s *trail.Stretch) event.Hash { return s.Root }).Root() != root) {
		return errors.New("an outline does not add up to its checkpoint")
	}
	return nil
}

func (c *Checker) addEntry(step *Step, l *Line) error {
	block, e, number := c.blocks[0], &l.Entry, c.run.Statement.Number
	leaf, fields := e.Leaf, c.Claim.Fields()
	_, excluded := c.Claim.Excludes(&e.Record, l.Subject, e.Shown)
	switch {
	case !step.Erased.IsZero():
		leaf = step.Erased
		c.erased++
	case l.Step != nil && step.Other == nil, l.Step == nil && (l.Checkpoint == nil || l.Checkpoint.Root != c.run.Root):
		return fmt.Errorf("a call of run %d is lacking", number)
	case e.Fault != receipt.Sound || e.Kind != block.kind:
		return fmt.Errorf("a call of run %d is not as it was registered", number)
	case l.Step != nil && !excluded:
		return fmt.Errorf("a call of run %d has no receipt, and nothing shows that it does not fit", number)
	case l.Step == nil && (excluded || e.Shown&fields != fields):
		return fmt.Errorf("a receipt of run %d does not show that its call fits", number)
	case l.Step == nil:
		c.Receipts++
		if !e.Record.Time.Valid {
			c.untimed++
		}
		if e.Kind == event.SecondVersion {
			c.versions++
		}
	}
	c.leaves = append(c.leaves, leaf)
	if int64(len(c.leaves)) < min(block.Entries, trail.BlockEntries) {
		return nil
	}
	root := trail.NewTree(c.leaves).Root()
	c.blocks = c.blocks[1:]
	c.leaves = c.leaves[:0]
	if root != block.Root {
		return fmt.Errorf("the calls of a block of run %d do not give its root", number)
	}
	return nil
}

// Finish returns an error unless the proof has come to its end.
func (c *Checker) Finish() error {
	if !c.ended {
		return errors.New("it stops before its end")
	}
	return nil
}

var withheldWords = map[Reason]string{
	Pruned:  "Calls that may be of this period are not shown; the export says that they were pruned.",
	Damaged: "Calls that may be of this period are not shown; the export says that the vault is damaged.",
	Format1: "The earliest runs are not shown; the export says that they are in format 1, which cannot prove completeness.",
	NoLeaf:  "No trusted leaf shows that a pseudonym is its actor's, as when the trail had no call by that actor by then.",
}

// Gaps says, a sentence each, why a proof that is not false still does not prove its claim.
func (c *Checker) Gaps() (gaps []string) {
	for _, reason := range reasons {
		if c.withheld[reason] {
			gaps = append(gaps, withheldWords[reason])
		}
	}
	if c.erased > 0 {
		gaps = append(gaps, fmt.Sprintf("Entries that may be of this period cannot be opened, and the export says that they were erased: %d.", c.erased))
	}
	if c.untimed > 0 {
		gaps = append(gaps, fmt.Sprintf("Calls that have no time may or may not be of this period: %d.", c.untimed))
	}
	if c.versions > 0 {
		gaps = append(gaps, fmt.Sprintf("Receipts that are of second versions, and so show that a call was modified: %d.", c.versions))
	}
	switch {
	case c.Covered.IsZero():
		gaps = append(gaps, "The runs that are shown cover no span of time.")
	case !c.Covered.Holds(c.Claim.Since) || !c.Covered.Holds(event.At(c.Claim.Until.Millis-1)):
		gaps = append(gaps, fmt.Sprintf("The trail covers only %s to %s, and says nothing of the rest of this period.", c.Covered.From, c.Covered.To))
	}
	return gaps
}
