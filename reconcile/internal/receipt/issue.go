package receipt

import (
	"encoding/json/v2"

	"trailctl/internal/event"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/seal"
)

// A Prover makes the receipts of one block's entries.
type Prover struct {
	statement  *trail.Statement
	checkpoint []byte
	tree       trail.Tree   // of the block
	above      []event.Hash // the path from the block to the root of its list
}

// NewProver takes all of a block's entries.
func NewProver(b *vault.Block, entries []trail.Entry) (*Prover, error) {
	checkpoint, err := json.Marshal(b.Run().Checkpoint)
	return &Prover{&b.Run().Checkpoint.Statement, checkpoint, trail.TreeOf(entries), b.Path()}, err
}

// Receipt returns the receipt of the entry in a row. In format 1 it shows all.
func (p *Prover) Receipt(row int, e *trail.Entry, shown Fields) trail.Receipt {
	if p.statement.IsFormat1() {
		shown = All
	}
	r := Of(e, p.statement, shown)
	r.Proof = &trail.Proof{Index: e.Seq, Path: append(p.tree.Prove(row), p.above...), Checkpoint: p.checkpoint}
	return r
}

// Lines collects receipts as JSON Lines. It serves one goroutine.
type Lines struct {
	Text      []byte
	Recipient seal.PublicKey // if it is set, each line is sealed to it

	sealer *seal.Sealer
}

// Add appends a line.
func (l *Lines) Add(r *trail.Receipt) error {
	line, err := json.Marshal(r, json.Deterministic(true))
	if err == nil && l.sealer == nil && !l.Recipient.IsZero() {
		l.sealer, err = seal.NewSealer(l.Recipient)
	}
	if err == nil && l.sealer != nil {
		line, err = json.Marshal(&trail.Receipt{Sealed: l.sealer.Seal(nil, line)})
	}
	l.Text = append(append(l.Text, line...), '\n')
	return err
}
