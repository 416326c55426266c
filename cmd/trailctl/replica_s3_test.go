package main

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"trailctl/commit"
	"trailctl/internal/lemma"
	"trailctl/internal/trail"
	"trailctl/pipeline"
)

func TestS3Replica(t *testing.T) {
	if testing.Short() {
		t.Skip("starts an S3 server")
	}
	address := startS3(t)
	admin := s3Client(t, address)
	if err := admin.SetBucketPolicy(t.Context(), s3Bucket, manualPolicy(t)); err != nil {
		t.Fatal(err)
	}
	t.Run("before Object Lock is enabled", func(t *testing.T) {
		t.Run("backfill", func(t *testing.T) { bucketWithoutLock(newS3Lab(t, address)) })
	})
	if err := cmp.Or(admin.EnableVersioning(t.Context(), s3Bucket), admin.SetObjectLockConfig(t.Context(), s3Bucket, nil, nil, nil)); err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]func(*s3Lab){
		"intruder": intruderInBucket, "outage": bucketOutage, "scope": scopedDownloads,
		"unregistered runs": unregisteredRuns, "erased and retained": erasedUnderLock, "erased and removed": erasedOnceUnlocked,
		"pruned": prunedOnceUnlocked,
	} {
		t.Run(name, func(t *testing.T) { test(newS3Lab(t, address)) })
	}
}

func intruderInBucket(l *s3Lab) {
	l.keygen("issuer.key")
	signed := []string{"--issuer-key", "issuer.key"}
	signer := decodeJSON[pipeline.Result](l.lab, l.backfill(l.calls(0, 5), append(signed, "--json")...).stdout).Signer
	l.backfill(l.calls(5, 10), append(signed, "--replica", l.replica, "--lock", "1h")...)

	// A forged run 3 comes before the true run 3, and so does rubbish under the key of its pack.
	l.copyVault("fork")
	l.unregistered("fork", l.calls(100, 103), signed...)
	l.down.Store(true)
	l.must(3, append([]string{"backfill", "--vault", "vault", "--checkpoint-only", l.write("night", l.calls(10, 15))}, signed...)...)
	l.down.Store(false)
	first := fmt.Sprintf("%s/entries/000/000003/%x.pack", l.prefix+l.trail, sha256.Sum256([]byte(l.read("vault/runs/000003/0001.events"))))
	l.put(first, []byte("written first"))
	l.must(0, "register", "--vault", "vault")
	if n := len(l.versions(first)); n != 2 {
		l.Fatalf("%s has %d versions, want the intruder's and the true one", first, n)
	}
	l.initVault("other", "--replica", l.replica)
	l.must(0, "backfill", "--vault", "other", "--checkpoint-only", "night")

	// The intruder has the API key too, and registers a checkpoint far ahead.
	far, cid := trail.ID(l.trail).Locate(999999999)
	l.check(l.registry.File.Register(l.Context(), lemma.Document{DocHash: far, CID: cid, Root: commit.Hash{31: 1}, Issuer: "intruder", Subject: "forged"}))

	l.remove("vault")
	for _, info := range l.versions(l.trail) {
		if err := l.client.RemoveObject(l.Context(), s3Bucket, info.Key, minio.RemoveObjectOptions{VersionID: info.VersionID}); err == nil && info.Key != first {
			l.Fatalf("%s was not locked", info.Key)
		}
		// A run's object still matches its root with another signature.
		l.put(info.Key, regexp.MustCompile(`"signature":"0x.{8}`).ReplaceAll(l.get(l.versions(info.Key)[0]), []byte(`"signature":"0x00000000`)))
		l.put(info.Key, []byte("overwritten"))
		l.check(l.client.RemoveObject(l.Context(), s3Bucket, info.Key, minio.RemoveObjectOptions{}))
	}
	for _, key := range []string{"checkpoints/000/000004-", "checkpoints/999999/999999999-", "pruned/000003"} {
		if strings.HasSuffix(key, "-") {
			key += strings.Repeat("0", 63) + "1.tar"
		}
		l.put(l.prefix+l.trail+"/"+key, []byte("forged"))
	}

	tampered := slices.Concat(l.calls(0, 3), l.calls(12, 15))
	l.onReplica(l.replica, 1, each("missing", 3, 12), tampered, "--signer", signer)
	l.onReplica(l.replica, 0, nil, l.calls(0, 15), "--signer", signer)
	l.says(l.must(2, "export", "--vault", l.replica).stderr, "several trails")
	l.says(l.must(2, "export", "--vault", l.replica+"/"+l.trail).stderr, "--registry")
	l.says(l.must(0, "export", "--vault", l.replica, "--registry", l.registry.URL, "--trail", l.trail, "--key", "vault.key").stderr, "15 receipts")

	l.must(0, l.trusting("restore", "--from", l.replica, "--vault", "vault", "--signer", signer)...)
	l.reconcile(1, each("missing", 3, 12), tampered, "--signer", signer)
	l.says(l.backfill(l.calls(10, 20), signed...).stderr, "Copied 1 run ")
	l.onReplica(l.replica, 0, nil, l.calls(0, 20), "--signer", signer)
}

