package main

import (
	"crypto/sha256"
	"encoding/json/v2"
	"strings"
	"testing"
	"time"

	"trailctl/internal/keyfile"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

// storeOrder signs an order, whose target is made from the first block of run 2, and adds and registers it.
func (l *lab) storeOrder(terms trail.Terms, target func([]trail.Entry) any) {
	l.Helper()
	v, err := vault.Open(l.path("vault"))
	l.check(err)
	defer v.Close()
	var targets []byte
	if target != nil {
		block, err := v.BlockAt(trail.Erasure{Run: 2})
		l.check(err)
		entries, err := block.Read()
		l.check(err)
		targets, err = json.Marshal(target(entries))
		l.check(err)
		targets = append(targets, '\n')
	}
	key, err := keyfile.Read(l.path("vault.key"))
	l.check(err)
	head := v.Head()
	terms.Trail, terms.Previous, terms.Targets = v.Settings.Trail, head.Checkpoint.Statement.LatestOrder(), sha256.Sum256(targets)
	order, err := terms.Sign(key)
	l.check(err)
	w, err := v.NewRun()
	l.check(err)
	defer w.Close()
	file, err := w.Create(vault.TargetsFile)
	l.check(err)
	_, err = file.Write(targets)
	l.check(err)
	l.check(file.Finish())
	l.check(w.SetOrder(order))
	_, err = w.Commit(trail.Manifest{CreatedAt: time.Now(), Holder: head.Manifest.Holder, DataKey: head.Manifest.DataKey, CheckpointOnly: true}, nil)
	l.check(err)
	l.must(0, "register", "--vault", "vault")
}

func TestSearchesAndProofsHonourOrders(t *testing.T) {
	l := newLab(t)
	l.registry.SetTime(l.at(100))
	l.backfill(l.calls(0, 3))
	l.registry.SetTime(l.at(7000))
	l.backfill(l.calls(3, 6))
	l.backfill(l.calls(6, 9))
	l.storeOrder(trail.Terms{Kind: trail.Erase, Count: 1}, func(entries []trail.Entry) any {
		return trail.Erasure{Run: 2, Entries: []trail.Remains{trail.RemainsOf(&entries[1])}}
	})
	l.says(l.search(0, found(0, 1, 2, 3, 5, 6, 7, 8), "--match", "secret", "--key", "vault.key").stderr, "Erased by an order")
	l.says(l.bothSay(3, "erased", l.prove(3, 3, 8, "--actor", "agent:1")), "erased: 1")
	if strings.Contains(l.recovered(), "tool-4") {
		t.Error("an erased call is recovered")
	}
	l.storeOrder(trail.Terms{Kind: trail.Prune, KeepSeconds: 3600}, nil)
	l.backfill(l.calls(9, 10))
	l.says(l.search(0, found(3, 5, 6, 7, 8, 9)).stderr, "pruned")
	l.search(3, found(3), "--until", stamp(l.at(4)))
	l.says(l.bothSay(3, "pruned", l.prove(3, 0, 2)), "pruned")
	l.bothSay(0, "after", l.prove(0, 6, 9, "--actor", "agent:1"))
	l.recovered()
}
