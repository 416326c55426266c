package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"trailctl/internal/event"
	"trailctl/internal/registry"
	"trailctl/internal/replica"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/register"
	"trailctl/seal"
)

// StatusOptions say what Status should demand of a vault.
type StatusOptions struct {
	Vault   string
	MaxAge  time.Duration     // if set, no server may have been silent for longer
	Servers []string          // if any, only these are watched, and each must have a call
	Keys    []seal.PrivateKey // if any, they must open every run

	// Registry and Trail, if given, choose among what a replica holds.
	Registry, Trail string
}

// A State is what a vault says of itself. The registry is not asked, so it is no evidence.
type State struct {
	Trail       string    `json:"trail"`
	Continues   string    `json:"continues,omitempty"` // the trail before a break
	Registry    string    `json:"registry"`
	Rehearsal   bool      `json:"rehearsal"`
	Holder      string    `json:"holder"` // the first of the Holders
	Holders     []string  `json:"holders"`
	Orders      int       `json:"orders"`
	Pruned      int       `json:"pruned_checkpoints"` // whose entries are gone, and not counted here
	Calls       int64     `json:"calls"`
	Others      int64     `json:"other_events"`
	Versions    int64     `json:"second_versions"`
	Checkpoints int       `json:"checkpoints"`
	LastRun     time.Time `json:"last_run,omitzero"`

	Pending            int64 `json:"pending"` // the next three together
	PendingCheckpoints int64 `json:"pending_checkpoints"`
	PendingCalls       int64 `json:"pending_calls"`
	PendingReplica     int64 `json:"pending_replica"` // runs
	Rejected           int64 `json:"rejected"`

	Replica     string `json:"replica,omitempty"`
	LockSeconds int64  `json:"lock_seconds,omitzero"`
	IsReplica   bool   `json:"is_replica,omitzero"` // so what is pending is not known

	Servers    []Server `json:"servers"`
	RunsOpened *int     `json:"runs_opened,omitempty"` // by the keys, if any were given

	// Reasons say which demands the vault does not meet.
	Reasons []string `json:"reasons"`
}

// A Server sums up one server's calls. Name is empty for calls that name none.
type Server struct {
	Name  string    `json:"server"`
	Calls int64     `json:"calls"`
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
}

// Status describes a vault or a replica. It writes nothing, and can run during a backfill.
func Status(opts StatusOptions) (State, error) {
	v, err := replica.OpenNamed(context.Background(), opts.Vault, opts.Registry, opts.Trail)
	if err != nil {
		return State{}, err
	}
	defer v.Close()
	owed, uncopied, err := owedBy(v.Folder())
	if err := cmp.Or(err, v.CheckPresent()); err != nil {
		return State{}, err
	}
	total, err := v.Total(v.Pruned + 1)
	if err != nil {
		return State{}, err
	}
	state := State{
		Trail: string(v.Settings.Trail), Registry: v.Registry(), Rehearsal: registry.IsFile(v.Registry()),
		Checkpoints: v.Last(), Servers: serversOf(total), Pruned: v.Pruned, Orders: len(v.Orders()),
		Calls: total.Entries[event.Call], Others: total.Entries[event.Other], Versions: total.Entries[event.SecondVersion],
		PendingCheckpoints: int64(owed.PendingCheckpoints), PendingCalls: owed.PendingCalls, Rejected: owed.Rejected,
		PendingReplica: int64(uncopied), Replica: replica.Of(v).Address, LockSeconds: replica.Of(v).LockSeconds, IsReplica: !v.IsFolder(),
	}
	state.Pending = state.PendingCheckpoints + state.PendingCalls + state.PendingReplica
	if v.Settings.Continues != nil {
		state.Continues = string(v.Settings.Continues.Trail)
	}
	if head := v.Head(); head != nil {
		state.LastRun = head.Manifest.CreatedAt
	}
	for _, holder := range v.Holders() {
		state.Holders = append(state.Holders, holder.String())
	}
	state.Holder = state.Holders[0]
	if opts.MaxAge > 0 {
		err = state.checkAge(v, total, opts)
	}
	if len(opts.Keys) > 0 && err == nil {
		if err = v.Load(func(t *trail.Totals) bool { return t.Last > v.Pruned }); err == nil {
			err = state.checkKeys(v.Runs(), vault.NewKeyring(opts.Keys))
		}
	}
	return state, err
}

