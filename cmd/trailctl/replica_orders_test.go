package main

import (
	"cmp"
	"crypto/sha256"
	"encoding/json/v2"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"trailctl/internal/event"
	"trailctl/internal/keyfile"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/seal"
)

// addOrder adds an order to the vault, signed with its own key, and leaves it to be carried out.
func (l *lab) addOrder(v *vault.Folder, terms trail.Terms, targets, packs []byte) {
	key, err := keyfile.Read(l.path("vault.key"))
	l.check(err)
	head := v.Head()
	terms.Trail, terms.Previous, terms.Targets = v.Settings.Trail, head.Checkpoint.Statement.LatestOrder(), sha256.Sum256(targets)
	terms.Reason, terms.SignedAt = "a test", time.Now().UTC()
	order, err := terms.Sign(key)
	l.check(err)
	w, err := v.NewRun()
	l.check(err)
	defer w.Close()
	for name, content := range map[string][]byte{vault.TargetsFile: targets, vault.PacksFile: packs} {
		if name == vault.TargetsFile || terms.Kind == trail.Erase {
			file, err := w.Create(name)
			l.check(err)
			_, err = file.Write(content)
			l.check(cmp.Or(err, file.Finish()))
		}
	}
	l.check(w.SetOrder(order))
	m := head.Manifest
	_, err = w.Commit(trail.Manifest{CreatedAt: time.Now().UTC(), Holder: m.Holder, DataKey: m.DataKey, Replica: m.Replica, Reading: m.Reading}, nil)
	l.check(err)
}

// erase orders one call of a run's first pack erased.
func (l *lab) erase(number int, seq int64) {
	v, err := vault.Open(l.path("vault"))
	l.check(err)
	defer v.Close()
	key, err := keyfile.Read(l.path("vault.key"))
	l.check(err)
	erasure := trail.Erasure{Run: number, Kind: event.Call}
	b, err := v.BlockAt(erasure)
	l.check(err)
	entries, err := b.Read()
	l.check(err)
	events, err := b.OpenPack(0, vault.NewKeyring([]seal.PrivateKey{key}))
	l.check(err)
	events[seq] = trail.Events{}
	var plain []byte
	for _, e := range events {
		plain = e.Append(plain)
	}
	packed, err := trail.Compress(nil, plain)
	l.check(err)
	padded := make([]byte, b.Packs[0].Bytes-seal.Overhead)
	copy(padded, packed)
	sealer, err := seal.NewSealer(b.Run().Manifest.DataKey.Public)
	l.check(err)
	sealed := sealer.Seal(nil, padded)
	erasure.Entries = []trail.Remains{trail.RemainsOf(&entries[seq])}
	erasure.Packs = []trail.Replacement{{Used: int64(len(packed)), SHA256: sha256.Sum256(sealed)}}
	line, err := json.Marshal(erasure)
	l.check(err)
	l.addOrder(v, trail.Terms{Kind: trail.Erase, Count: 1}, append(line, '\n'), sealed)
}

// showsAllBut demands the first calls of a vault or a replica, with their events, but for the erased ones.
func (l *lab) showsAllBut(address string, calls int, erased ...int) {
	l.Helper()
	receipts := l.must(0, "export", "--vault", address, "--key", "vault.key").stdout
	for _, i := range erased {
		if strings.Contains(receipts, fmt.Sprint("tool-", i)) {
			l.Errorf("%s shows the erased call %d", address, i)
		}
	}
	if got := strings.Count(receipts, "\n"); got != calls-len(erased) {
		l.Errorf("%s gave %d receipts, want %d", address, got, calls-len(erased))
	}
}

// holdsNoTraceOf demands that a vault's first block is stored as its orders leave it, and not only read so.
func (l *lab) holdsNoTraceOf(name string, erased ...int) {
	l.Helper()
	v, err := vault.Open(l.path(name))
	l.check(err)
	defer v.Close()
	b, err := v.BlockAt(trail.Erasure{Run: 1})
	l.check(err)
	rows, err := v.Store().Rows(b, true)
	l.check(err)
	for _, i := range erased {
		if rows[i].Record.Tool != "" || len(rows[i].Sealed) > 0 {
			l.Errorf("%s stores the erased call %d", name, i)
		}
	}
	forms, err := b.PackForms(0)
	l.check(err)
	if _, form, err := b.SealedPack(0); err != nil || form != forms[len(erased)] {
		l.Errorf("%s stores a pack from before an order: %v", name, err)
	}
}

func TestReplicaFollowsErasures(t *testing.T) {
	l := newLab(t, "--replica", "copy")
	l.backfill(l.calls(0, 8))
	old := l.filesIn("copy/" + l.trail + "/entries/000/000001")
	l.erase(1, 2)
	l.says(l.must(3, "register", "--vault", "vault").stderr, "not yet carried out")
	l.showsAllBut("copy", 8)
	l.backfill(l.calls(0, 8))
	l.must(0, "erase", "--vault", "vault", "--key", "vault.key", "--reason", "a test", "--match", "secret-5", "--yes")
	l.backfill(l.calls(0, 8))
	now := l.filesIn("copy/" + l.trail + "/entries/000/000001")
	if len(now) != 2 || l.exists(old[0]) || l.exists(old[1]) {
		t.Errorf("before the orders the replica had %v, and now it has %v", old, now)
	}
	l.showsAllBut("copy", 8, 2, 5)
	l.must(0, l.trusting("restore", "--from", "copy", "--vault", "restored")...)
	l.holdsNoTraceOf("restored", 2, 5)

	// A replica that is named only now never gets the erased calls.
	l.backfill(l.calls(0, 8), "--replica", "second")
	l.showsAllBut("second", 8, 2, 5)
	if got := l.filesIn("second/" + l.trail + "/entries"); len(got) != 2 {
		t.Errorf("the new replica has %v", got)
	}
}

func TestReplicaFollowsPruning(t *testing.T) {
	l := newLab(t, "--replica", "copy")
	l.registry.SetTime(l.at(10))
	l.backfill(l.calls(0, 5))
	l.registry.SetTime(time.Time{})
	l.backfill(l.calls(20, 25))

	// The replica's word is not enough.
	l.check(os.MkdirAll(l.path("copy/"+l.trail+"/pruned"), 0o700))
	l.write("copy/"+l.trail+"/pruned/000002", nil)
	l.showsAllBut("copy", 10)
	l.remove("copy/" + l.trail + "/pruned")

	v, err := vault.Open(l.path("vault"))
	l.check(err)
	l.addOrder(v, trail.Terms{Kind: trail.Prune, KeepSeconds: 3600}, nil, nil)
	v.Close()
	l.backfill(l.calls(20, 25))
	if left := l.filesIn("copy/" + l.trail + "/entries"); len(left) != 2 || !strings.Contains(left[0], "/000002/") {
		t.Errorf("after the prune the replica has %v", left)
	}
	l.showsAllBut("copy", 5)
	l.onReplica("copy", 0, nil, l.calls(20, 25), "--trust-before", "now") // which an order by the vault's own key needs

	l.remove("vault")
	l.must(0, l.trusting("restore", "--from", "copy", "--vault", "vault")...)
	if state := l.status(0); state.Pruned != 1 || state.Calls != 5 || state.Pending != 0 || l.exists("vault/runs/000001/0001.index.json") {
		t.Errorf("restored: %+v", state)
	}
	l.backfill(l.calls(20, 30), "--replica", "second")
	l.onReplica("second", 0, nil, l.calls(20, 30), "--trust-before", "now")
}