func bucketOutage(l *s3Lab) {
	l.down.Store(true)
	got := l.must(3, "backfill", "--vault", "vault", "--replica", l.replica, "--lock", "1h", "--checkpoint-only", "--json", l.write("night", l.calls(0, 5)))
	if result := decodeJSON[pipeline.Result](l.lab, got.stdout); result.Replica.Pending != 1 || result.Upload.Checkpoints != 1 || len(result.Reasons) != 1 {
		l.Errorf("the outage should hold up the copy alone: %s", got.stdout)
	}
	if state := l.status(0); state.PendingReplica != 1 || state.Pending != 1 || state.Replica != l.replica || state.LockSeconds != 3600 {
		l.Errorf("status: %+v", state)
	}
	l.says(l.must(3, "status", "--vault", "vault", "--max-age", "1ms").stderr, "run 1 is still not in the replica")
	l.onReplica(l.replica, 2, nil, l.calls(0, 5))

	l.down.Store(false)
	l.says(l.must(0, "register", "--vault", "vault").stderr, "Copied 1 run")
	if asked := l.asked(func() { l.must(0, "register", "--vault", "vault") }); asked != "" || l.status(0).Pending != 0 {
		l.Errorf("with nothing owed, the bucket was asked:\n%s", asked)
	}
	l.onReplica(l.replica, 0, nil, l.calls(0, 5))
	l.says(l.must(2, "backfill", "--vault", l.replica, "--init", "night").stderr, "can only be read")

	// Being refused is no finding.
	l.env = append(l.env, "AWS_ACCESS_KEY_ID=writer")
	l.says(l.must(2, l.trusting("reconcile", "--vault", l.replica)...).stderr, "Access Denied")
}

func bucketWithoutLock(l *s3Lab) {
	l.says(l.must(2, "init", "--vault", "other", "--registry", l.registry.URL, "--replica", l.replica, "--lock", "1d").stderr, "with Object Lock enabled")
	l.says(l.must(2, "backfill", "--vault", "vault", "--replica", l.replica, "--lock", "1d", l.write("night", l.calls(0, 5))).stderr, "cannot lock")
	if l.exists("other") || l.exists("other.key") || l.status(0).Checkpoints != 0 || len(l.versions("")) != 0 {
		l.Error("something was stored")
	}
	l.backfill(l.calls(0, 5), "--replica", l.replica)
	l.onReplica(l.replica, 0, nil, l.calls(0, 5))

	// With no versions, what is overwritten is gone, and that must show.
	l.put(l.versions(".parquet")[0].Key, []byte("gone"))
	l.says(l.must(1, l.trusting("reconcile", "--vault", l.replica, "night")...).stdout, "no true version")
}

func scopedDownloads(l *s3Lab) {
	const runs, calls = 34, 3
	l.backfill(l.calls(0, 3000), "--replica", l.replica)
	for run := range runs {
		l.backfill(l.calls(3000+run*calls, 3000+(run+1)*calls))
	}
	check := func(from, to int) string {
		return l.asked(func() {
			l.onReplica(l.replica, 0, nil, l.calls(from, to), "--since", stamp(l.at(from)), "--until", stamp(l.at(to)), "--trust-before", "now")
		})
	}
	// One summary stands for runs 17 to 31. The comparison reads ahead among the rows of the scope's run.
	for run, scope := range map[int][2]int{1: {1500, 1510}, runs + 1: {3099, 3102}} {
		asked := check(scope[0], scope[1])
		elsewhere := strings.Count(asked, "/entries/") - strings.Count(asked, fmt.Sprintf("/entries/000/%06d/", run))
		if packs, objects := strings.Count(asked, ".pack"), strings.Count(asked, ".tar"); elsewhere != 0 || packs != 1 || objects != runs+1-15 {
			l.Errorf("a scope within one block of run %d took %d packs, %d runs and %d objects of other runs:\n%s", run, packs, objects, elsewhere, asked)
		}
	}
}