// owedBy returns what a vault owes its registry, and how many runs its replica lacks.
// If the vault is itself a replica, v is nil and neither is known.
func owedBy(v *vault.Folder) (owed register.Result, uncopied int, err error) {
	if v == nil {
		return owed, 0, nil
	}
	if owed, err = (register.Uploader{Folder: v}).Owed(); err == nil {
		uncopied, err = replica.Pending(v)
	}
	return owed, uncopied, err
}

func serversOf(total trail.Summary) (servers []Server) {
	for _, sum := range total.Servers {
		server := Server{Name: sum.Name, Calls: sum.Calls}
		if !sum.Span.IsZero() {
			server.First, server.Last = sum.Span.From.UTC(), sum.Span.To.UTC()
		}
		servers = append(servers, server)
	}
	return servers
}

func (s *State) checkAge(v *vault.Vault, total trail.Summary, opts StatusOptions) error {
	oldest := time.Now().Add(-opts.MaxAge)
	if len(s.Servers)+len(opts.Servers) == 0 {
		s.Reasons = append(s.Reasons, "the vault has no calls yet; check the backfill and its export")
	}
	for _, name := range opts.Servers {
		if !slices.ContainsFunc(s.Servers, func(server Server) bool { return server.Name == name }) {
			s.Reasons = append(s.Reasons, fmt.Sprintf("server %q has no call in the trail; check its name, and that its log reaches the backfill", name))
		}
	}
	for i, server := range s.Servers {
		last := cmp.Or(server.Last, total.Servers[i].Added) // for calls that have no time
		if last.Before(oldest) && (opts.Servers == nil || slices.Contains(opts.Servers, server.Name)) {
			s.Reasons = append(s.Reasons, fmt.Sprintf("server %q has been silent since %s; check that its log still reaches the export, "+
				"or if it is retired, name the others with --server", server.Name, last.Format(time.RFC3339)))
		}
	}
	owed, err := v.Run(v.Last() - int(s.PendingCheckpoints) + 1)
	if owed != nil && owed.Manifest.CreatedAt.Before(oldest) {
		s.Reasons = append(s.Reasons, fmt.Sprintf("checkpoint %d is still not registered; run trailctl register", owed.Number))
	}
	uncopied, readErr := v.Run(v.Last() - int(s.PendingReplica) + 1)
	if uncopied != nil && uncopied.Manifest.CreatedAt.Before(oldest) {
		s.Reasons = append(s.Reasons, fmt.Sprintf("run %d is still not in the replica; run trailctl register", uncopied.Number))
	}
	return cmp.Or(err, readErr)
}

// checkKeys opens the first entry in each run.
func (s *State) checkKeys(runs []*vault.Run, keys *vault.Keyring) error {
	s.RunsOpened = new(int)
	var lacking []seal.PublicKey
	unopened := map[seal.PublicKey][]int{}
	for _, run := range runs {
		holder := run.Manifest.Holder
		if keys.Holds(run) {
			if err := openFirst(run, keys); err != nil {
				return run.Damaged(err)
			}
			*s.RunsOpened++
			continue
		}
		unopened[holder] = append(unopened[holder], run.Number)
		if len(unopened[holder]) == 1 {
			lacking = append(lacking, holder)
		}
	}
	for _, holder := range lacking {
		numbers := unopened[holder]
		s.Reasons = append(s.Reasons, fmt.Sprintf("no key given opens %d of the runs, from run %d to run %d; add the --key whose public key is %s",
			len(numbers), numbers[0], numbers[len(numbers)-1], holder))
	}
	return nil
}

func openFirst(run *vault.Run, keys *vault.Keyring) error {
	segments := run.Segments()
	if len(segments) == 0 {
		return nil
	}
	blocks, err := segments[0].Blocks()
	if err != nil {
		return err
	}
	entries, err := blocks[0].ReadSealed()
	if err != nil {
		return err
	}
	// A record stays sealed to the first holder of its time.
	if entries[0].Sealed != nil && keys.Has(run.Manifest.Holder) {
		_, err = keys.Records().Open(entries[0].Sealed)
	}
	if err == nil {
		_, err = blocks[0].Events(keys).Of(&entries[0])
	}
	if errors.Is(err, seal.ErrWrongKey) {
		return fmt.Errorf("run %d is not sealed to the key that it names: %w", run.Number, err)
	}
	return err
}
