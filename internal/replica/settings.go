package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"trailctl/internal/disk"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

const maxAddress = 900 // so that every key fits S3's limit

// Of returns a vault's replica. Its Address is empty if there is none.
func Of(v *vault.Vault) trail.Replica {
	if head := v.Head(); head != nil {
		return head.Manifest.Replica
	}
	return v.Settings.Replica
}

// Choose returns the replica that an address and a lock make of the current one. Either may be
// zero, and a new address does not inherit the lock. It touches neither the disk nor the network.
func Choose(current trail.Replica, address string, lock time.Duration) (trail.Replica, error) {
	if address != "" {
		address, err := normalise(address)
		if err != nil {
			return current, fmt.Errorf("--replica: %w", err)
		} else if address != current.Address {
			current = trail.Replica{Address: address}
		}
	}
	switch {
	case lock == 0:
	case lock < time.Second || lock > 100*366*24*time.Hour:
		return current, errors.New("--lock must be from a second to a hundred years")
	case current.Address == "":
		return current, errors.New("--lock needs a replica; add --replica s3://BUCKET/PREFIX")
	default:
		current.LockSeconds = int64(lock / time.Second)
	}
	return current, nil
}

func normalise(address string) (string, error) {
	switch {
	case len(address) > maxAddress:
		return "", fmt.Errorf("it may have %d bytes", maxAddress)
	case isS3(address):
		name, prefix, err := splitS3(address)
		return strings.TrimSuffix(vault.S3Scheme+name+"/"+prefix, "/"), err
	case strings.Contains(address, "://") || strings.HasPrefix(strings.ToLower(address), "s3:"):
		return "", errors.New("it is neither s3://BUCKET/PREFIX nor a folder")
	}
	return filepath.Abs(address)
}

// ErrUnreachable means that Prepare could not learn whether a bucket can lock.
var ErrUnreachable = errors.New("the replica could not be reached")

// Prepare checks a replica that is new to a vault, and makes it if it is a folder.
func Prepare(ctx context.Context, r trail.Replica, vaultPath string) error {
	b, err := openBucket(r.Address)
	if err != nil {
		return fmt.Errorf("--replica: %w", err)
	}
	if r.LockSeconds > 0 {
		if err := b.checkLock(ctx); errors.Is(err, errCannotLock) {
			return fmt.Errorf("--lock: %s: %w", r.Address, err)
		} else if err != nil {
			return fmt.Errorf("--lock: %s: %w: %w", r.Address, ErrUnreachable, err)
		}
	}
	if isS3(r.Address) {
		return nil
	}
	own, err := filepath.Abs(vaultPath)
	if inside, relErr := filepath.Rel(own, r.Address); relErr == nil && filepath.IsLocal(inside) {
		return fmt.Errorf("--replica: %s is in the vault; name a folder on another disk", r.Address)
	}
	if v, err := vault.Open(r.Address); err == nil {
		v.Close()
		return fmt.Errorf("--replica: %s is a vault; name a folder of its own", r.Address)
	}
	if err := cmp.Or(err, disk.Make(r.Address)); err != nil {
		return fmt.Errorf("--replica: %w", err)
	}
	return nil
}
