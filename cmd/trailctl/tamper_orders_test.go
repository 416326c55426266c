package main

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json/v2"
	"fmt"
	"os"
	"slices"
	"testing"

	"trailctl/internal/keyfile"
	"trailctl/internal/lemma"
	"trailctl/internal/order"
	"trailctl/internal/registry"
	"trailctl/internal/registry/registrytest"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/seal"
)

// A forger has the vault, the API key and a trailctl that checks nothing, but no holder's key.
type forger struct {
	*lab
	own     seal.PrivateKey
	targets string // that would explain the deletion
}

// addRun adds and registers a run, with an order if one is given.
func (f *forger) addRun(order *trail.Order, targets string, edit func(*trail.Manifest)) {
	v, err := vault.Open(f.path("vault"))
	f.check(err)
	defer v.Close()
	w, err := v.NewRun()
	f.check(err)
	defer w.Close()
	if order != nil {
		file, err := w.Create(vault.TargetsFile)
		f.check(err)
		_, err = file.Write([]byte(targets))
		f.check(cmp.Or(err, file.Finish(), w.SetOrder(order)))
	}
	head := v.Head().Manifest
	manifest := trail.Manifest{CreatedAt: head.CreatedAt, Holder: head.Holder, DataKey: head.DataKey}
	if edit != nil {
		edit(&manifest)
	}
	run, err := w.Commit(manifest, nil)
	f.check(err)
	f.register(run)
}

func (f *forger) register(run *vault.Run) {
	to, err := registry.Open(f.registry.URL, registry.Options{APIKey: registrytest.APIKey, Rate: 5000})
	f.check(err)
	document := lemma.Document{Root: run.Checkpoint.Root, Issuer: "forger", Subject: "forger"}
	document.DocHash, document.CID = trail.ID(f.trail).Locate(run.Number)
	f.check(to.Register(f.Context(), document))
}

func (f *forger) head() *vault.Run {
	v, err := vault.Open(f.path("vault"))
	f.check(err)
	defer v.Close()
	return v.Head()
}

// sign signs terms as the next order.
func (f *forger) sign(key seal.PrivateKey, terms trail.Terms) *trail.Order {
	terms.Trail, terms.Previous, terms.Reason = cmp.Or(terms.Trail, trail.ID(f.trail)), f.head().Checkpoint.Statement.LatestOrder(), "routine"
	order, err := terms.Sign(key)
	f.check(err)
	return order
}

func (f *forger) explanation() trail.Terms {
	return trail.Terms{Kind: trail.Explain, Targets: sha256.Sum256([]byte(f.targets)), Count: 1}
}

func (f *forger) takeOver(m *trail.Manifest) {
	var err error
	m.DataKey, err = trail.NewDataKey([]seal.PublicKey{f.own.Public()})
	m.Holder = f.own.Public()
	f.check(err)
}

func (f *forger) orderIn(run int) (order *trail.Order) {
	f.check(json.Unmarshal([]byte(f.read(fmt.Sprintf("vault/runs/%06d/order.json", run))), &order))
	return order
}

func (f *forger) emptyFirstRun() {
	for _, name := range []string{"0001.parquet", "0001.events", "0001.index.json"} {
		f.remove("vault/runs/000001/" + name)
	}
	f.write("vault/pruned.json", []string{"1"})
}

