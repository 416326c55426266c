package trail

import (
	"slices"

	"trailctl/seal"
)

// A DataKey is what a run's events are sealed to. Its private half is stored
// only wrapped for each holder, so holders can change with no event sealed again.
type DataKey struct {
	Public  seal.PublicKey `json:"public"`
	Wrapped []WrappedKey   `json:"wrapped"`
}

// A WrappedKey is a data key's private half, in hex, sealed to one holder.
type WrappedKey struct {
	Holder seal.PublicKey `json:"holder"`
	Sealed []byte         `json:"sealed"`
}

// NewDataKey draws a key and wraps it. Nothing keeps its private half in the clear.
func NewDataKey(holder seal.PublicKey) (*DataKey, error) {
	key, err := seal.GenerateKey()
	if err != nil {
		return nil, err
	}
	sealer, err := seal.NewSealer(holder)
	if err != nil {
		return nil, err
	}
	return &DataKey{key.Public(), []WrappedKey{{holder, sealer.Seal(nil, []byte(key.Hex()))}}}, nil
}

// Unwrap returns the private half. The error is seal.ErrWrongKey if none of keys gives it.
func (d *DataKey) Unwrap(keys []seal.PrivateKey) (seal.PrivateKey, error) {
	for _, wrapped := range d.Wrapped {
		i := slices.IndexFunc(keys, func(key seal.PrivateKey) bool { return key.Public() == wrapped.Holder })
		if i < 0 {
			continue
		}
		secret, _ := seal.NewOpener(keys[i]).Open(wrapped.Sealed) // what cannot be opened is no key
		if key, err := seal.ParsePrivateKey(string(secret)); err == nil && key.Public() == d.Public {
			return key, nil
		}
	}
	return seal.PrivateKey{}, seal.ErrWrongKey
}
