package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"trailctl/internal/event"
	"trailctl/internal/registry"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/register"
	"trailctl/seal"
)

// StatusOptions say what Status should demand of a vault.
type StatusOptions struct {
	Vault  string
	MaxAge time.Duration     // if set, no server may have been silent for longer
	Keys   []seal.PrivateKey // if any, they must open every run
}

// A State is what a vault says of itself. The registry is not asked, so it is no evidence.
type State struct {
	Trail       string    `json:"trail"`
	Continues   string    `json:"continues,omitempty"` // the trail before a break
	Registry    string    `json:"registry"`
	Rehearsal   bool      `json:"rehearsal"`
	Holder      string    `json:"holder"`
	Calls       int64     `json:"calls"`
	Others      int64     `json:"other_events"`
	Versions    int64     `json:"second_versions"`
	Checkpoints int       `json:"checkpoints"`
	LastRun     time.Time `json:"last_run,omitzero"`

	Pending            int64 `json:"pending"` // the next two together
	PendingCheckpoints int64 `json:"pending_checkpoints"`
	PendingCalls       int64 `json:"pending_calls"`
	Rejected           int64 `json:"rejected"`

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

// Status describes a vault. It writes nothing, and can run during a backfill.
func Status(opts StatusOptions) (State, error) {
	v, err := vault.Open(opts.Vault)
	if err != nil {
		return State{}, err
	}
	defer v.Close()
	owed, err := register.Uploader{Folder: v}.Owed()
	if err := cmp.Or(err, v.CheckPresent()); err != nil {
		return State{}, err
	}
	runs := v.Runs
	state := State{
		Trail: string(v.Settings.Trail), Registry: v.Registry(), Rehearsal: registry.IsFile(v.Registry()),
		Holder: v.Settings.Holder.String(), Checkpoints: len(runs), Servers: serversOf(runs...),
		PendingCheckpoints: int64(owed.PendingCheckpoints), PendingCalls: owed.PendingCalls, Rejected: owed.Rejected,
	}
	state.Pending = state.PendingCheckpoints + state.PendingCalls
	if v.Settings.Continues != nil {
		state.Continues = string(v.Settings.Continues.Trail)
	}
	for _, run := range runs {
		for kind, total := range [event.Kinds]*int64{&state.Calls, &state.Others, &state.Versions} {
			count, _ := run.Checkpoint.Statement.List(event.Kind(kind))
			*total += count
		}
		state.Holder, state.LastRun = run.Manifest.Holder.String(), run.Manifest.CreatedAt
	}
	if opts.MaxAge > 0 {
		state.checkAge(runs, opts.MaxAge)
	}
	if len(opts.Keys) > 0 {
		err = state.checkKeys(runs, vault.NewKeyring(opts.Keys))
	}
	return state, err
}

func serversOf(runs ...*vault.Run) (servers []Server) {
	sums := map[string]trail.Server{}
	for _, run := range runs {
		for _, server := range run.Manifest.Servers {
			sum := sums[server.Name]
			sum.Calls += server.Calls
			sum.Span.Join(server.Span)
			sums[server.Name] = sum
		}
	}
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		server := Server{Name: name, Calls: sums[name].Calls}
		if span := sums[name].Span; !span.IsZero() {
			server.First, server.Last = span.From.UTC(), span.To.UTC()
		}
		servers = append(servers, server)
	}
	return servers
}

func (s *State) checkAge(runs []*vault.Run, maxAge time.Duration) {
	oldest := time.Now().Add(-maxAge)
	lastAdded := map[string]time.Time{} // stands in for the time of calls that have none
	for _, run := range runs {
		for _, server := range run.Manifest.Servers {
			lastAdded[server.Name] = run.Manifest.CreatedAt
		}
	}
	if len(s.Servers) == 0 {
		s.Reasons = append(s.Reasons, "the vault has no calls yet; check the backfill and its export")
	}
	for _, server := range s.Servers {
		if last := cmp.Or(server.Last, lastAdded[server.Name]); last.Before(oldest) {
			s.Reasons = append(s.Reasons, fmt.Sprintf("server %q has been silent since %s; check that its log still reaches the export",
				server.Name, last.Format(time.RFC3339)))
		}
	}
	if owed := int(s.PendingCheckpoints); 0 < owed && owed <= len(runs) && runs[len(runs)-owed].Manifest.CreatedAt.Before(oldest) {
		s.Reasons = append(s.Reasons, fmt.Sprintf("checkpoint %d is still not registered; run trailctl register", len(runs)-owed+1))
	}
}

// checkKeys opens the first entry in each run.
func (s *State) checkKeys(runs []*vault.Run, keys *vault.Keyring) error {
	s.RunsOpened = new(int)
	var lacking []seal.PublicKey
	shut := map[seal.PublicKey][]int{}
	for _, run := range runs {
		holder := run.Manifest.Holder
		if keys.Holds(run) {
			if err := openFirst(run, keys); err != nil {
				return run.Damaged(err)
			}
			*s.RunsOpened++
			continue
		}
		if shut[holder] = append(shut[holder], run.Number); len(shut[holder]) == 1 {
			lacking = append(lacking, holder)
		}
	}
	for _, holder := range lacking {
		numbers := shut[holder]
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
	if entries[0].Kind != event.Other {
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
