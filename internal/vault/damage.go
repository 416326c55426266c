package vault

import (
	"errors"
	"fmt"
	"io/fs"
)

// A Damage is an ErrDamaged with its cause.
type Damage struct {
	Where string
	Cause error
	Run   int // in which it was found, if that is known
}

func (d *Damage) Error() string {
	return fmt.Sprintf("%v: %s: %v; keep it as evidence, then restore it from a replica or start anew with init --continues", ErrDamaged, d.Where, d.Cause)
}

// Unwrap returns ErrDamaged and the cause.
func (d *Damage) Unwrap() []error { return []error{ErrDamaged, d.Cause} }

// Unavailable reports whether err is the system's refusal or failure to read a
// file. That says nothing of the file's content, so it is no damage.
func Unavailable(err error) bool {
	var failure *fs.PathError
	return errors.As(err, &failure) && !errors.Is(err, fs.ErrNotExist)
}

// Damaged wraps an error from reading the run's files in ErrDamaged, unless the system is at fault.
func (r *Run) Damaged(err error) error { return r.vault.damagedIn(r.Number, err) }

func (v *Vault) damaged(err error) error { return v.damagedIn(0, err) }

func (v *Vault) damagedIn(run int, err error) error {
	switch {
	case err == nil, errors.Is(err, ErrDamaged):
		return err
	case Unavailable(err):
		return fmt.Errorf("%s: %w", v.Name(), err)
	}
	return &Damage{v.Name(), err, run}
}

// A lostError names a file that a checkpoint vouches for, and the store lacks.
type lostError struct{ name string }

func (e lostError) Error() string { return e.name + " is lost" }
func (lostError) Unwrap() error   { return fs.ErrNotExist }
