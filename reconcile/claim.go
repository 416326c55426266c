package reconcile

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"trailctl/commit"
	"trailctl/ingest"
	"trailctl/internal/lines"
	"trailctl/internal/trail"
	"trailctl/seal"
)

// A claim is one receipt on its way to a verdict.
type claim struct {
	Finding
	receipt    trail.Receipt
	opened     []byte      // the sealed record, if a key opens it
	root       commit.Hash // recomputed
	checkpoint *provenCheckpoint
}

// A provenCheckpoint is a receipt's checkpoint, with what the registry makes of it.
type provenCheckpoint struct {
	trail.Checkpoint
	standing
	followsTrusted bool // it is disregarded, and the checkpoint before it is not
}

func (v *verifier) judgeBatch(ctx context.Context, batch []lines.Line) ([]claim, error) {
	claims, docs := make([]claim, len(batch)), make([]commit.Document, len(batch))
	opener := seal.NewOpener(v.Keys...)
	for i, line := range batch {
		c := &claims[i]
		c.SourceFile, c.Line = v.Name, line.Number
		if err := c.read(line.Text, opener); err != nil {
			return nil, c.fail(err)
		}
		docs[i] = commit.Document{JSON: c.receipt.Record, Randomness: c.receipt.Randomness}
	}
	roots, err := commit.Roots(docs)
	if bad := (*commit.DocumentError)(nil); errors.As(err, &bad) {
		return nil, claims[bad.Index].fail(fmt.Errorf("its record: %w", bad.Err))
	} else if err != nil {
		return nil, err
	}
	var lookups errgroup.Group
	lookups.SetLimit(lookupsInFlight)
	for i := range claims {
		c := &claims[i]
		c.root, c.DocHash, c.RecomputedRoot = roots[i], c.receipt.DocHash.String(), roots[i].String()
		if c.receipt.Proof == nil {
			lookups.Go(func() error {
				v.judgeDocument(ctx, c)
				return ctx.Err()
			})
		} else if c.checkpoint, err = v.checkpointOf(ctx, c.receipt.Proof.Checkpoint); err != nil {
			return nil, errors.Join(c.fail(err), lookups.Wait())
		} else {
			v.judgeCall(c)
		}
	}
	return claims, lookups.Wait()
}

func (c *claim) fail(err error) error { return fmt.Errorf("%s:%d: %w", c.SourceFile, c.Line, err) }

// read decodes a receipt, and opens what is sealed of it.
func (c *claim) read(text []byte, opener *seal.Opener) error {
	if err := decodeReceipt(text, &c.receipt); err != nil {
		return err
	}
	if sealed := c.receipt.Sealed; sealed != nil {
		text, err := opener.Open(sealed)
		if err != nil {
			return errors.New("the receipt is sealed to its recipient, and no --key opens it")
		}
		c.receipt = trail.Receipt{}
		if err := decodeReceipt(text, &c.receipt); err != nil {
			return err
		}
	}
	r := &c.receipt
	if r.Ciphertext != nil {
		c.opened, _ = opener.Open(r.Ciphertext) // an auditor's key opens the receipt, and not this
	}
	if r.Record == nil {
		r.Record = c.opened
	}
	switch {
	case r.DocHash == seal.DocHash{} || r.Randomness == nil:
		return errors.New("not a receipt: it lacks docHash or randomness")
	case r.Record == nil && r.Ciphertext == nil:
		return errors.New("the receipt has neither a record nor a ciphertext")
	case r.Record == nil && seal.HashDocument(r.Ciphertext) != r.DocHash:
		r.Record = jsontext.Value("null") // it cannot be opened, and is corrupt whatever the key
	case r.Record == nil:
		return errors.New("the receipt has only a ciphertext, and no --key opens it")
	}
	return nil
}

