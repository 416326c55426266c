package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"trailctl/internal/version"
	"trailctl/reconcile"
)

// A fact is one line of a report's basis. With no label it continues the line before.
type fact struct{ Label, Text string }

// basis states what a result rests on. Its text is hostile.
func basis(s reconcile.Summary) []fact {
	var facts []fact
	add := func(label, format string, args ...any) {
		facts = append(facts, fact{label, fmt.Sprintf(format, args...)})
	}

	if s.Rehearsal {
		add("Registry", "%s (a local file)", s.Registry)
	} else {
		add("Registry", "%s", s.Registry)
	}
	if s.Pinned {
		add("Trail", "%s (pinned)", s.Trail)
	} else {
		add("Trail", "%s (not pinned)", s.Trail)
	}
	if s.Break != nil {
		add("Continues", "%s, because: %s", s.Break.Trail, s.Break.Reason)
	}
	if s.Signer != "" {
		add("Signer", "%s", s.Signer)
	}
	if !s.TrustBefore.IsZero() {
		later := ""
		if s.Disregarded > 0 {
			later = "; " + count(int64(s.Disregarded), "checkpoint") + " since then can accuse, but not vouch"
		}
		add("Trusted", "what was registered before %s%s", instant(s.TrustBefore), later)
	}

	if s.Subject == reconcile.Vault {
		add("Input", "none: the vault alone was checked")
	}
	for _, in := range s.Inputs {
		add("Input", "%s (%s, %s)", in.Name, count(in.Calls, "call"), humanize.Bytes(uint64(in.Bytes)))
		add("", "SHA-256 %x", in.SHA256[:])
	}
	if names := slices.Concat(s.Servers, s.Hosts); len(names) > 0 {
		add("Asked for", "%s, on %s", span(s.Asked, "all times"), strings.Join(names, ", "))
	} else if s.Subject != reconcile.Receipts {
		add("Asked for", "%s", span(s.Asked, "the whole trail"))
	}
	add("Covered", "%s", span(s.Covered, "no span of time"))
	if unprotected := span(s.Unprotected, ""); unprotected != "" {
		add("Unprotected", "%s", unprotected)
	}
	if s.OutOfScope > 0 {
		add("Not judged", "%s outside what was asked for", count(s.OutOfScope, "call"))
	}
	if s.CallsOnly {
		add("Not judged", "other events, but for those that are joined to a call")
	} else if s.Subject != reconcile.Receipts {
		add("Other events", "%s checked, %s intact", humanize.Comma(s.Others.Sum()), humanize.Comma(s.Others.Intact))
	}
	if len(s.SkipShapes) > 0 {
		add("Skipped", "%s, which nothing protects, by the shapes %s", count(s.Skipped, "event"), strings.Join(s.SkipShapes, "; "))
	}

	if s.LastRegistered.IsZero() {
		add("Checkpoints", "%s", humanize.Comma(int64(s.Checkpoints)))
	} else {
		add("Checkpoints", "%s, last registered %s", humanize.Comma(int64(s.Checkpoints)), instant(s.LastRegistered))
	}
	if s.Lag != nil {
		add("Registered", "%s to %s after the calls (mean %s)", duration(s.Lag.Least), duration(s.Lag.Most), duration(s.Lag.Mean))
	}
	if len(s.HolderChanges) == 0 && s.Subject != reconcile.Receipts {
		add("Holder key", "no change")
	}
	for _, change := range s.HolderChanges {
		add("Holder key", "changed at checkpoint %d", change.Checkpoint)
		add("", "from %s", change.From)
		add("", "to %s", change.To)
	}
	for _, order := range s.Orders {
		add("Order", "%d, %s: %s", order.Number, order.Kind, order.What)
		add("", "because: %s", order.Reason)
		add("", "signed by %s", order.Signer)
		if order.RegisteredAt.IsZero() {
			add("", "in checkpoint %d, which the registry has not confirmed", order.Checkpoint)
		} else {
			add("", "in checkpoint %d, registered %s", order.Checkpoint, instant(order.RegisteredAt))
		}
	}
	add("Checked", "%s by trailctl %s", instant(s.CheckedAt.Truncate(time.Second)), version.String())
	return facts
}
