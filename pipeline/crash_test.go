package pipeline_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"trailctl/internal/disk"
	"trailctl/internal/event"
	"trailctl/internal/order"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/pipeline"
	"trailctl/reconcile"
	"trailctl/seal"
)

// A fault strikes one file operation of a run.
type fault struct {
	name      string
	err       error
	lasts     func(disk.Op) bool // whether a later operation fails too
	kills     bool
	dropData  bool // what was written and not synced is lost
	dropNames bool // and so are the names that were not
}

var faults = []fault{
	{name: "I/O error", err: syscall.EIO, lasts: func(disk.Op) bool { return false }},
	{name: "disk full", err: syscall.ENOSPC, lasts: func(op disk.Op) bool { return op.Kind == "write" || op.Kind == "create" || op.Kind == "mkdir" }},
	{name: "kill", err: errors.New("killed"), kills: true},
	{name: "power cut, names kept", err: errors.New("killed"), kills: true, dropData: true},
	{name: "power cut", err: errors.New("killed"), kills: true, dropData: true, dropNames: true},
}

// A failingDisk fails operation number at, and remembers what is not yet durable.
type failingDisk struct {
	fault
	at   int
	kill func()

	mu       sync.Mutex
	count    int
	unsynced map[string]bool    // files
	replaced map[disk.Op][]byte // what a rename took the place of
	unlisted []disk.Op          // names whose folder was not synced since
}

func (d *failingDisk) before(op disk.Op) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.count++
	if d.count == d.at || d.count > d.at && (d.kills || d.lasts(op)) {
		if d.kills {
			d.kill()
		}
		return d.err
	}
	switch _, err := os.Lstat(op.Path); op.Kind {
	case "write":
		d.unsynced[op.Path] = true
	case "sync":
		delete(d.unsynced, op.Path)
	case "create", "mkdir":
		if err != nil {
			d.unlisted = append(d.unlisted, disk.Op{To: op.Path})
		}
	case "link", "rename":
		if old, err := os.ReadFile(op.To); err == nil {
			d.replaced[op] = old
		}
		for path := range d.unsynced {
			if rest, inside := strings.CutPrefix(path, op.Path); inside {
				d.unsynced[op.To+rest] = true
			}
		}
		for i, name := range d.unlisted {
			if rest, inside := strings.CutPrefix(name.To, op.Path+"/"); inside {
				d.unlisted[i].To = filepath.Join(op.To, rest)
			}
		}
		d.unlisted = append(d.unlisted, op)
	case "syncdir":
		d.unlisted = slices.DeleteFunc(d.unlisted, func(name disk.Op) bool { return filepath.Dir(name.To) == op.Path })
	}
	return nil
}

// reboot loses what the fault says is lost. A file may be gone already.
func (d *failingDisk) reboot() {
	if d.dropData {
		for path := range d.unsynced {
			_ = os.Truncate(path, 0)
		}
	}
	if d.dropNames {
		for _, name := range slices.Backward(d.unlisted) {
			if name.Kind == "rename" {
				_ = os.Rename(name.To, name.Path)
				if old, had := d.replaced[name]; had {
					_ = os.WriteFile(name.To, old, 0o600)
				}
			} else {
				_ = os.RemoveAll(name.To)
			}
		}
	}
}

// night is "backfill --init".
func (s *site) night(ctx context.Context, log string) (pipeline.Result, error) {
	if err := s.init(); err != nil && !errors.Is(err, pipeline.ErrExists) {
		return pipeline.Result{}, err
	}
	return pipeline.Backfill(ctx, s.options(log))
}

func TestEveryFileOperationCanFail(t *testing.T) {
	for _, earlier := range []int{0, 2} { // calls in the vault beforehand
		for _, f := range faults {
			if testing.Short() && (earlier == 0 || !f.dropNames) {
				continue
			}
			t.Run(fmt.Sprintf("%s after %d calls", f.name, earlier), func(t *testing.T) {
				at := 1
				for struck := true; struck && !t.Failed(); at++ {
					t.Run(fmt.Sprint(at), func(t *testing.T) { struck = strike(newSite(t), f, at, earlier) })
				}
				if at < 20 {
					t.Errorf("a run has only %d file operations", at)
				}
			})
		}
	}
}

// strike fails one operation of a run, and reports whether the run had that many.
func strike(s *site, f fault, at, earlier int) bool {
	const total = 5
	log := calls(0, total) + ping(total)
	if earlier > 0 {
		_, err := s.night(context.Background(), calls(0, earlier))
		s.check(err)
	}
	ctx, kill := context.WithCancel(context.Background())
	defer kill()
	d := &failingDisk{fault: f, at: at, kill: kill, unsynced: map[string]bool{}, replaced: map[disk.Op][]byte{}}
	disk.Before = d.before
	result, err := s.night(ctx, log)
	disk.Before = nil
	d.reboot()

	state, stateErr := pipeline.Status(pipeline.StatusOptions{Vault: s.vault})
	switch {
	case stateErr != nil && (earlier > 0 || errors.Is(stateErr, pipeline.ErrDamaged) || err == nil):
		s.Fatalf("after %v: %v", err, stateErr)
	case state.Calls != int64(earlier) && state.Calls != total, result.Checkpoint > 0 && state.Calls != total:
		s.Fatalf("after %v the vault has %d calls, and the run said %+v", err, state.Calls, result)
	case err == nil && len(result.Reasons) == 0:
		s.holdsExactly(log)
	}
	s.opensAllThatIsRegistered()

	_, err = s.night(context.Background(), log)
	s.check(err)
	s.holdsExactly(log)
	return d.count >= at
}

