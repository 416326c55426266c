package main

import (
	"bytes"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"trailctl/pipeline"
)

func (l *lab) status(code int, flags ...string) pipeline.State {
	l.Helper()
	return decodeJSON[pipeline.State](l, l.must(code, append([]string{"status", "--vault", "vault", "--json"}, flags...)...).stdout)
}

// Each run has new calls to store and to register in the local registry, and is killed at a random moment.
func TestHundredKills(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a few seconds")
	}
	l := newLab(t)
	l.remove("vault")
	l.remove("vault.key")
	backfill := func(calls int) []string {
		return []string{"backfill", "--vault", "vault", "--init", "--registry", "registry", l.write("log", l.calls(max(0, calls-200), calls))}
	}
	started := time.Now()
	l.must(0, "backfill", "--vault", "timing", "--init", "--registry", "timing.registry", l.write("log", l.calls(0, 200)))
	life, random := time.Since(started), rand.New(rand.NewPCG(5, 5))

	stored := 0
	for kills := 0; kills < 100; {
		cmd := l.command(backfill(stored + 10)...)
		l.check(cmd.Start())
		timer := time.AfterFunc(time.Duration(random.Int64N(int64(life))), func() { _ = cmd.Process.Kill() })
		if err := cmd.Wait(); timer.Stop() {
			l.check(err)
			life = life * 9 / 10
		} else if err != nil {
			kills, life = kills+1, life*41/40
		}
		state, err := pipeline.Status(pipeline.StatusOptions{Vault: l.path("vault")})
		if got := int(state.Calls); err != nil && stored > 0 || got != stored && got != stored+10 {
			t.Fatalf("the vault went from %d calls to %d: %v", stored, got, err)
		}
		stored = int(state.Calls)
	}
	l.must(0, backfill(stored+10)...)
	l.must(0, "reconcile", "--vault", "vault", "--registry", "registry", "--each", "--summary", "summary", l.write("log", l.calls(0, stored+10)))
	if state := l.status(0, "--key", "vault.key"); int(state.Calls) != stored+10 || state.Pending != 0 {
		t.Errorf("%+v, want %d calls", state, stored+10)
	}
}

// A background is a run of the binary that a test can hold up.
type background struct {
	*lab
	stdin  *os.File
	stderr bytes.Buffer
	stop   func(os.Signal) int
}

func (l *lab) background(args ...string) *background {
	if runtime.GOOS == "windows" {
		l.Skip("needs signals")
	}
	reader, writer, err := os.Pipe()
	l.check(err)
	b := &background{lab: l, stdin: writer}
	cmd := l.command(args...)
	cmd.Stdin, cmd.Stderr = reader, &b.stderr
	l.check(cmd.Start())
	l.Cleanup(func() { _, _, _ = cmd.Process.Kill(), reader.Close(), writer.Close() })
	b.stop = func(signal os.Signal) int {
		l.check(cmd.Process.Signal(signal))
		hung := time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() })
		defer hung.Stop()
		_ = cmd.Wait()
		return cmd.ProcessState.ExitCode()
	}
	return b
}

func (l *lab) await(what string, happened func() bool) {
	l.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			l.Fatalf("still waiting for %s", what)
		}
	}
}

func (l *lab) exists(name string) bool {
	_, err := os.Stat(l.path(name))
	return err == nil
}

func TestDuringABackfill(t *testing.T) {
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			l := newLab(t)
			l.backfill(l.calls(0, 3))
			first := l.background("backfill", "--vault", "vault", "-")
			_, err := first.stdin.WriteString(strings.Join(l.calls(3, 9), "\n") + "\n")
			l.check(err)
			l.await("the run to start", func() bool { return l.exists("vault/staging") })

			l.says(l.must(2, "backfill", "--vault", "vault", "night").stderr, "another backfill")
			l.reconcile(0, nil, l.calls(0, 3))
			if code := first.stop(signal); code != 2 || l.status(0).Calls != 3 || l.exists("vault/staging") {
				t.Errorf("exit %d, or the vault changed", code)
			}
			l.says(first.stderr.String(), "still owed")
		})
	}
}

