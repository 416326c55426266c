package register

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"trailctl/internal/lemma"
	"trailctl/internal/registry"
)

// A registryError is a remote registry's failure, or the end of the time for
// asking it. It leaves the work owed, where other errors end the job.
type registryError struct{ error }

func (e registryError) Unwrap() error { return e.error }

// fromRegistry wraps an error of j.registry in a registryError. A local file's
// failure is left as it is, since waiting does not mend it.
func (j *job) fromRegistry(ctx context.Context, err error) error {
	if err == nil || j.result.Rehearsal && ctx.Err() == nil {
		return err
	}
	return registryError{err}
}

// noteOrFail adds to the Result's Reasons an error that a later Run can mend by itself. It returns any other.
func (j *job) noteOrFail(ctx context.Context, err error) error {
	_, mendable := errors.AsType[registryError](err)
	switch {
	case !mendable:
		return err
	case registry.Denied(err):
		return j.deniedError(err)
	case ctx.Err() != nil:
		j.reasonf("interrupted; trailctl register sends the rest")
	case errors.Is(err, context.DeadlineExceeded):
		j.reasonf("stopped after %s (--max-time)%s; trailctl register sends the rest", j.MaxTime, registry.LastFailure(err))
	default:
		j.reasonf("%v; trailctl register or the next backfill sends the rest", err)
	}
	return nil
}

func (j *job) deniedError(err error) error {
	status, _ := errors.AsType[*lemma.StatusError](err)
	advice := "set LEMMA_API_KEY to a valid key"
	switch {
	case errors.Is(err, ErrUnreachable): // a lookup, which carries no key
		advice = "lookups must be open to anyone, so check the URL and any proxy"
	case status.Code == http.StatusPaymentRequired:
		advice = "settle the account's billing"
	case status.Code == http.StatusForbidden:
		advice = "check that LEMMA_API_KEY may register documents"
	}
	return fmt.Errorf("%s answered %w; %s, then run trailctl register", j.result.Registry, status, advice)
}

// tamperingError says what to do after a rollback or a fork.
func (j *job) tamperingError(kind error, detail string) error {
	return fmt.Errorf("%w: %s. Keep %s as evidence. Restore the current vault if there is one; "+
		"else go on in a new one with trailctl init --continues %s --reason TEXT",
		kind, detail, j.vault.Name(), j.vault.Settings.Trail)
}
