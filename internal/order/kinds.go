package order

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"trailctl/internal/event"
	"trailctl/internal/lines"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/seal"
)

var findingID = regexp.MustCompile(`^[0-9a-f]{32}$`)

// maxFinding is the longest row of an evidence table, which can hold two whole events and their changes.
const maxFinding = 512 << 20

// Explain drafts an order for the findings in an evidence table that is in JSON Lines.
func (d *Draft) Explain(ctx context.Context, table io.Reader) error {
	d.Kind = trail.Explain
	known, err := Explained(d.vault)
	if err != nil {
		return err
	}
	named, byVerdict := map[string]bool{}, map[string]int{}
	anyKnown := false
	for batch, err := range lines.Batches(ctx, table, maxFinding) {
		if err != nil {
			return err
		}
		for _, line := range batch {
			var row struct {
				ID      string `json:"finding_id"`
				Verdict string `json:"verdict"`
			}
			switch err := json.Unmarshal(line.Text, &row); {
			case err != nil || !findingID.MatchString(row.ID) || row.Verdict == "":
				return fmt.Errorf("line %d is no finding with a verdict and a finding_id; write them with reconcile --out FINDINGS.jsonl", line.Number)
			case row.Verdict == "corrupt":
				return fmt.Errorf("line %d is a corrupt finding, which no order can explain; restore the vault, or leave that line out", line.Number)
			case row.Verdict == "intact" || row.Verdict == "erased" || named[row.ID]:
			case known[row.ID] != nil:
				anyKnown = true
			default:
				named[row.ID] = true
				byVerdict[row.Verdict]++
				if err := addTarget(d, trail.Explanation{Finding: row.ID}); err != nil {
					return err
				}
			}
		}
	}
	if len(named) == 0 && !anyKnown {
		return errors.New("it has no finding to explain")
	}
	d.Count, d.Given = int64(len(named)), len(named) == 0
	for _, verdict := range slices.Sorted(maps.Keys(byVerdict)) {
		d.planf("It explains %s.", english.Plural(byVerdict[verdict], verdict+" finding", ""))
	}
	return nil
}

// Explained returns the orders that explain findings, by the findings' ids.
func Explained(v *vault.Vault) (map[string]*vault.Run, error) {
	all := map[string]*vault.Run{}
	for _, run := range v.Orders(trail.Explain) {
		var ids []string
		err := vault.EachTarget(run, func(e trail.Explanation) error {
			ids = append(ids, e.Finding)
			return nil
		})
		if err != nil {
			return all, run.Damaged(err)
		}
		for _, id := range ids {
			all[id] = run
		}
	}
	return all, nil
}

// Prune drafts the rule that a run is kept for so long.
func (d *Draft) Prune(keep time.Duration) error {
	d.Kind, d.KeepSeconds, d.Destroys = trail.Prune, int64(keep/time.Second), true
	if d.Validate() != nil {
		return errors.New("--keep must be from a second to a hundred years")
	}
	latest := d.latest()
	d.Given = latest != nil && latest.KeepSeconds == d.KeepSeconds
	v := d.vault
	// The plan is an estimate that asks no registry, so it takes each run to be registered when it was made.
	through, err := vault.RegisteredAt(func(number int) (time.Time, error) {
		run, err := v.Run(number)
		if run == nil {
			return time.Time{}, err
		}
		return run.Manifest.CreatedAt, nil
	}).LastBefore(time.Now().Add(-keep), v.Last())
	if err != nil {
		return err
	}
	all, err := v.Total(v.Pruned + 1)
	if err != nil {
		return err
	}
	kept, err := v.Total(max(through, v.Pruned) + 1)
	d.planf("From now on, each backfill destroys the entries of the runs that were registered over %s before it.", trail.Days(keep))
	d.planf("Today that is about %s, with %s and %s.", english.Plural(max(0, through-v.Pruned), "run", ""),
		english.Plural(int(all.Entries[event.Call]-kept.Entries[event.Call]), "call", ""),
		english.Plural(int(all.Entries[event.Other]-kept.Entries[event.Other]), "other event", ""))
	return err
}

// Rekey drafts an order that names the holders. It draws a new data key, and wraps the old ones for them.
func (d *Draft) Rekey(holders []seal.PublicKey) (err error) {
	d.Kind = trail.Rekey
	if err := trail.CheckHolders(holders); err != nil {
		return err
	}
	if latest := d.latest(); latest != nil && latest.Reason == d.Reason && slices.Equal(d.vault.Holders(), holders) {
		d.Given = true
		return nil
	}
	if d.DataKey, err = trail.NewDataKey(holders); err != nil {
		return err
	}
	keys, done := vault.NewKeyring(d.keys), map[seal.PublicKey]bool{}
	format1Runs := 0
	for _, run := range d.vault.Runs() { // which include the first run of each data key
		if key := run.Manifest.DataKey; key == nil {
			format1Runs++
		} else if private, found := keys.DataKey(run); found && !done[key.Public] {
			wrapped, err := trail.Wrap(private, holders)
			if err != nil {
				return err
			}
			d.Earlier = append(d.Earlier, *wrapped)
			done[key.Public] = true
		}
	}
	for _, holder := range holders {
		d.planf("%s holds the trail: that key opens its events, and gives orders.", holder)
	}
	for _, holder := range d.vault.Holders() {
		if !slices.Contains(holders, holder) {
			d.planf("%s holds it no longer, and still opens what is sealed so far. Keep that key: records stay sealed to the first holder of their time.", holder)
		}
	}
	if format1Runs > 0 {
		d.planf("%s in format 1 can be opened only by the key of their time.", english.Plural(format1Runs, "run", ""))
	}
	return nil
}