func unregisteredRuns(l *s3Lab) {
	l.backfill(l.calls(0, 5), "--replica", l.replica, "--lock", "1h")
	l.copyVault("fork")
	l.unregistered("vault", l.calls(5, 10))
	before := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(before))
	l.unregistered("fork", l.calls(100, 105))
	l.remove("vault")

	l.says(l.must(3, l.trusting("reconcile", "--vault", l.replica)...).stdout, "claim to be run 2")
	l.says(l.must(3, l.trusting("restore", "--from", l.replica, "--vault", "cautious")...).stderr, "Restored 1 run ")
	l.says(l.must(0, l.trusting("restore", "--from", l.replica, "--vault", "vault", "--trust-before", stamp(before))...).stderr, "Restored 2 runs")
	l.must(0, "register", "--vault", "vault")
	l.onReplica(l.replica, 0, nil, l.calls(0, 10))
}

// mayDelete makes the binary the administrator, as SeaweedFS does not honour the policy's statement for orders.
func (l *s3Lab) mayDelete() { l.env = append(l.env, "AWS_ACCESS_KEY_ID=admin") }

func erasedUnderLock(l *s3Lab) {
	l.mayDelete()
	l.backfill(l.calls(0, 5), "--replica", l.replica, "--lock", "1h")
	l.says(l.order(2, "erase", "--vault", l.replica, "--key", "vault.key", "--match", "secret-2", "--yes").stderr, "add --out")
	l.order(0, "erase", "--vault", l.replica, "--key", "vault.key", "--match", "secret-2", "--yes", "--out", "order")
	l.says(l.apply(3, "order").stderr, "keeps the erased data under its lock until")
	until := decodeJSON[pipeline.Result](l.lab, l.backfill(l.calls(5, 6), "--json").stdout).Replica.RetainedUntil
	if left := time.Until(until); left < 55*time.Minute || left > 61*time.Minute {
		l.Errorf("a lock of an hour retains the erased call until %v", until)
	}
	if asked := l.asked(func() { l.says(l.must(0, "register", "--vault", "vault").stderr, "keeps erased data until") }); asked != "" {
		l.Errorf("before the lock ended, the bucket was asked:\n%s", asked)
	}
	l.showsAllBut(l.replica, 6, 2)
	l.must(0, l.trusting("restore", "--from", l.replica, "--vault", "restored")...)
	l.holdsNoTraceOf("restored", 2)
}

func erasedOnceUnlocked(l *s3Lab) {
	l.mayDelete()
	l.backfill(l.calls(0, 5), "--replica", l.replica, "--lock", "2s")
	old := l.versions("/entries/")
	l.erase(1, 2)
	until := decodeJSON[pipeline.Result](l.lab, l.backfill(l.calls(5, 6), "--json").stdout).Replica.RetainedUntil
	time.Sleep(time.Until(until.Add(time.Second)))
	if sent := decodeJSON[pipeline.Sent](l.lab, l.must(0, "register", "--vault", "vault", "--json").stdout); !sent.Replica.RetainedUntil.IsZero() {
		l.Errorf("still retained: %+v", sent)
	}
	for _, info := range old {
		if len(l.versions(info.Key)) > 0 {
			l.Errorf("%s is still there", info.Key)
		}
	}
	l.showsAllBut(l.replica, 6, 2)
}

func prunedOnceUnlocked(l *s3Lab) {
	l.mayDelete()
	l.registry.SetTime(l.at(10))
	l.backfill(l.calls(0, 5), "--replica", l.replica, "--lock", "8s")
	unlocked := time.Now().Add(9 * time.Second)
	l.registry.SetTime(time.Time{})
	l.order(0, "prune", "--keep", "1h", "--yes", "--key", "vault.key")
	time.Sleep(time.Until(unlocked))
	l.backfill(l.calls(20, 25))
	if old, recent := l.versions("/entries/000/000001/"), l.versions("/entries/000/000003/"); len(old) != 0 || len(recent) != 2 {
		l.Errorf("the replica has %d objects of the pruned run, and %d of the new one", len(old), len(recent))
	}
	l.onReplica(l.replica, 0, nil, l.calls(20, 25), "--trust-before", "now")
}