// The trail has calls in runs 1 and 2, a short prune rule that was signed and never applied,
// and then orders: 3 explains, 4 erases, and 5 keeps runs for a year. The forger has deleted call 1.
func TestNoForgedOrderHidesADeletion(t *testing.T) {
	for name, attack := range map[string]func(f *forger){
		"signs with their own key": func(f *forger) { f.addRun(f.sign(f.own, f.explanation()), f.targets, nil) },
		"names a holder in a run": func(f *forger) {
			f.addRun(nil, "", f.takeOver)
			f.addRun(f.sign(f.own, f.explanation()), f.targets, nil)
		},
		"names a holder in an order": func(f *forger) {
			var m trail.Manifest
			f.takeOver(&m)
			f.addRun(f.sign(f.own, trail.Terms{Kind: trail.Rekey, DataKey: m.DataKey, Targets: sha256.Sum256(nil)}), "",
				func(next *trail.Manifest) { next.Holder, next.DataKey = m.Holder, m.DataKey })
			f.addRun(f.sign(f.own, f.explanation()), f.targets, nil)
		},
		"names a holder in the settings": func(f *forger) {
			f.replace("vault/vault.json", `"checkpointOnly"`, fmt.Sprintf(`"moreHolders":[%q],"checkpointOnly"`, f.own.Public()))
			f.addRun(f.sign(f.own, f.explanation()), f.targets, nil)
		},
		"widens stored targets":      func(f *forger) { f.append("vault/runs/000003/targets.jsonl", f.targets) },
		"replays with other targets": func(f *forger) { f.addRun(f.orderIn(3), f.targets, nil) },
		"keeps a signature for other terms": func(f *forger) {
			order := f.sign(f.own, f.explanation())
			order.Signature = f.orderIn(3).Signature
			f.addRun(order, f.targets, nil)
		},
		"moves an order from another trail": func(f *forger) {
			holder, err := keyfile.Read(f.path("holder.key"))
			f.check(err)
			terms := f.explanation()
			terms.Trail = trail.NewID()
			f.addRun(f.sign(holder, terms), f.targets, nil)
		},
		"widens an erasure": func(f *forger) { f.replace("vault/runs/000004/targets.jsonl", `"run":2`, `"run":1`) },
		"reorders": func(f *forger) {
			f.check(cmp.Or(os.Rename(f.path("vault/runs/000003"), f.path("aside")), os.Rename(f.path("vault/runs/000005"), f.path("vault/runs/000003")),
				os.Rename(f.path("aside"), f.path("vault/runs/000005"))))
		},
		"drops an order":             func(f *forger) { f.remove("vault/runs/000005") },
		"drops an order's targets":   func(f *forger) { f.remove("vault/runs/000003/targets.jsonl") },
		"prunes what the rule keeps": func(f *forger) { f.emptyFirstRun() },
		"shortens the rule": func(f *forger) {
			f.replace("vault/runs/000005/order.json", `"keepSeconds":31536000`, `"keepSeconds":1`)
			f.emptyFirstRun()
		},
		"applies a rule out of its turn": func(f *forger) {
			f.apply(2, "short")
			file, err := os.ReadFile(f.path("short"))
			f.check(err)
			signed, err := order.Read(bytes.NewReader(file), int64(len(file)))
			f.check(err)
			f.addRun(signed.Order, "", nil)
			f.emptyFirstRun()
		},
		"dates a run ahead": func(f *forger) {
			f.addRun(nil, "", func(m *trail.Manifest) { m.CreatedAt = m.CreatedAt.AddDate(2, 0, 0) })
			f.emptyFirstRun()
		},
	} {
		t.Run(name, func(t *testing.T) {
			if testing.Short() && len(name)%4 > 0 {
				t.Skip("one of many like it")
			}
			f := &forger{lab: newHeldLab(t)}
			var err error
			f.own, err = seal.GenerateKey()
			f.check(err)
			f.registry.SetTime(f.at(60))
			f.backfill(f.calls(0, 4))
			f.registry.SetTime(f.at(600))
			f.backfill(f.calls(4, 8))
			f.order(0, "prune", "--keep", "1s", "--yes", "--out", "short")
			log := without(f.calls(0, 8), `"tool-6"`)
			f.findings(1, log)
			f.order(0, "explain", "findings.jsonl")
			f.order(0, "erase", "--match", "secret-5", "--yes")
			f.order(0, "prune", "--keep", "365d", "--yes")
			f.findings(0, log)

			log = slices.Delete(log, 1, 2)
			f.findings(1, log)
			f.targets = fmt.Sprintf(`{"finding":%q}`+"\n", memberText(f.read("findings.jsonl"), "finding_id"))
			attack(f)
			for _, flags := range [][]string{nil, {"--trust-before", stamp(f.at(9000))}} {
				if totals := f.findings(1, log, flags...).Totals; totals.Corrupt == 0 || totals.Explained > 1 {
					t.Errorf("with %q: %+v", flags, totals)
				}
			}
		})
	}
}
