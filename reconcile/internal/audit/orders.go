package audit

import (
	"context"
	"fmt"

	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/seal"
)

// An Order is one that counts.
type Order struct {
	Run    *vault.Run
	Signer seal.PublicKey
}

// checkOrders keeps the orders whose signer descends, by signed rekeys, from the first
// checkpoint's holder or from one that the auditor trusts. The vault disowns the others.
func (c *Chain) checkOrders(ctx context.Context, v *vault.Vault, view *RegistryView) {
	signed := map[*vault.Run]bool{}
	for _, run := range v.Orders() {
		signed[run] = true
	}
	var holders []seal.PublicKey
	for _, run := range v.Runs() {
		switch {
		case len(signed) == 0:
			return
		case run.Fault != nil:
		case run.Number == 1:
			holders = run.Holders()
		case signed[run]:
			signer, descends := run.Order.Signer(holders)
			if !descends {
				v.DropOrder(run)
				c.Damage = append(c.Damage, Damage{&Registration{Number: run.Number}, fmt.Sprintf(
					"the order in checkpoint %d does not count: no signed rekey leads to its signer. If an earlier backfill rightly changed the holder, give a --trust-before after it", run.Number)})
				continue
			}
			c.Orders = append(c.Orders, Order{run, signer})
			if run.Order.Terms.Kind == trail.Rekey {
				holders = run.Holders()
			}
		case run.Checkpoint.Statement.IsFormat1() && !view.Before.IsZero() && (len(holders) == 0 || holders[0] != run.Manifest.Holder):
			// In format 1 any backfill could name a holder.
			if r := view.Checkpoint(ctx, v.Settings.Trail, run.Number, &run.Checkpoint, nil); r.Vouches() {
				holders = run.Holders()
			}
		}
	}
}
