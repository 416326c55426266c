package main

import (
	"io/fs"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"
)

// trusting adds the lab's registry and trail to a command.
func (l *lab) trusting(args ...string) []string {
	return append(args, "--registry", l.registry.URL, "--trail", l.trail, "--rate", "5000")
}

// onReplica is reconcile with a replica as the vault.
func (l *lab) onReplica(address string, code int, want, log []string, flags ...string) {
	l.Helper()
	l.expect(code, want, slices.Concat([]string{"reconcile", "--vault", address, "--trail", l.trail, l.write("log", log)}, flags)...)
}

func (l *lab) copyVault(to string) { l.check(os.CopyFS(l.path(to), os.DirFS(l.path("vault")))) }

// unregistered adds a run that reaches the replica, and not the registry.
func (l *lab) unregistered(vault string, lines []string, flags ...string) {
	l.Helper()
	l.registry.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodGet {
			next.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	defer l.registry.Intercept(nil)
	l.says(l.must(2, slices.Concat([]string{"backfill", "--vault", vault, "--checkpoint-only", l.write("night", lines)}, flags)...).stderr, "Copied 1 run ")
}

func (l *lab) filesIn(folder string) (names []string) {
	l.check(fs.WalkDir(os.DirFS(l.dir), folder, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return names
}

func TestFolderReplica(t *testing.T) {
	l := newLab(t)
	for want, flags := range map[string][]string{
		"cannot lock":     {"--replica", "copy", "--lock", "1d"},
		"needs a replica": {"--lock", "1d"},
		"in the vault":    {"--replica", "vault/copy"},
		"neither":         {"--replica", "https://example.com/bucket"},
		"BUCKET/PREFIX":   {"--replica", "s3://key:secret@bucket"},
	} {
		l.says(l.must(2, append([]string{"backfill", "--vault", "vault", l.write("night", l.calls(0, 5))}, flags...)...).stderr, want)
	}
	l.backfill(l.calls(0, 5))
	l.says(l.backfill(l.calls(5, 10), "--replica", "copy").stderr, "Copied 2 runs")
	l.onReplica("copy", 1, each("missing", 0, 2), l.calls(2, 10))
	l.says(l.must(0, "status", "--vault", "copy/"+l.trail, "--key", "vault.key").stdout, "2 of 2 runs")
	if got, want := l.must(0, "export", "--vault", "copy").stdout, l.must(0, "export", "--vault", "vault").stdout; got != want {
		t.Errorf("the replica's receipts differ:\n%s", got)
	}
	for _, writer := range [][]string{{"backfill", "night"}, {"register"}, {"init"}, {"restore", "--from", "copy"}} {
		l.says(l.must(2, append(writer, "--vault", "copy")...).stderr, "can only be read")
	}

	// A disk that is not mounted is an outage, and an empty one is filled again.
	l.remove("copy")
	l.must(3, "backfill", "--vault", "vault", "night")
	l.check(os.Mkdir(l.path("copy"), 0o700))
	l.says(l.must(0, "register", "--vault", "vault").stderr, "Copied 3 runs")
	l.onReplica("copy", 0, nil, l.calls(0, 10))
}

func TestAReplicaIsSearchedAndProved(t *testing.T) {
	l := newLab(t, "--replica", "copy")
	l.backfill(l.calls(0, 6))
	l.remove("vault")
	l.says(l.must(0, l.trusting("search", "--vault", "copy", "--key", "vault.key", "--match", "secret-4")...).stdout, "tool-4")
	if got := l.must(0, l.trusting("recover", "--vault", "copy", "--key", "vault.key", "--out", "-")...).stdout; got != l.read("night") {
		t.Errorf("recovered:\n%s", got)
	}
	l.must(0, l.trusting("export", "--vault", "copy", "--complete", "--since", stamp(l.at(1)), "--until", stamp(l.at(4)), "--out", "proof.jsonl")...)
	l.must(0, l.trusting("verify", "proof.jsonl")...)
}

func TestReplicaThatLagsIsNoAlarm(t *testing.T) {
	l := newLab(t, "--replica", "copy")
	l.backfill(slices.Concat(l.calls(0, 2), l.calls(3, 5)))
	l.check(os.Rename(l.path("copy"), l.path("behind")))
	l.must(3, "backfill", "--vault", "vault", "--checkpoint-only", l.write("night", l.calls(0, 7)))
	l.says(l.must(3, l.trusting("reconcile", "--vault", "behind", "night")...).stdout, "does not have it yet")
	l.says(l.must(1, l.trusting("reconcile", "--vault", "behind", l.write("log", l.calls(1, 7)))...).stdout, "tool-0")
}

func TestEveryObjectOfAReplicaCounts(t *testing.T) {
	l := newLab(t, "--replica", "copy")
	l.registry.SetTime(l.at(100))
	l.backfill(l.calls(0, 5))
	l.backfill(l.calls(5, 10))
	l.write("log", l.calls(0, 10))
	objects := l.filesIn("copy")
	if len(objects) != 6 {
		t.Fatalf("the replica has %v", objects)
	}
	for i, name := range objects {
		whole, twin := l.read(name), l.read(objects[slices.IndexFunc(objects, func(other string) bool { return other != name && path.Ext(other) == path.Ext(name) })])
		if l.remove(name); i%2 == 0 {
			l.check(os.WriteFile(l.path(name), []byte(twin), 0o600))
		}
		l.says(l.must(1, l.trusting("reconcile", "--vault", "copy", "--format", "jsonl", "log")...).stdout, `"corrupt"`)
		// Without its last run, a replica gives a vault that is evidence still.
		l.must(1, l.trusting("restore", "--from", "copy", "--vault", "restored")...)
		if made := l.exists("restored"); made != strings.Contains(name, "/000002-") {
			t.Errorf("without %s, a vault was made: %v", name, made)
		}
		l.remove("restored")
		l.check(os.WriteFile(l.path(name), []byte(whole), 0o600))
	}
	l.onReplica("copy", 0, nil, l.calls(0, 10))
}

func TestRestoreSendsOnlyWhatTheRegistryLacks(t *testing.T) {
	l := newLab(t, "--replica", "copy")
	l.must(0, "backfill", "--vault", "vault", "--rate", "5000", l.write("night", l.calls(0, 30)))
	l.backfill(l.calls(30, 35))
	// The next run's checkpoint is registered, and none of its calls.
	l.registry.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if asked := l.registry.Requests(); r.Method == http.MethodGet || strings.Contains(string(asked[len(asked)-1].Body), "trailctl-checkpoint") {
			next.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	l.must(2, "backfill", "--vault", "vault", "--rate", "5000", l.write("night", l.calls(35, 42)))
	l.registry.Intercept(nil)
	l.remove("vault")
	l.must(0, l.trusting("restore", "--from", "copy", "--vault", "vault")...)
	got := l.must(0, "register", "--vault", "vault", "--rate", "5000").stderr
	l.says(got, "Registered 0 checkpoints and 7 calls")
	l.says(got, "Copied 0 runs")
	l.reconcile(0, nil, l.calls(0, 42), "--each")
	l.says(l.must(2, l.trusting("restore", "--from", "copy", "--vault", "vault")...).stderr, "not empty")
}

func TestRestoreAfterAnIntruderRegistered(t *testing.T) {
	l := newLab(t, "--replica", "copy")
	l.registry.SetTime(l.at(100))
	l.backfill(l.calls(0, 5))
	l.registry.SetTime(time.Time{})
	l.backfill(l.calls(200, 205))
	l.backfill(l.calls(205, 210))
	restore := func(code int, vault string) string {
		return l.must(code, l.trusting("restore", "--from", "copy", "--vault", vault, "--trust-before", stamp(l.at(150)))...).stderr
	}
	l.says(restore(0, "whole"), "2 runs had been registered")

	l.backfill(l.calls(205, 210), "--replica", "theirs")
	fourth := l.filesIn("theirs/" + l.trail + "/checkpoints")[3]
	l.check(os.Rename(l.path(fourth), l.path(swap(t, fourth, "theirs", "copy"))))
	l.says(restore(3, "diverted"), "changed the replica")

	l.remove("copy/" + l.trail + "/entries/000/000003")
	got := restore(3, "cut")
	l.says(got, "Restored 2 runs")
	l.says(got, "init --continues")
}

func TestRestoreCanBeKilled(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a second or two")
	}
	l := newLab(t, "--replica", "copy")
	for run := range 4 {
		l.backfill(l.calls(5*run, 5*run+5))
	}
	args := l.trusting("restore", "--from", "copy", "--vault", "vault")
	l.remove("vault")
	started := time.Now()
	l.must(0, args...)
	for i, whole := time.Duration(0), time.Since(started); i < 6; i++ {
		l.remove("vault")
		cmd := l.command(args...)
		l.check(cmd.Start())
		time.Sleep(whole * (3 + i) / 8)
		_, _ = cmd.Process.Kill(), cmd.Wait()
		if !l.exists("vault/vault.json") {
			l.must(0, args...)
		}
		if state := l.status(0); state.Calls != 20 || state.Pending != 0 {
			t.Fatalf("after a kill: %+v", state)
		}
	}
}

func TestFormat1Replica(t *testing.T) {
	l := newLab(t)
	l.check(os.CopyFS(l.path("old"), os.DirFS("testdata/format-1")))
	l.dir = l.path("old")
	l.keygen("issuer.key")
	backfill := []string{"backfill", "--vault", "vault", "--issuer-key", "issuer.key", "logs"}
	l.says(l.must(0, append(backfill, "--replica", "copy")...).stderr, "Copied 5 runs")
	l.remove("vault")
	trust := []string{"--registry", "vault.registry", "--trail", fixtureTrail}
	l.must(0, append([]string{"restore", "--from", "copy", "--vault", "vault"}, trust...)...)
	l.says(l.must(0, backfill...).stderr, "0 new, 16 already")
	for _, vault := range []string{"copy", "vault"} {
		if got := l.must(0, append([]string{"reconcile", "--vault", vault, "--all", "--format", "jsonl", "logs"}, trust...)...).stdout; strings.Count(got, `"verdict":"intact"`) != 17 {
			t.Errorf("%s:\n%s", vault, got)
		}
		if got := l.must(0, "export", "--vault", vault, "--key", "holder.key", "--key", "second.key").stdout; got != l.read("receipts.jsonl") {
			t.Errorf("the receipts of %s changed:\n%s", vault, got)
		}
	}
}
