package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"trailctl/internal/registry/registrytest"
)

// A following is a running backfill --follow.
type following struct {
	*lab
	cmd *exec.Cmd
	url string
}

func (l *lab) follow(args ...string) *following {
	l.Helper()
	f := &following{lab: l, cmd: l.command(append([]string{"backfill", "--vault", "vault", "--follow", "--every", "50ms", "--listen", "0"}, args...)...)}
	messages, err := os.Create(l.path("follow.messages"))
	l.check(err)
	defer messages.Close()
	f.cmd.Stderr = messages
	makeStoppable(f.cmd)
	l.check(f.cmd.Start())
	l.Cleanup(f.kill)
	f.await("it listens", func() bool {
		f.url = regexp.MustCompile(`http://127\.0\.0\.1:\d+\n`).FindString(l.read("follow.messages"))
		return f.url != ""
	})
	f.url = strings.TrimSpace(f.url)
	return f
}

func (f *following) kill() {
	_ = f.cmd.Process.Kill()
	_ = f.cmd.Wait()
}

func (f *following) stop(code int) {
	f.Helper()
	f.check(askToStop(f.cmd))
	f.awaitExit(code)
}

func (f *following) awaitExit(code int) {
	f.Helper()
	if _ = f.cmd.Wait(); f.cmd.ProcessState.ExitCode() != code {
		f.Fatalf("exit %d, want %d\n%s", f.cmd.ProcessState.ExitCode(), code, f.read("follow.messages"))
	}
}

func (f *following) await(what string, holds func() bool) {
	f.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatalf("it never came to be that %s\n%s", what, f.read("follow.messages"))
		}
	}
}

