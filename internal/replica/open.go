package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"trailctl/commit"
	"trailctl/internal/event"
	"trailctl/internal/registry"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

// Trust is what a reader believes, by which it tells a replica's true objects from an intruder's.
// With none, it is an error if the replica has several trails, or several runs of one number.
type Trust struct {
	Registry registry.Registry
	Trail    trail.ID
	Before   time.Time // from when an intruder may have written

	// Restoring takes only what may go into a working vault: no pack from before an erase
	// order, and an unregistered run only if the bucket stored it earlier than Before.
	Restoring bool
	// Last, if set, leaves out the runs after it.
	Last int
}

func (t *Trust) last() int { return cmp.Or(t.Last, maxNumber) }

// predates reports whether a version was surely stored earlier than Before. The server may give only whole seconds.
func (t *Trust) predates(v version) bool {
	return !v.stored.IsZero() && !v.stored.Truncate(time.Second).Add(time.Second).After(t.Before)
}

// distrusts reports whether an intruder may have stored a version.
func (t *Trust) distrusts(v version) bool { return !t.Before.IsZero() && !t.predates(v) }

// Open opens a vault's folder or a replica for reading. Only a replica needs the Trust,
// and it keeps ctx for all its reads.
func Open(ctx context.Context, address string, trust Trust) (*vault.Vault, error) {
	v, err := vault.Open(address)
	if err == nil {
		return v.Vault, nil
	} else if !errors.Is(err, vault.ErrReplica) {
		return nil, err
	}
	s := &store{ctx: ctx, address: address, trust: trust, targets: map[event.Hash][]byte{}}
	s.listed, s.chosen, s.cache = map[int]*group{}, map[int]commit.Hash{}, map[int]*runObject{}
	if err := s.locate(); err != nil {
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	return s.readVault()
}

// OpenNamed is Open for a command that checks no trail itself. The registry's address and the trail id may be empty.
func OpenNamed(ctx context.Context, address, registryAddress, id string) (v *vault.Vault, err error) {
	var trust Trust
	if id != "" {
		if trust.Trail, err = trail.ParseID(id); err != nil {
			return nil, fmt.Errorf("--trail: %w", err)
		}
	}
	if registryAddress != "" {
		if trust.Registry, err = registry.Open(registryAddress, registry.Options{}); err != nil {
			return nil, err
		}
	}
	if v, err = Open(ctx, address, trust); err != nil {
		return nil, err
	}
	if err := v.CheckTrail(id); err != nil {
		v.Close()
		return nil, err
	}
	return v, nil
}

// locate finds the trail, its head, and how far it says that it is pruned.
func (s *store) locate() (err error) {
	if s.bucket, err = openBucket(s.address); err != nil {
		return err
	}
	if s.trust.Trail == "" {
		if s.trust.Trail, err = s.onlyTrail(); err != nil {
			return err
		}
	}
	s.keys = layoutOf(s.address, s.trust.Trail)
	if err = s.findHead(); err == nil && s.head == 0 && s.trust.Registry != nil {
		err = s.extend()
	}
	if err != nil {
		return err
	} else if s.head == 0 {
		return fmt.Errorf("%w: it has no run of trail %s that can be believed; check the address, --trail and --registry", vault.ErrNoVault, s.trust.Trail)
	}
	marks, err := s.numbersIn(s.keys.prunedMarks(), s.head)
	s.pruned = slices.Max(append(marks, 0))
	return err
}

func (s *store) onlyTrail() (trail.ID, error) {
	var found []string
	for v, err := range s.bucket.list(s.ctx, "") {
		if err != nil {
			return "", err
		}
		name, isFolder := strings.CutSuffix(v.key, "/")
		if name == vault.ReplicaRuns { // the address names the trail's own folder
			name = lastName(s.address)
		}
		if id, _ := trail.ParseID(name); isFolder && id != "" && string(id) == name && !slices.Contains(found, name) {
			found = append(found, name)
			if len(found) > 1 {
				return "", fmt.Errorf("it holds several trails, such as %s and %s; name yours with --trail", found[0], found[1])
			}
		}
	}
	if len(found) == 0 {
		return "", fmt.Errorf("%w; check the address, and that a backfill has copied a run to it", vault.ErrNoVault)
	}
	return trail.ID(found[0]), nil
}

// readVault reads the registered runs first, so that no unregistered one's summary stands for them.
func (s *store) readVault() (*vault.Vault, error) {
	v, err := vault.Read(s)
	if err != nil {
		return nil, err
	}
	if s.trust.Registry == nil {
		if len(v.Orders(trail.Prune)) == 0 { // then only an intruder can have marked runs as pruned
			v.SetPruned(0)
		}
		return v, nil
	}
	s.findsNewer = true
	if err := v.Refresh(); err != nil {
		return nil, err
	}
	through, err := v.Prunable(func(number int) (time.Time, error) {
		entry, _, err := s.lookup(number)
		return entry.RegisteredAt, err
	})
	v.SetPruned(through)
	return v, err
}

// HasUnvouched reports whether a replica has something that claims to be the run after the vault's last, and was left out.
func HasUnvouched(v *vault.Vault) bool {
	s, isReplica := v.Store().(*store)
	return isReplica && s.hasUnvouched
}
