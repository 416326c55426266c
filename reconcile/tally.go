package reconcile

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash"
	"maps"
	"slices"
	"time"

	"trailctl/internal/event"
	"trailctl/internal/registry"
	"trailctl/internal/vault"
	"trailctl/reconcile/internal/audit"
)

// A tally passes findings on, and builds the Summary as they go by.
type tally struct {
	Summary
	all        bool // intact calls are passed on too
	unanchored bool // the auditor gave neither a trail nor a trusted time
	mayBeEmpty bool // having no rows is no doubt, as in a proof of absence
	emit       func(Finding) error
	grouper    grouper
	explained  map[string]*vault.Run // by the findings' ids

	mac      hash.Hash
	repeated map[[16]byte]uint32 // how many findings with no checkpoint had each identity

	servers  map[string]*Totals
	times    histogram
	lagSum   float64
	lagCount int64
}

// newTally starts a summary. Key hides what findings' IDs are made from.
func newTally(view *audit.RegistryView, key event.Hash, all bool, emit func(Finding) error) *tally {
	rehearsal := registry.IsFile(view.Address)
	if key.IsZero() { // it was lost with the vault's settings
		rand.Read(key[:])
	}
	return &tally{
		CheckedAt: time.Now().UTC().Truncate(time.Second), Registry: view.Address, Rehearsal: rehearsal,
		Pinned: view.Trail != "", TrustBefore: view.Before.UTC(), Signer: view.SignerNames(),
		MaxLag:     Seconds(view.MaxLag / time.Second),
		unanchored: view.Trail == "" && view.Before.IsZero() && !rehearsal,
		all:        all, emit: emit, servers: map[string]*Totals{}, times: newHistogram(),
		mac: hmac.New(sha256.New, append([]byte("trailctl/finding/"), key[:]...)), repeated: map[[16]byte]uint32{},
	}
}

func (t *tally) add(f Finding) error {
	if f.Verdict != Intact || t.all {
		f.ID = t.idOf(&f)
		f.explain(t.explained[f.ID])
	}
	t.count(f.Verdict, f.Kind, f.Record.Server, f.Record.Time, f.RegisteredAt)
	if !f.Verdict.Settled() {
		t.grouper.add(&f)
	}
	if f.Verdict == Intact && !t.all || t.emit == nil {
		return nil
	}
	return t.emit(f)
}

func (t *tally) idOf(f *Finding) string {
	var nth uint32 // of identical entries that only the log has
	if f.Checkpoint == 0 {
		key := [16]byte(f.identity[:])
		nth = t.repeated[key]
		t.repeated[key]++
	}
	t.mac.Reset()
	t.mac.Write(binary.BigEndian.AppendUint32(append(f.identity[:], f.Verdict...), nth))
	return hex.EncodeToString(t.mac.Sum(nil)[:16])
}

// count records a row without passing it on.
func (t *tally) count(v Verdict, kind Kind, server string, at event.Time, registered time.Time) {
	if kind == AboutEvent {
		*t.Others.counter(v)++
		if v == Intact {
			return
		}
	}
	*t.Totals.counter(v)++
	*totalsIn(t.servers, server).counter(v)++
	if !at.Valid {
		return
	}
	second := at.UTC().Unix()
	t.times.add(second, v)
	if !registered.IsZero() {
		lag := Seconds(max(0, registered.Unix()-second))
		if t.Lag == nil {
			t.Lag = &Lag{Least: lag}
		}
		t.Lag.Least, t.Lag.Most = min(t.Lag.Least, lag), max(t.Lag.Most, lag)
		t.lagSum += float64(lag)
		t.lagCount++
	}
}

func totalsIn[K comparable](m map[K]*Totals, key K) *Totals {
	totals := m[key]
	if totals == nil {
		totals = new(Totals)
		m[key] = totals
	}
	return totals
}

// doubtf records a reason why the result cannot be clean.
func (t *tally) doubtf(format string, args ...any) {
	t.Doubts = append(t.Doubts, fmt.Sprintf(format, args...))
}

func (t *tally) notef(format string, args ...any) {
	t.Notes = append(t.Notes, fmt.Sprintf(format, args...))
}

// countCheckpoint counts a checkpoint that vouches, or that came too late to.
func (t *tally) countCheckpoint(r *audit.Registration) {
	if r.Later {
		t.Disregarded++
	} else if r.Vouches() {
		t.Checkpoints++
		if r.Entry.RegisteredAt.After(t.LastRegistered) {
			t.LastRegistered = r.Entry.RegisteredAt
		}
	}
}

// stateAnchor doubts a check in which nothing ties the vault to the original trail.
func (t *tally) stateAnchor() {
	if t.unanchored {
		t.doubtf("With neither --trail nor --trust-before, all of this could be a fresh forgery.")
	}
}

func (t *tally) conclude() Summary {
	for _, name := range slices.Sorted(maps.Keys(t.servers)) {
		t.ByServer = append(t.ByServer, ServerTotals{name, *t.servers[name]})
	}
	t.Timeline, t.Checked = t.times.timeline(), t.times.span()
	t.Episodes, t.Causes = t.grouper.finish()
	if t.Lag != nil {
		t.Lag.Mean = Seconds(t.lagSum / float64(t.lagCount))
	}
	if t.Totals.Sum() == 0 && !t.mayBeEmpty {
		t.doubtf("No call was checked.")
	}
	t.stateAnchor()
	var found []string
	tampered := false
	for _, v := range Verdicts {
		if n := t.Totals.Of(v); n > 0 && !v.Settled() {
			found = append(found, fmt.Sprintf("Found %d %s.", n, v))
			tampered = tampered || v.Tampering()
		}
	}
	t.Reasons = append(found, t.Doubts...)
	switch {
	case tampered:
		t.Result = Tampered
	case len(t.Reasons) > 0:
		t.Result = Partial
	default:
		t.Result = Clean
	}
	return t.Summary
}
