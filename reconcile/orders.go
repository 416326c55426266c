package reconcile

import (
	"errors"
	"fmt"

	"trailctl/internal/event"
	"trailctl/internal/order"
	"trailctl/internal/vault"
	"trailctl/reconcile/internal/audit"
)

// Choice returns what an erasure chooses by the selection's scope, actors and Match.
func (s *Selection) Choice() (order.Choice, error) {
	choice := order.Choice{
		Since: s.Scope.Since, Until: s.Scope.Until,
		Has: func(e *event.Entry) bool { return s.Scope.has(e) && among(s.Actors, e.Record.Actor) },
	}
	if s.Match != nil {
		choice.Matches = s.matches
	}
	return choice, s.Scope.validate()
}

// readExplanations returns the orders that explain findings, by the findings' ids.
func (a *auditedVault) readExplanations() (map[string]*vault.Run, error) {
	explained, err := order.Explained(a.vault)
	if damage, ok := errors.AsType[*vault.Damage](err); ok {
		a.Damage = append(a.Damage, audit.Damage{Registration: &audit.Registration{}, Note: damage.Cause.Error()})
		err = nil
	}
	return explained, err
}

// explain settles a finding that an order names.
func (f *Finding) explain(by *vault.Run) {
	if by != nil && f.Verdict != Corrupt && !f.Verdict.Settled() {
		f.Note = joinNotes(fmt.Sprintf("was %s; the order in checkpoint %d says: %s", f.Verdict, by.Number, by.Order.Terms.Reason), f.Note)
		f.Verdict = Explained
	}
}

// stateOrders lists the orders, and doubts those that an intruder could have signed.
func stateOrders(t *tally, a *auditedVault) {
	settings := &a.vault.Settings
	for i, o := range a.Orders {
		terms, r := &o.Run.Order.Terms, a.runOf(o.Run)
		t.Orders = append(t.Orders, Order{i + 1, string(terms.Kind), terms.Reason, o.Signer.String(), o.Run.Number, r.Entry.RegisteredAt, terms.Describe()})
		switch {
		case r.Later:
			t.doubtf("The %s order in checkpoint %d was registered after --trust-before. It is honoured; ask its holder whether they gave it.", terms.Kind, o.Run.Number)
		case settings.OwnKey && o.Signer == settings.Holder && !t.Rehearsal && a.view.Before.IsZero():
			t.doubtf("The %s order in checkpoint %d is signed by the key that the vault made for itself, which anyone on its host could have read. "+
				"It is honoured; if the host was sound then, give a --trust-before after it.", terms.Kind, o.Run.Number)
		}
	}
}
