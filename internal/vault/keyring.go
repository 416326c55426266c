package vault

import (
	"slices"
	"sync"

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

// Holds reports whether one of the keys is the holder's that a run names.
func (k *Keyring) Holds(r *Run) bool {
	return slices.ContainsFunc(k.keys, func(key seal.PrivateKey) bool { return key.Public() == r.Manifest.Holder })
}

// Records returns an Opener for sealed records.
func (k *Keyring) Records() *seal.Opener { return seal.NewOpener(k.keys...) }

// events returns an Opener for a run's packs. It opens none if no key gives the run's data key.
func (k *Keyring) events(r *Run) *seal.Opener {
	wrapped := r.Manifest.DataKey
	if wrapped == nil {
		return k.Records()
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	key, known := k.dataKeys[wrapped.Public]
	if !known {
		var err error
		if key, err = wrapped.Unwrap(k.keys); err != nil {
			return seal.NewOpener()
		}
		k.dataKeys[wrapped.Public] = key
	}
	return seal.NewOpener(key)
}
