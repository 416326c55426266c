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

func checkOrder(before, run *Run) error {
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

// orders has the trail's orders, and where those that erase name each block. Their targets can be too many to keep.
type orders struct {
	mu     sync.Mutex
	runs   []*Run
	lines  map[blockPlace][]targetLine // nil until a block is read
	faults []error
}

// findOrders lists the orders that a holder signed for their place in the trail.
func (v *Vault) findOrders() {
	var found []*Run
	before := &Run{}
	for _, run := range v.Runs() {
		if run.Order != nil && checkOrder(before, run) == nil {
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

// Disown stops an order from being applied.
func (v *Vault) Disown(order *Run) {
	v.setOrders(slices.DeleteFunc(v.Orders(), func(r *Run) bool { return r == order }))
}

// maxTarget is the longest line of targets. That of a whole block is a quarter of it.
const maxTarget = 2 << 20

// EachLine calls use with each line of targets and where it starts, and then checks them against their hash.
func EachLine(from io.Reader, want event.Hash, use func(line []byte, offset int64) error) error {
	sum, offset := sha256.New(), int64(0)
	lines := bufio.NewScanner(io.TeeReader(from, sum))
	for lines.Buffer(nil, maxTarget); lines.Scan(); offset += int64(len(lines.Bytes())) + 1 {
		if err := use(lines.Bytes(), offset); err != nil {
			return err
		}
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

type blockPlace struct {
	Run   int        `json:"run"`
	Kind  event.Kind `json:"kind"`
	First int64      `json:"first"`
}

type targetLine struct {
	order        *Run
	offset, size int64
	hash         event.Hash
}

// CheckErasures returns what is wrong with the erase orders' targets. Such an order is not applied.
func (v *Vault) CheckErasures() []error {
	v.erasureLines(blockPlace{})
	return v.orders.faults
}

func (v *Vault) erasureLines(place blockPlace) []targetLine {
	o := &v.orders
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.lines == nil {
		o.lines = map[blockPlace][]targetLine{}
		for _, order := range o.runs {
			if order.Order.Terms.Kind == trail.Erase {
				o.index(order)
			}
		}
	}
	return o.lines[place]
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
		if file.Close(); err == nil && sha256.Sum256(line) != at.hash {
			err = fmt.Errorf("%s was edited", at.order.file(TargetsFile))
		}
		if err := cmp.Or(err, json.Unmarshal(line, &erasure)); err != nil {
			return nil, err
		}
		all = append(all, erasure)
	}
	return all, nil
}