// decodeReceipt lets a record be anything that JSON.parse takes. Outside the
// record, a repeated name could show one thing to a reader and another to this check.
func decodeReceipt(text []byte, receipt *trail.Receipt) error {
	err := json.Unmarshal(text, receipt)
	if odd := (*jsontext.SyntacticError)(nil); errors.As(err, &odd) && strings.HasPrefix(string(odd.JSONPointer)+"/", "/record/") {
		*receipt = trail.Receipt{}
		if err = json.Unmarshal(text, receipt, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)); err == nil {
			err = json.Unmarshal(bytes.Replace(text, receipt.Record, []byte("0"), 1), new(trail.Receipt))
		}
	}
	if err != nil {
		return fmt.Errorf("not a receipt, which is one JSON object on one line: %w", err)
	}
	return nil
}

// checkpointOf asks the registry once for each distinct checkpoint.
func (v *verifier) checkpointOf(ctx context.Context, text []byte) (*provenCheckpoint, error) {
	v.mu.Lock()
	prove := v.checkpoints[string(text)]
	if prove == nil {
		prove = sync.OnceValues(func() (*provenCheckpoint, error) { return v.prove(ctx, text) })
		v.checkpoints[string(text)] = prove
	}
	v.mu.Unlock()
	return prove()
}

func (v *verifier) prove(ctx context.Context, text []byte) (*provenCheckpoint, error) {
	c := &provenCheckpoint{}
	if err := json.Unmarshal(text, &c.Checkpoint); err != nil {
		return nil, fmt.Errorf("its checkpoint cannot be read: %w", err)
	}
	s := c.Statement
	if s.Format > trail.Format {
		return nil, fmt.Errorf("it is a receipt of format %d, and this trailctl reads format %d; install a newer trailctl", s.Format, trail.Format)
	}
	roots, fault := trail.Recompute(c.Checkpoint)
	if fault != nil || roots[0] != c.Root || s.Format != trail.Format || !statesOnly(text, s) {
		fault = errors.New("the receipt's checkpoint was edited: its statement does not give its root")
	}
	c.standing = v.witness.checkpoint(ctx, s.Trail, s.Number, &c.Checkpoint, fault)
	if c.disregarded && s.Previous != nil {
		docHash, _ := s.Trail.Locate(s.Number - 1)
		before := v.witness.ask(ctx, "the checkpoint before", docHash, *s.Previous)
		c.followsTrusted = before.vouched()
	}
	return c, ctx.Err()
}

// statesOnly reports whether a checkpoint's text has just the statement that was decoded from it.
func statesOnly(text []byte, decoded trail.Statement) bool {
	var written struct {
		Statement jsontext.Value `json:"statement"`
	}
	again, err := json.Marshal(decoded)
	return err == nil && json.Unmarshal(text, &written) == nil && ingest.HashEvent(written.Statement) == ingest.HashEvent(again)
}

// judgeCall judges a receipt that has a proof.
func (v *verifier) judgeCall(c *claim) {
	r, checkpoint := &c.receipt, c.checkpoint
	checkpoint.describe(&c.Finding)
	wellFormed := c.Record.UnmarshalJSON(r.Record) == nil
	if !wellFormed {
		c.Record = glance(r.Record)
	}
	registered := c.root
	if r.Root != nil {
		registered = *r.Root
	}
	c.RegisteredRoot = registered.String()
	switch {
	case checkpoint.verdict == Corrupt:
		c.Verdict, c.Note = Corrupt, checkpoint.note
	case !checkpoint.Statement.Proves(trail.Leaf(registered, r.DocHash), r.Proof.Index, r.Proof.Path):
		c.Verdict, c.Note = Corrupt, "the proof does not lead from this root and docHash to the checkpoint"
	case c.sealingFault():
	case c.root != registered || !wellFormed:
		c.modified("the receipt's record and randomness are not the ones that were registered")
	case r.Events != nil && !r.EventsMatch(&c.Record):
		c.modified("the receipt's events are not the ones that its record binds")
	case checkpoint.disregarded && checkpoint.followsTrusted && checkpoint.earlier.Holds(c.Record.Time):
		c.Verdict, c.Note = Inserted, "registered after --trust-before, among calls that were covered before"
	case checkpoint.disregarded:
		c.Verdict, c.Note = Uncovered, "registered after --trust-before"
	case len(r.Others) > 0 || r.CID != "" && r.Ciphertext == nil:
		c.Verdict, c.Note = Unverified, "the record is as registered, but the receipt also has members that nothing vouches for"
	default:
		c.Verdict, c.Note = v.witness.unchanged(&checkpoint.standing, c.Record.Time)
		if v.All || c.Verdict != Intact {
			c.Original = stringsOf(r.Events)
		}
	}
}

