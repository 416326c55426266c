package trail

import (
	"fmt"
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

// CheckHolders refuses a list of holders that is empty, too long, or has a key twice.
func CheckHolders(holders []seal.PublicKey) error {
	const most = 32
	if len(holders) == 0 || len(holders) > most {
		return fmt.Errorf("name from 1 to %d holders, each with --holder", most)
	}
	for i, holder := range holders {
		if slices.Contains(holders[:i], holder) {
			return fmt.Errorf("--holder: %s is named twice", holder)
		}
	}
	return nil
}

// NewDataKey draws a key and wraps it. Nothing keeps its private half in the clear.
func NewDataKey(holders []seal.PublicKey) (*DataKey, error) {
	key, err := seal.GenerateKey()
	if err != nil {
		return nil, err
	}
	return Wrap(key, holders)
}

// Wrap wraps a data key for each holder.
func Wrap(key seal.PrivateKey, holders []seal.PublicKey) (*DataKey, error) {
	wrapped := &DataKey{Public: key.Public()}
	for _, holder := range holders {
		sealer, err := seal.NewSealer(holder)
		if err != nil {
			return nil, err
		}
		wrapped.Wrapped = append(wrapped.Wrapped, WrappedKey{holder, sealer.Seal(nil, []byte(key.Hex()))})
	}
	return wrapped, nil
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
