package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"trailctl/internal/lemma"
	"trailctl/internal/registry"
	"trailctl/internal/replica"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/reconcile/internal/audit"
	"trailctl/seal"
)

// DefaultMaxLag is the MaxLag of a Trust that sets none.
const DefaultMaxLag = 48 * time.Hour

// Trust is what the auditor vouches for. Nothing else is believed but the registry.
type Trust struct {
	Registry string         // a URL or a file; Lemma's by default
	Trail    string         // pins the trail
	Before   time.Time      // what was registered from then on can accuse, but not vouch
	Signers  []seal.Address // one of them must have signed each checkpoint
	MaxLag   time.Duration  // how long after a call its registration may come
	Rate     float64        // look-ups a second; 20 by default

	// Cache names a file that remembers what the registry confirmed, so that the next check asks only for what is new.
	Cache string
}

func (t Trust) view() (*audit.RegistryView, error) {
	v := &audit.RegistryView{Address: cmp.Or(t.Registry, lemma.Hosted), Before: t.Before, Signers: t.Signers, MaxLag: cmp.Or(t.MaxLag, DefaultMaxLag)}
	var err error
	if t.Trail != "" {
		if v.Trail, err = trail.ParseID(t.Trail); err != nil {
			return nil, fmt.Errorf("--trail: %w", err)
		}
	}
	if t.Cache != "" {
		if v.Cache, err = audit.ReadCache(t.Cache); err != nil {
			return nil, fmt.Errorf("--cache: %w", err)
		}
	}
	v.Registry, err = registry.Open(v.Address, registry.Options{Rate: t.Rate})
	return v, err
}

// open opens a vault or a replica, and the registry to check it against.
func (t Trust) open(ctx context.Context, address string, choice replica.Trust) (*vault.Vault, *audit.RegistryView, error) {
	view, err := t.view()
	if err != nil {
		return nil, nil, err
	}
	choice.Trail, choice.Before = view.Trail, view.Before
	if t.Registry == "" { // Lemma is asked only about a trail that was made for it
		v, err := replica.Open(ctx, address, choice)
		if err != nil {
			return nil, nil, err
		}
		if v.Settings.Registry == lemma.Hosted && v.IsFolder() {
			return v, view, nil
		}
		v.Close() // a replica is opened again below, so that the registry can choose among its objects
		if v.Settings.Registry != lemma.Hosted {
			return nil, nil, fmt.Errorf("%s says that it was made for the registry %s, and a vault's word is no evidence; "+
				"name the registry that you trust with --registry", address, cmp.Or(v.Registry(), "(lost)"))
		}
	}
	choice.Registry = view.Registry
	v, err := replica.Open(ctx, address, choice)
	return v, view, err
}