func TestDuringAnUpload(t *testing.T) {
	l := newLab(t)
	first := l.background("backfill", "--vault", "vault", "--rate", "10", l.write("first", l.calls(0, 5000)))
	l.await("calls to be sent", func() bool {
		posts := 0
		for _, request := range l.registry.Requests() {
			if request.Method == http.MethodPost {
				posts++
			}
		}
		return posts > 2
	})
	second := decodeJSON[pipeline.Result](l, l.must(3, "backfill", "--vault", "vault", "--json", l.write("second", l.calls(5000, 5002))).stdout)
	if second.Checkpoint != 2 || second.Upload.PendingCheckpoints != 0 || second.Upload.PendingCalls == 0 || len(second.Reasons) == 0 ||
		len(second.Servers) != 2 || second.Servers[0].Calls != 1 {
		t.Errorf("the second backfill: %+v", second)
	}
	l.reconcile(0, nil, l.calls(0, 5002))
	if code := first.stop(syscall.SIGTERM); code != 3 {
		t.Errorf("exit %d", code)
	}
	l.says(strings.ToLower(first.stderr.String()), "pending")
	if state := l.status(0); state.PendingCalls < 4000 || state.PendingCalls > 5001 || state.PendingCheckpoints != 0 {
		t.Errorf("%+v", state)
	}
}

func TestReadersWriteNothing(t *testing.T) {
	l := newLab(t)
	l.must(0, "backfill", "--vault", "copy/vault", "--init", "--registry", "copy/vault.registry", l.write("log", l.calls(0, 3)))
	l.remove("copy/vault/backfill.lock")
	l.remove("copy/vault/upload.lock")
	walk := func(visit func(path string, info fs.FileInfo) error) {
		l.check(filepath.Walk(l.path("copy"), func(path string, info fs.FileInfo, err error) error {
			l.check(err)
			return visit(path, info)
		}))
	}
	// Root may write anywhere, so the times are what shows a write.
	past := time.Now().Add(-time.Hour).Truncate(time.Second)
	walk(func(path string, _ fs.FileInfo) error { return os.Chtimes(path, past, past) })
	walk(func(path string, info fs.FileInfo) error { return os.Chmod(path, info.Mode()&^0o222) })
	defer walk(func(path string, info fs.FileInfo) error { return os.Chmod(path, info.Mode()|0o200) })

	l.must(0, "status", "--vault", "copy/vault", "--key", "copy/vault.key")
	l.must(0, "reconcile", "--vault", "copy/vault", "--registry", "copy/vault.registry", "--each", "log")
	l.must(0, "export", "--vault", "copy/vault")
	walk(func(path string, info fs.FileInfo) error {
		if !info.ModTime().Equal(past) {
			t.Errorf("%s was written", path)
		}
		return nil
	})
}

func TestSilentServer(t *testing.T) {
	l := newLab(t)
	l.status(3, "--max-age", "1d")
	l.backfill([]string{l.call(0), l.call(7201), l.call(400_000_000)})
	l.status(0, "--max-age", "1d")
	if reasons := l.status(3, "--max-age", "2h").Reasons; len(reasons) != 1 || !strings.Contains(reasons[0], "server-0") {
		t.Errorf("reasons: %q", reasons)
	}
}

func TestRestoredBackupContinuesAsANewTrail(t *testing.T) {
	l := newLab(t)
	l.backfill(l.calls(0, 2))
	l.check(os.CopyFS(l.path("backup"), os.DirFS(l.path("vault"))))
	l.backfill(l.calls(2, 4))
	l.remove("vault")
	l.check(os.Rename(l.path("backup"), l.path("vault")))

	l.says(l.must(1, "backfill", "--vault", "vault", "night").stderr, "--continues")
	if l.exists("vault/runs/000002") {
		t.Error("the refused backfill wrote a run")
	}
	next := l.initVault("next", "--continues", l.trail, "--reason", "restored from backup")
	l.says(l.must(2, "backfill", "--vault", "next", "--trail", l.trail, "night").stderr, next)
	l.must(0, "backfill", "--vault", "next", "--trail", next, "night")
	report := l.must(0, "reconcile", "--vault", "next", "--trail", next, "--registry", l.registry.URL, "night").stdout
	l.says(report, l.trail)
	l.says(report, "restored from backup")
}

func TestReadingOptionsAreKept(t *testing.T) {
	l := newLab(t)
	odd := func(i int) string {
		return `{"when":"` + l.at(i).Add(9*time.Hour).Format(time.DateTime) + `","op":{"name":"odd"},"who":"a"}`
	}
	l.backfill([]string{odd(0)}, "--map", "ts=when", "--map", "tool=op.name", "--set", "server=odd", "--timezone", "Asia/Tokyo")
	l.backfill([]string{odd(1), l.call(2)})
	l.reconcile(0, []string{"intact odd", "intact odd", "intact tool-2"}, []string{odd(0), odd(1), l.call(2)}, "--all")
	if first := l.status(0).Servers[0]; first.Name != "odd" || !first.Last.Equal(l.at(1)) {
		t.Errorf("%+v", first)
	}
}
