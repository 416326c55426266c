package vault

import (
	"slices"
	"sync"

	"trailctl/internal/trail"
	"trailctl/seal"
)

// A Keyring opens runs' events with holders' keys. It is safe for concurrent use.
type Keyring struct {
	keys []seal.PrivateKey

	mu       sync.Mutex
	dataKeys map[seal.PublicKey]seal.PrivateKey
}

// NewKeyring returns a Keyring of these keys, which may be none.
func NewKeyring(keys []seal.PrivateKey) *Keyring {
	return &Keyring{keys: keys, dataKeys: map[seal.PublicKey]seal.PrivateKey{}}
}

// IsEmpty reports whether no key was given.
func (k *Keyring) IsEmpty() bool { return len(k.keys) == 0 }

// Has reports whether one of the keys is a holder's.
func (k *Keyring) Has(holder seal.PublicKey) bool {
	return slices.ContainsFunc(k.keys, func(key seal.PrivateKey) bool { return key.Public() == holder })
}

// Holds reports whether the keys open a run's events.
func (k *Keyring) Holds(r *Run) bool {
	if r.Manifest.DataKey == nil {
		return k.Has(r.Manifest.Holder)
	}
	_, found := k.DataKey(r)
	return found
}

// Records returns an Opener for sealed records.
func (k *Keyring) Records() *seal.Opener { return seal.NewOpener(k.keys...) }

// events returns an Opener for a run's packs. It opens none if no key gives the run's data key.
func (k *Keyring) events(r *Run) *seal.Opener {
	if r.Manifest.DataKey == nil {
		return k.Records()
	}
	if key, found := k.DataKey(r); found {
		return seal.NewOpener(key)
	}
	return seal.NewOpener()
}

// DataKey unwraps a run's data key, as the run or a later rekey order wrapped it.
func (k *Keyring) DataKey(r *Run) (key seal.PrivateKey, found bool) {
	if k.IsEmpty() {
		return key, false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	public := r.Manifest.DataKey.Public
	if key, found = k.dataKeys[public]; found {
		return key, true
	}
	wrappings := []trail.DataKey{*r.Manifest.DataKey}
	for _, order := range r.vault.Orders(trail.Rekey) {
		wrappings = append(wrappings, order.Order.Terms.Earlier...)
	}
	for _, wrapped := range wrappings {
		if wrapped.Public != public {
			continue
		}
		if key, err := wrapped.Unwrap(k.keys); err == nil {
			k.dataKeys[public] = key
			return key, true
		}
	}
	return key, false
}
