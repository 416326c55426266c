package reconcile

import (
	"cmp"
	"fmt"
	"time"

	"trailctl/internal/lemma"
	"trailctl/internal/registry"
	"trailctl/internal/trail"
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
