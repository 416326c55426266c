package reconcile

import (
	"cmp"
	"context"
	"fmt"

	"trailctl/internal/lemma"
	"trailctl/internal/replica"
	"trailctl/internal/vault"
	"trailctl/reconcile/internal/audit"
)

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
		} else if v.Settings.Registry == lemma.Hosted && v.IsFolder() {
			return v, view, nil
		}
		if v.Close(); v.Settings.Registry != lemma.Hosted {
			return nil, nil, fmt.Errorf("%s says that it was made for the registry %s, and a vault's word is no evidence; "+
				"name the registry that you trust with --registry", address, cmp.Or(v.Registry(), "(lost)"))
		}
	}
	choice.Registry = view.Registry
	v, err := replica.Open(ctx, address, choice)
	return v, view, err
}