func (f *following) get(path string) string {
	f.Helper()
	reply, err := http.Get(f.url + path)
	f.check(err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	f.check(err)
	return reply.Status + "\n" + string(body)
}

// awaitMetrics waits until /metrics has all these lines at once.
func (f *following) awaitMetrics(lines ...string) {
	f.Helper()
	f.await(strings.Join(lines, ", "), func() bool {
		page := f.get("/metrics")
		return !slices.ContainsFunc(lines, func(line string) bool { return !strings.Contains(page, "\ntrailctl_"+line+"\n") })
	})
}

func (f *following) awaitProtected(calls int) {
	f.Helper()
	f.awaitMetrics(fmt.Sprint("calls_total ", calls), "registry_pending_checkpoints 0")
}

func (l *lab) append(name string, lines ...string) {
	l.Helper()
	file, err := os.OpenFile(l.path(name), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	l.check(err)
	_, err = file.WriteString(strings.Join(lines, "\n") + "\n")
	l.check(errors.Join(err, file.Close()))
}

func TestFollowProtectsLinesAsTheyCome(t *testing.T) {
	l := newLab(t)
	f := l.follow(".", "--rate", "5000") // with the vault, its key and its own messages in that folder
	for i := range 4 {
		l.append("calls.log", l.calls(5*i, 5*i+5)...)
		f.awaitProtected(5*i + 5)
	}
	l.says(f.get("/healthz"), "200 OK")
	if page := f.get("/metrics"); strings.Contains(page, "secret") || strings.Contains(page, "tool-") {
		t.Errorf("log text is served:\n%s", page)
	} else {
		l.says(page, `trailctl_server_last_call_timestamp_seconds{server="server-1"} `+strconv.FormatFloat(float64(l.at(19).Unix()), 'g', -1, 64))
	}
	l.says(l.must(2, "backfill", "--vault", "vault", "--follow", "calls.log").stderr, "another backfill --follow is running")
	check := func() {
		l.expect(0, nil, "reconcile", "--vault", "vault", "--trail", l.trail, "calls.log")
		if state := l.status(0); state.Calls != 20 || state.Others != 0 || len(l.export()) != 20 {
			t.Errorf("%+v", state)
		}
	}
	check()
	f.stop(0)
	check()
	if folders, _ := filepath.Glob(l.path("vault/[rj]*/0*")); len(folders) > 2 || strings.Contains(fmt.Sprint(folders), "journal") {
		t.Errorf("the journal was not folded: %q", folders)
	}
	l.reconcile(1, each("missing", 7, 8), append(l.calls(0, 7), l.calls(8, 20)...), "--each")
}

func TestFollowOutlastsKills(t *testing.T) {
	l := newLab(t, "--checkpoint-only")
	random, n := rand.New(rand.NewPCG(1, 2)), 0
	for range 8 {
		f := l.follow("calls.log", "--rate", "5000")
		for range 1 + random.IntN(12) {
			l.append("calls.log", bareRPC(n, n+20)...)
			n += 20
			time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
		}
		f.kill()
	}
	l.follow("calls.log", "--rate", "5000").stop(0)
	l.expect(0, nil, "reconcile", "--vault", "vault", "--trail", l.trail, "calls.log")
	if state := l.status(0); state.Calls != int64(n) {
		t.Errorf("%d calls, want %d", state.Calls, n)
	}
}

func TestFollowOutlastsARegistryOutage(t *testing.T) {
	l := newLab(t)
	f := l.follow("calls.log", "--rate", "50")
	l.append("calls.log", l.calls(0, 2000)...) // forty seconds of documents
	f.awaitProtected(2000)
	l.registry.Intercept(registrytest.Reply(http.StatusServiceUnavailable, "down"))
	l.append("calls.log", l.call(2000))
	f.await("it is stalled", func() bool { return strings.HasPrefix(f.get("/healthz"), "503") })
	l.says(f.get("/healthz"), "stalled: registering")
	l.append("calls.log", l.call(2001))
	f.awaitMetrics("calls_total 2002", "registry_pending_checkpoints 2")

	l.registry.Intercept(nil)
	f.awaitProtected(2002)
	if l.says(f.get("/healthz"), "200 OK"); l.status(0).PendingCalls == 0 {
		t.Error("the checkpoints waited for the documents")
	}
	f.kill()
	l.expect(0, nil, "reconcile", "--vault", "vault", "--trail", l.trail, "calls.log")
}

func TestFollowOutlastsAReplicaOutage(t *testing.T) {
	l := newLab(t, "--checkpoint-only")
	f := l.follow(".", "--rate", "5000", "--replica", "replica")
	l.append("calls.log", l.calls(0, 3)...)
	f.await("it is copied", func() bool { state := l.status(0); return state.Calls == 3 && state.PendingReplica == 0 })
	l.check(os.Rename(l.path("replica"), l.path(".away")))
	l.write("replica", nil)
	l.append("calls.log", l.calls(3, 6)...)
	f.awaitMetrics("calls_total 6", "registry_pending_checkpoints 0", "replica_pending_runs 1")
	f.await("it is stalled", func() bool { return strings.Contains(f.get("/healthz"), "stalled: replicating") })

	l.remove("replica")
	l.check(os.Rename(l.path(".away"), l.path("replica")))
	f.awaitMetrics("replica_pending_runs 0")
	f.stop(0)
	l.remove("vault")
	l.onReplica("replica", 1, each("missing", 4, 5), without(l.calls(0, 6), `"tool-4"`))
}

func TestFollowCountsACallOnceThatIsLoggedAsItStartsAndEnds(t *testing.T) {
	l := newLab(t, "--checkpoint-only")
	hook := func(second int, name, id, rest string) string {
		return fmt.Sprintf(`{"timestamp":%q,"session_id":"s","hook_event_name":%q,"tool_name":"mcp__db__query","tool_input":{},"tool_use_id":%q%s}`,
			stamp(l.at(second)), name, id, rest)
	}
	const result = `,"tool_response":{"content":[]}`
	f := l.follow(l.write("calls.log", []string{hook(0, "PreToolUse", "toolu_1", "")}), "--rate", "5000")
	f.awaitProtected(1)
	l.append("calls.log", hook(1, "PostToolUse", "toolu_1", result), hook(2, "PostToolUse", "toolu_2", result))
	f.awaitMetrics("calls_total 2", "other_events_total 1")
	f.stop(0)
	l.search(0, []string{"query ok", "query ok"})
	l.expect(0, nil, "reconcile", "--vault", "vault", "--trail", l.trail, "calls.log")
}

func TestFollowStopsIfItsVaultIsDeleted(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a folder that is in use cannot be deleted")
	}
	l := newLab(t, "--checkpoint-only")
	f := l.follow(l.write("calls.log", l.calls(0, 2)), "--rate", "5000")
	f.awaitProtected(2)
	f.await("it is deleted", func() bool { return os.RemoveAll(l.path("vault")) == nil })
	f.awaitExit(1)
}

func TestFollowReportsTamperingAndGoesOn(t *testing.T) {
	l := newLab(t, "--checkpoint-only")
	f := l.follow(l.write("calls.log", l.calls(0, 9)), "--rate", "5000")
	f.awaitProtected(9)
	l.write("new", append(l.calls(0, 8), l.calls(8, 11)...))
	l.replace("new", "secret-4", "public-4")
	l.check(os.Rename(l.path("new"), l.path("calls.log")))
	f.awaitMetrics("calls_total 11", "logs_cut_total 1", "second_versions_total 1")
	f.stop(1)
	l.says(l.read("follow.messages"), "calls.log was cut or rewritten")
	l.says(l.read("follow.messages"), "changed: calls.log: line 5")
}

func TestFollowPullsFromSplunk(t *testing.T) {
	l := newLab(t, "--checkpoint-only")
	s := l.newStandIn(plainHTTP)
	s.indexCalls(l, 0, 3)
	s.setClock(l.at(10))
	f := l.follow("--splunk", s.URL, "--search", "index=mcp", "--rate", "5000")
	f.awaitProtected(3)
	s.answerWith(func(w http.ResponseWriter, _ *http.Request, _ []string) {
		refuse(w, http.StatusBadRequest, "FATAL", "no")
	})
	f.await("it says so", func() bool { return strings.Contains(l.read("follow.messages"), "pulling from Splunk failed") })
	s.indexCalls(l, 3, 20)
	s.setClock(l.at(30))
	s.answerWith(nil)
	f.awaitProtected(20)
	f.stop(0)
	l.reconcile(0, nil, l.splunk(l.calls(0, 20)))
}

func TestFlagsComeFromTheEnvironment(t *testing.T) {
	l := newLab(t)
	run := func(code int, variables string, args ...string) {
		t.Helper()
		cmd := l.command(args...)
		cmd.Env = append(cmd.Env, strings.Fields("TRAILCTL_VAULT=vault TRAILCTL_RATE=5000 TRAILCTL_LISTEN=0 TRAILCTL_REGISTRY="+l.registry.URL+" "+variables)...)
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != code {
			t.Errorf("%s %v: exit %d, want %d\n%s", variables, args, cmd.ProcessState.ExitCode(), code, out)
		}
	}
	log := l.write("log", l.calls(0, 3))
	run(0, "TRAILCTL_CHECKPOINT_ONLY=true TRAILCTL_SPLUNK=http://127.0.0.1:1 TRAILCTL_SEARCH=x", "backfill", log)
	run(0, "", "status")
	run(0, "TRAILCTL_TRAIL="+l.trail, "reconcile", log)
	run(1, "TRAILCTL_TRAIL="+strings.Repeat("0", 32), "reconcile", log)
	run(0, "TRAILCTL_TRAIL="+strings.Repeat("0", 32), "reconcile", log, "--trail", l.trail)
	run(2, "TRAILCTL_TRAIL=", "reconcile", log)
}
