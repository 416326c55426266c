package vault

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"trailctl/internal/event"
	"trailctl/internal/trail"
)

// CheckOrder reports why an order cannot follow a run, if it cannot.
func CheckOrder(before *Run, order *trail.Order) error {
	_, signed := order.Signer(before.Holders())
	switch terms := &order.Terms; {
	case before.Number == 0 || terms.Trail != before.Checkpoint.Statement.Trail:
		return errors.New("it is an order for another trail")
	case !signed:
		return errors.New("no holder signed it as it is")
	case terms.Previous != before.Checkpoint.Statement.LatestOrder():
		return errors.New("it does not follow the trail's latest order")
	}
	return order.Terms.Validate()
}

// checkOrderRun is CheckOrder for a stored order, whose run must also name the right holders.
func checkOrderRun(before, run *Run) error {
	err := CheckOrder(before, run.Order)
	want := &before.Manifest
	if key := run.Order.Terms.DataKey; err == nil && run.Order.Terms.Kind == trail.Rekey {
		want = &trail.Manifest{Holder: key.Wrapped[0].Holder, DataKey: key}
	}
	if err == nil && !run.Manifest.HasHoldersOf(want) {
		err = errors.New("its run names other holders than it does")
	}
	if err != nil {
		return fmt.Errorf("the order in checkpoint %d does not count: %w", run.Number, err)
	}
	return nil
}

// orders has the trail's valid orders. The targets of erase orders can be too many
// to keep in memory, so it only notes where the lines about each block lie.
type orders struct {
	mu     sync.Mutex
	runs   []*Run
	lines  map[blockPlace][]targetLine // nil until a block is read
	faults []error                     // of the erase orders whose targets cannot be read
}

// findOrders lists the orders that a holder signed for their place in the trail.
func (v *Vault) findOrders() {
	var found []*Run
	before := &Run{}
	for _, run := range v.Runs() {
		if run.Order != nil && checkOrderRun(before, run) == nil {
			found = append(found, run)
		}
		if run.Fault == nil {
			before = run
		}
	}
	v.setOrders(found)
}

func (v *Vault) setOrders(runs []*Run) {
	o := &v.orders
	o.mu.Lock()
	defer o.mu.Unlock()
	if !slices.Equal(o.runs, runs) {
		o.runs, o.lines, o.faults = runs, nil, nil
	}
}

// Orders returns the runs that are orders of some kinds, or of any, which a holder signed for their place in the trail.
func (v *Vault) Orders(kinds ...trail.OrderKind) []*Run {
	v.orders.mu.Lock()
	defer v.orders.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(v.orders.runs), func(r *Run) bool { return kinds != nil && !slices.Contains(kinds, r.Order.Terms.Kind) })
}

// LatestOrder returns the last of Orders, or nil.
func (v *Vault) LatestOrder(kinds ...trail.OrderKind) *Run {
	if orders := v.Orders(kinds...); len(orders) > 0 {
		return orders[len(orders)-1]
	}
	return nil
}

// DropOrder stops an order from being applied.
func (v *Vault) DropOrder(order *Run) {
	v.setOrders(slices.DeleteFunc(v.Orders(), func(r *Run) bool { return r == order }))
}

// maxTarget is the longest line of targets: about four times the line that erases a whole block.
const maxTarget = 2 << 20

// EachLine calls use with each line of targets and where it starts, and then checks them against their hash.
func EachLine(from io.Reader, want event.Hash, use func(line []byte, offset int64) error) error {
	sum, offset := sha256.New(), int64(0)
	lines := bufio.NewScanner(io.TeeReader(from, sum))
	lines.Buffer(nil, maxTarget)
	for lines.Scan() {
		if err := use(lines.Bytes(), offset); err != nil {
			return err
		}
		offset += int64(len(lines.Bytes())) + 1
	}
	if lines.Err() == nil && event.Hash(sum.Sum(nil)) != want {
		return errors.New("they are not the ones that the holder signed")
	}
	return lines.Err()
}

// EachTarget calls use with each of an order's targets. After an error, discard them all.
func EachTarget[T any](order *Run, use func(T) error) error {
	return order.eachLine(func(line []byte, _ int64) error {
		var target T
		if err := json.Unmarshal(line, &target); err != nil {
			return err
		}
		return use(target)
	})
}

