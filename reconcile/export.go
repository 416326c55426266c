package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"trailctl/internal/event"
	"trailctl/reconcile/internal/receipt"
	"trailctl/seal"
)

// ExportOptions choose the calls that Export writes receipts for. Its Keys show all, and
// add the original events. It asks a registry only if its Trust names one.
type ExportOptions struct {
	Selection

	// Reveal names the fields that a receipt shows: ts, server, tool, actor, outcome
	// and subject, or all. By default they are the first five.
	Reveal []string

	Recipient seal.PublicKey // seals each line to this key

	// Complete adds proof that no other call fits. The scope needs both of its times, and no host, ID or Match.
	Complete bool
}

// Exported says what Export wrote.
type Exported struct {
	Account
	Receipts int64
	Unopened int64  // receipts with no events, because none of Keys opens them
	Proves   string // if it is complete, and leaves no doubt: what it proves

	// Format1 counts the chosen calls that are in format 1, whose receipts can only show
	// all. If Reveal asked for less they were left out, and by default they were written.
	Format1 int64
}

// An exporter is one Export.
type exporter struct {
	*query
	shown     receipt.Fields
	strict    bool // the user named the fields, so no receipt may show more
	recipient seal.PublicKey
}

// An exportBatch is the lines that Export writes for one pack of a block, and their counts.
type exportBatch struct {
	receipt.Lines
	prover                      *receipt.Prover
	receipts, unopened, format1 int64
}

// Export writes a receipt for each chosen call, as JSON Lines. A receipt shows
// nothing of other entries but their number and the span of earlier runs. Damage
// to one block does not stop the others from being exported.
func Export(ctx context.Context, opts ExportOptions, w io.Writer) (result Exported, err error) {
	shown, err := receipt.ParseFields(opts.Reveal)
	if err != nil {
		return result, fmt.Errorf("--reveal: %w", err)
	}
	x := &exporter{shown: cmp.Or(shown, receipt.Default), strict: shown != 0, recipient: opts.Recipient}
	if len(opts.Keys) > 0 {
		if x.strict && shown&receipt.All != receipt.All {
			return result, errors.New("--key adds the events, which show more than --reveal names; drop one of the two")
		}
		x.shown |= receipt.All
	}
	write := x.writeReceipts
	if opts.Complete {
		write = x.writeProof
		if opts.Scope.Since.IsZero() || opts.Scope.Until.IsZero() {
			return result, errors.New("--complete is about a period; give --since and --until")
		}
		if len(opts.Scope.Hosts)+len(opts.IDs) > 0 || opts.Match != nil {
			return result, errors.New("--complete cannot show that other calls lack a --host, --id or --match without showing all of them; " +
				"filter by --server, --tool, --actor or --outcome")
		}
	}
	if x.query, err = openQuery(ctx, &opts.Selection, opts.Trust.Registry != ""); err != nil {
		return result, err
	}
	defer x.vault.Close()
	x.sealed = true
	err = write(ctx, w, &result)
	result.Account = x.conclude()
	return result, err
}

func (x *exporter) writeReceipts(ctx context.Context, w io.Writer, result *Exported) error {
	withParts := len(x.Outcomes) > 0 || !x.keys.IsEmpty()
	if err := x.prepare(ctx, withParts); err != nil {
		return err
	}
	kinds := []event.Kind{event.Call, event.SecondVersion}
	if !x.keys.IsEmpty() { // the events of a call include a response that came apart from it
		kinds = append(kinds, event.Other)
	}
	return scanBlocks(ctx, x.query, x.blocksOf(kinds...), func(r *blockReader) (*exportBatch, error) {
		p := x.newBatch()
		for at, e := range r.rows() {
			if e == nil {
				continue
			}
			_, isPart := r.callOf[at]
			ofCall := e.Kind != event.Other || e.Role == event.LoneResponse || isPart
			if !ofCall || !r.selects(at) {
				continue
			}
			if r.block.Run().Checkpoint.Statement.IsFormat1() && x.shown&receipt.All != receipt.All {
				p.format1++
				if x.strict {
					continue
				}
			}
			if err := x.addReceipt(p, r, at); err != nil {
				return nil, err
			}
		}
		return p, nil
	}, func(_ *blockReader, p *exportBatch) error { return p.write(w, result) })
}

func (x *exporter) newBatch() *exportBatch {
	return &exportBatch{Lines: receipt.Lines{Recipient: x.recipient}}
}

func (x *exporter) addReceipt(p *exportBatch, r *blockReader, at position) (err error) {
	if p.prover == nil {
		if p.prover, err = receipt.NewProver(r.block, r.open(r.block).entries); err != nil {
			return err
		}
	}
	line := p.prover.Receipt(at.row, r.entry(at), x.shown)
	p.receipts++
	if !x.keys.IsEmpty() {
		line.Events = r.events(at).Texts()
		if line.Events == nil && !x.keys.Holds(r.block.Run()) {
			p.unopened++
		}
	}
	return p.Add(&line)
}

func (p *exportBatch) write(w io.Writer, result *Exported) error {
	result.Receipts += p.receipts
	result.Unopened += p.unopened
	result.Format1 += p.format1
	_, err := w.Write(p.Text)
	return err
}