func (s *site) opensAllThatIsRegistered() {
	var receipts []byte
	for _, request := range s.registry.Requests() {
		var sent struct{ Commitments struct{ Root string } }
		if request.Method != http.MethodPost || json.Unmarshal(request.Body, &sent, json.MatchCaseInsensitiveNames(true)) != nil {
			continue
		}
		if receipts == nil {
			receipts = s.receipts()
		}
		if sent.Commitments.Root == "" || !bytes.Contains(receipts, []byte(`"root":"`+sent.Commitments.Root+`"`)) {
			s.Fatalf("the vault cannot open what was registered: %s", request.Body)
		}
	}
}

// eachFault runs try with each file operation failing in turn, until try says that it had no such operation.
func eachFault(t *testing.T, try func(t *testing.T, d *failingDisk, ctx context.Context)) {
	for _, f := range []fault{faults[1], faults[4]} {
		stride := 1
		if testing.Short() {
			stride = 11
		}
		for at, struck := 1, true; struck && !t.Failed(); at += stride {
			t.Run(fmt.Sprint(f.name, " at ", at), func(t *testing.T) {
				ctx, kill := context.WithCancel(context.Background())
				defer kill()
				d := &failingDisk{fault: f, at: at, kill: kill, unsynced: map[string]bool{}, replaced: map[disk.Op][]byte{}}
				try(t, d, ctx)
				struck = d.count >= at
			})
		}
	}
}

func (d *failingDisk) during(work func()) {
	disk.Before = d.before
	defer func() { disk.Before = nil }()
	work()
	d.reboot()
}

func TestEveryFileOperationOfAFollowCanFail(t *testing.T) {
	eachFault(t, func(t *testing.T, d *failingDisk, ctx context.Context) {
		f, call := newFollowed(t), logForms[1].call // with no times, so that only positions keep calls apart
		f.append(f.log, call(0))
		f.tick()
		f.append(f.log, call(1))
		d.during(func() { _, _ = f.follower.Tick(ctx), f.follower.Maintain(ctx) })
		if d.kills {
			f.stop()
		}
		f.append(f.log, call(2))
		f.tick()
		f.check(f.follower.Maintain(context.Background()))
		if h := f.follower.Health(); f.calls() != 3 || !h.IsDone() {
			t.Fatalf("%d calls, %+v, %q", f.calls(), h, f.said)
		}
		f.opensAllThatIsRegistered()
	})
}

func TestEveryFileOperationOfAnOrderCanFail(t *testing.T) {
	for kind, draft := range map[trail.OrderKind]func(*order.Draft) error{
		trail.Erase: func(d *order.Draft) error {
			return d.Erase(context.Background(), order.Choice{Has: func(e *event.Entry) bool { return e.Record.Server == "s0" }})
		},
		trail.Prune: func(d *order.Draft) error { return d.Prune(time.Hour) },
	} {
		eachFault(t, func(t *testing.T, d *failingDisk, ctx context.Context) {
			s := newSite(t)
			s.check(s.init())
			s.registry.SetTime(time.Now().Add(-2 * time.Hour))
			s.backfill(calls(0, 3))
			s.registry.SetTime(time.Now())
			signed := s.sign(draft)
			d.during(func() { _, _ = pipeline.Apply(ctx, s.options(""), signed) })
			if totals := s.reconcile(calls(0, 3)).Totals; totals.Intact != 3 && totals.Erased+totals.Unverified != 2 && totals.Uncovered != 3 {
				t.Fatalf("the %s is half done: %+v", kind, totals)
			}
			result, err := pipeline.Apply(context.Background(), s.options(""), signed)
			s.check(err)
			totals, files := s.reconcile(calls(0, 3)).Totals, slices.Collect(maps.Keys(s.files()))
			left := slices.ContainsFunc(files, func(name string) bool {
				return strings.HasSuffix(name, "packs.pending") || kind == trail.Prune && strings.HasSuffix(name, ".parquet")
			})
			if result.Checkpoint != 2 || len(result.Reasons) > 0 || left || totals.Erased != 2 && totals.Uncovered != 3 {
				t.Fatalf("%+v, %+v, %q", result, totals, files)
			}
		})
	}
}

func (s *site) sign(fill func(*order.Draft) error) *order.File {
	v, err := vault.Open(s.vault)
	s.check(err)
	defer v.Close()
	draft, err := order.New(v.Vault, []seal.PrivateKey{s.key()}, "test")
	s.check(err)
	defer draft.Close()
	var file bytes.Buffer
	s.check(cmp.Or(fill(draft), draft.Sign(context.Background(), &file)))
	signed, err := order.Read(bytes.NewReader(file.Bytes()), int64(file.Len()))
	s.check(err)
	return signed
}

func (s *site) reconcile(log string) reconcile.Summary {
	summary, err := reconcile.Run(context.Background(), reconcile.Options{Vault: s.vault, Inputs: s.inputs(log), Trust: reconcile.Trust{Registry: s.registry.URL, Rate: 5000}}, nil)
	if s.check(err); summary.Result == reconcile.Tampered {
		s.Fatal(summary.Reasons)
	}
	return summary
}

func TestAVaultNeedsNoHardLinks(t *testing.T) {
	disk.Before = func(op disk.Op) error {
		if op.Kind == "link" {
			return syscall.EPERM
		}
		return nil
	}
	defer func() { disk.Before = nil }()
	s := newSite(t)
	opts := pipeline.InitOptions{Vault: s.vault}
	_, err := pipeline.Init(opts)
	s.check(err)
	key := s.key()
	s.check(os.RemoveAll(s.vault))
	_, err = pipeline.Init(opts)
	if s.check(err); s.backfill(calls(0, 2)).Added != 2 || s.key().Public() != key.Public() {
		t.Error("the run was not stored, or the key was replaced")
	}
}