func (r *Run) eachLine(use func(line []byte, offset int64) error) error {
	file, size, err := r.Open(TargetsFile)
	if err == nil {
		defer file.Close()
		err = EachLine(io.NewSectionReader(file, 0, size), r.Order.Terms.Targets, use)
	}
	if err != nil {
		return fmt.Errorf("the targets of the order in checkpoint %d: %w", r.Number, err)
	}
	return nil
}

// A blockPlace is the members of a trail.Erasure that name its block.
type blockPlace struct {
	Run   int        `json:"run"`
	Kind  event.Kind `json:"kind"`
	First int64      `json:"first"`
}

// A targetLine is where one line lies in an order's TargetsFile.
type targetLine struct {
	order        *Run
	offset, size int64
	hash         event.Hash
}

// CheckErasures returns what is wrong with the erase orders' targets. Such an order is not applied.
func (v *Vault) CheckErasures() []error {
	o := &v.orders
	o.mu.Lock()
	defer o.mu.Unlock()
	o.indexErasures()
	return o.faults
}

func (v *Vault) erasureLines(place blockPlace) []targetLine {
	o := &v.orders
	o.mu.Lock()
	defer o.mu.Unlock()
	o.indexErasures()
	return o.lines[place]
}

// indexErasures fills in lines and faults, unless that is done. The caller holds mu.
func (o *orders) indexErasures() {
	if o.lines != nil {
		return
	}
	o.lines = map[blockPlace][]targetLine{}
	for _, order := range o.runs {
		if order.Order.Terms.Kind == trail.Erase {
			o.index(order)
		}
	}
}

func (o *orders) index(order *Run) {
	found := map[blockPlace]targetLine{}
	err := order.eachLine(func(line []byte, offset int64) error {
		var place blockPlace
		err := json.Unmarshal(line, &place)
		found[place] = targetLine{order, offset, int64(len(line)), sha256.Sum256(line)}
		return err
	})
	if err != nil {
		o.faults = append(o.faults, err)
		return
	}
	for place, line := range found {
		o.lines[place] = append(o.lines[place], line)
	}
}

// Erasures returns what the erase orders say of the block, in their order.
func (b *Block) Erasures() (all []trail.Erasure, err error) {
	for _, at := range b.Run().vault.erasureLines(blockPlace{b.Run().Number, b.Segment.Kind, b.First()}) {
		file, _, err := at.order.Open(TargetsFile)
		if err != nil {
			return nil, err
		}
		line, erasure := make([]byte, at.size), trail.Erasure{}
		_, err = file.ReadAt(line, at.offset)
		file.Close()
		if err == nil && sha256.Sum256(line) != at.hash {
			err = fmt.Errorf("%s was edited", at.order.file(TargetsFile))
		}
		if err := cmp.Or(err, json.Unmarshal(line, &erasure)); err != nil {
			return nil, err
		}
		all = append(all, erasure)
	}
	return all, nil
}

// BlockAt returns the block that an erasure names. It does not ask whether the run is pruned.
func (v *Vault) BlockAt(erasure trail.Erasure) (*Block, error) {
	run, err := v.Run(erasure.Run)
	if err != nil {
		return nil, err
	}
	var blocks []*Block
	if run != nil && erasure.Kind < event.Kinds && erasure.First >= 0 {
		if blocks, err = v.segmentBlocks(run, erasure.Kind, int(erasure.First/trail.SegmentEntries)); err != nil {
			return nil, err
		}
	}
	for _, b := range blocks {
		isUnknown := func(pack trail.Replacement) bool { return pack.Number < 0 || pack.Number >= len(b.Packs) }
		if b.First() == erasure.First && !slices.ContainsFunc(erasure.Packs, isUnknown) {
			return b, nil
		}
	}
	return nil, fmt.Errorf("run %d has no such block as the order names", erasure.Run)
}

// segmentBlocks returns none if the run lacks that segment. It keeps the last
// segment's blocks, since an order names the blocks of a segment one after another.
func (v *Vault) segmentBlocks(run *Run, kind event.Kind, number int) (blocks []*Block, err error) {
	segments := *run.Manifest.Segments(kind)
	if number >= len(segments) {
		return nil, nil
	}
	segment := Segment{&segments[number], run, kind, number}
	if len(v.lastBlocks) == 0 || *v.lastBlocks[0].Segment != segment {
		v.lastBlocks, err = segment.Blocks()
	}
	return v.lastBlocks, err
}