// judgeDocument judges a line with no proof by the document's own entry.
func (v *verifier) judgeDocument(ctx context.Context, c *claim) {
	r := &c.receipt
	own := v.witness.ask(ctx, "the document", r.DocHash, c.root)
	own.describe(&c.Finding)
	c.Record = glance(r.Record)
	if !own.entry.RegisteredAt.IsZero() {
		c.RegisteredRoot = own.entry.Root.String()
	}
	var ours ingest.Record
	unbound := commit.Unbound(r.Record)
	switch {
	case c.sealingFault():
	case own.disregarded:
		c.Verdict, c.Note = Uncovered, "registered after --trust-before"
	case own.verdict == Corrupt:
		c.modified("the record and randomness do not give the registered root")
	case own.verdict != Intact:
		c.Verdict, c.Note = own.verdict, own.note
	case c.opened != nil && ingest.HashEvent(c.opened) != ingest.HashEvent(r.Record) && len(unbound) > 0:
		c.modified("the record is not the one that was sealed")
	case r.Events != nil && (ours.UnmarshalJSON(r.Record) != nil || !r.EventsMatch(&ours)):
		c.modified("the receipt's events are not the ones that its record binds")
	case v.witness.pinned != "" || len(v.witness.Signers) > 0:
		c.Verdict, c.Note = Unverified, "it has its registered root, but no proof that ties it to a trail or a signer; use --trust-before instead"
	default:
		c.Verdict = Intact
	}
	if len(unbound) > 0 {
		c.addNote("commitDeep does not bind all of this record: " + strings.Join(unbound, "; "))
	}
}

// sealingFault finds the receipt corrupt if its ciphertext is not the document that it names.
func (c *claim) sealingFault() bool {
	r := &c.receipt
	if r.Ciphertext == nil || seal.HashDocument(r.Ciphertext) == r.DocHash && (r.CID == "" || r.CID == seal.CID(r.Ciphertext)) {
		return false
	}
	c.Verdict, c.Note = Corrupt, "the ciphertext does not give the receipt's docHash and cid"
	return true
}

func (c *claim) modified(note string) {
	c.Verdict, c.Note = Modified, note
	if c.opened != nil {
		c.Changes = diffEvents("$", c.opened, c.receipt.Record)
	}
}

// glance picks out, for the evidence table, whichever of a record's fields any JSON has.
func glance(text []byte) ingest.Record {
	var fields struct{ Ts, Server, Tool, Actor, ArgsHash, Outcome jsontext.Value }
	_ = json.Unmarshal(text, &fields, json.MatchCaseInsensitiveNames(true), jsontext.AllowDuplicateNames(true)) // it need not be an object
	plain := func(value jsontext.Value) string {
		text, _ := jsontext.AppendUnquote(nil, value) // nor a field a string
		return string(text)
	}
	record := ingest.Record{
		Server: plain(fields.Server), Tool: plain(fields.Tool), Actor: plain(fields.Actor),
		ArgsHash: plain(fields.ArgsHash), Outcome: ingest.Outcome(plain(fields.Outcome)),
	}
	if t, err := ingest.ParseTime(plain(fields.Ts), nil); err == nil {
		record.Time = t
	}
	return record
}
