package register_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"trailctl/commit"
	"trailctl/internal/lemma"
	"trailctl/internal/registry/registrytest"
	"trailctl/register"
)

func reset(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	conn, _, _ := http.NewResponseController(w).Hijack()
	_ = conn.(*net.TCPConn).SetLinger(0)
	conn.Close()
}

func endless(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	for err := error(nil); err == nil; {
		_, err = io.WriteString(w, strings.Repeat(" ", 4096))
	}
}

// storedThen lets the registry do its work, and replaces its reply.
func storedThen(hook registrytest.Hook) registrytest.Hook {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), r)
		hook(w, r, next)
	}
}

func faults() map[string]registrytest.Hook {
	return map[string]registrytest.Hook{
		"500":          reply(500, `{"error":{"code":"INTERNAL","message":"oops"}}`),
		"502":          reply(502, "<html>Bad Gateway</html>"),
		"bare 429":     reply(429, `{"error":"slow down"}`),
		"HTML 200":     reply(200, "<html>Sign in</html>"),
		"HTML 404":     reply(404, "<html>Not Found</html>"),
		"reset":        reset,
		"endless body": endless,
		"time-out":     hang,
		"lost reply":   storedThen(reset),
	}
}

// withEachFault runs test on a vault with one run of three calls to send.
func withEachFault(t *testing.T, test func(*fixture, registrytest.Hook)) {
	for name, fault := range faults() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.store(3)
			f.options.SetTimeout(time.Second)
			test(f, fault)
		})
	}
}

func TestPassingFaultsAreRetried(t *testing.T) {
	withEachFault(t, func(f *fixture, fault registrytest.Hook) {
		var writes atomic.Int64
		f.interceptWrites(func(lemma.Registration) bool {
			n := writes.Add(1)
			return n == 1 || n == 4 // the checkpoint's, and a call's
		}, fault)
		f.options.SetPatience(time.Minute)
		f.run(counts{checkpoints: 1, calls: 3}, "")
		if f.held() != 3 || len(f.posted()) < 6 {
			f.Errorf("%d held after %d writes", f.held(), len(f.posted()))
		}
	})
}

func TestLastingFaultsLeaveEverythingPending(t *testing.T) {
	withEachFault(t, func(f *fixture, fault registrytest.Hook) {
		f.interceptWrites(isCall, fault)
		f.run(counts{checkpoints: 1, pendingCalls: 3}, "could not be reached")
		f.store(0)
		f.interceptWrites(always, fault)
		f.run(counts{pendingCheckpoints: 1, pendingCalls: 3}, "checkpoint 2 was not registered")
	})
}

func TestRetryAfterHoldsBackEveryRequest(t *testing.T) {
	hourAgo := time.Now().Add(-time.Hour).UTC() // the registry's clock is wrong
	for name, refusal := range map[string]registrytest.Hook{
		"seconds": reply(429, "", "Retry-After", "1"),
		"date":    reply(429, "", "Date", hourAgo.Format(http.TimeFormat), "Retry-After", hourAgo.Add(time.Second).Format(http.TimeFormat)),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.store(3)
			var refused atomic.Bool
			f.interceptWrites(func(r lemma.Registration) bool { return isCall(r) && !refused.Swap(true) }, refusal)
			f.options.Rate = 5
			f.run(counts{checkpoints: 1, calls: 3}, "")
			requests := f.Requests()
			if gap := requests[len(requests)-3].Time.Sub(requests[len(requests)-4].Time); gap < time.Second {
				t.Errorf("the next request came after %s", gap)
			}
		})
	}
}

func TestMaxTimeBoundsTheWait(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.store(30)
	f.options.MaxTime = time.Nanosecond
	f.run(counts{checkpoints: 1, pendingCalls: 30}, "--max-time")

	f.options.MaxTime = time.Minute
	f.Intercept(reply(429, "", "Retry-After", "3600"))
	f.run(counts{pendingCalls: 30}, "pause of 1h")

	f.options.MaxTime = time.Millisecond
	f.Intercept(reply(503, ""))
	f.options.SetPatience(time.Hour)
	f.run(counts{pendingCalls: 30}, "(--max-time), while the registry was failing: HTTP 503")
	f.Intercept(hang)
	if err := register.Check(t.Context(), f.options); !errors.Is(err, register.ErrUnreachable) {
		t.Error(err)
	}
}

func TestRefusedKeyStopsAtOnce(t *testing.T) {
	t.Parallel()
	for code, advice := range map[int]string{401: "valid key", 402: "billing", 403: "may register"} {
		f := newFixture(t)
		f.store(50)
		f.options.Rate = 20
		f.interceptWrites(isCall, reply(code, `{"error":"not with `+registrytest.APIKey+`"}`))
		result, err := register.Run(t.Context(), f.options)
		f.expect(result, counts{checkpoints: 1, pendingCalls: 50}, "")
		if said := fmt.Sprint(err); !strings.Contains(said, advice) || strings.Contains(said, registrytest.APIKey) || len(f.posted()) > 10 {
			t.Errorf("%d gave %v after %d writes", code, err, len(f.posted()))
		}
	}
}

func TestRejectedCallHoldsUpNoOther(t *testing.T) {
	f := newFixture(t)
	f.store(5)
	call := f.stored()[1]
	f.interceptWrites(only(call), reply(400, `{"error":"bad cid for `+registrytest.APIKey+`"}`))
	f.run(counts{checkpoints: 1, calls: 4, rejected: 1}, "rejected 1")
	f.Intercept(nil)
	listed := f.run(counts{rejected: 1}, "").Rejections
	want := register.Rejection{Reason: "HTTP 400 Bad Request: bad cid for [API key]", Calls: 1, DocHash: call.DocHash.String()}
	if len(listed) != 1 || listed[0] != want {
		t.Errorf("listed %+v", listed)
	}
	f.options.RetryRejected = true
	f.run(counts{calls: 1}, "")
}

func TestRejectedCheckpointHoldsUpLaterOnesOnly(t *testing.T) {
	f := newFixture(t)
	for range 3 {
		f.store(2)
	}
	second, _ := f.trail.Locate(2)
	f.interceptWrites(func(r lemma.Registration) bool { return r.DocHash == second.String() }, reply(400, `{"error":"no"}`))
	f.run(counts{checkpoints: 1, calls: 2, pendingCheckpoints: 2, pendingCalls: 4}, "checkpoint 2 was not registered: HTTP 400")
}

// A call is told from an outage by the answers that others get between its first failure and its last.
// The registry orders its replies so that there are some, however the requests are scheduled.
func TestOneFailingCallHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.store(20)
	f.options.Rate = 30 // which lets all twenty be under way at once
	f.options.MaxTime = time.Minute
	f.options.SetTimeout(time.Hour)

	retried, otherAnswered, givenUp := make(chan struct{}), make(chan struct{}), make(chan struct{})
	f.options.Progress = func(done, _ int64) {
		switch done {
		case 1:
			close(otherAnswered)
		case 19: // the failing call, and all others but the slow one
			close(givenUp)
		}
	}
	calls := f.stored()
	isFailing, isSlow := only(calls[0]), only(calls[19])
	var attempts atomic.Int64
	f.interceptWrites(isCall, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		await := func(step <-chan struct{}) {
			select {
			case <-step:
			case <-r.Context().Done():
			}
		}
		switch document := peek(r); {
		case isFailing(document):
			if attempts.Add(1) == 2 {
				close(retried)
				await(otherAnswered)
			}
			w.WriteHeader(http.StatusInternalServerError)
		case isSlow(document): // giving up on one call must not cancel another
			await(givenUp)
			next.ServeHTTP(w, r)
		default:
			await(retried)
			next.ServeHTTP(w, r)
		}
	})
	f.run(counts{checkpoints: 1, calls: 19, pendingCalls: 1}, "1 of the calls kept failing")
}

func TestConflictIsSuccessOnlyWithOurRoot(t *testing.T) {
	f := newFixture(t)
	f.store(3)
	conflict := reply(409, `{"error":"exists"}`)
	f.must(f.File.Register(t.Context(), lemma.Document{DocHash: f.stored()[0].DocHash, Root: commit.Hash{31: 1}}))
	f.interceptWrites(always, storedThen(conflict))
	f.run(counts{checkpoints: 1, calls: 2, rejected: 1}, "rejected 1")

	f.store(1)
	f.interceptWrites(isCall, conflict)
	f.run(counts{checkpoints: 1, pendingCalls: 1, rejected: 1}, "kept failing")
}

func TestAcknowledgedCheckpointThatNeverShows(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.store(1)
	docHash, _ := f.trail.Locate(1)
	f.interceptWrites(always, reply(201, fmt.Sprintf(`{"status":"registered","docHash":"%s"}`, docHash)))
	f.run(counts{pendingCheckpoints: 1, pendingCalls: 1}, "does not show it")
}

func TestBrokenStateHoldsUpNoCheckpoint(t *testing.T) {
	f := newFixture(t)
	f.store(2)
	f.run(counts{checkpoints: 1, calls: 2}, "")
	f.store(1)
	for _, name := range []string{"checkpoints.json", "calls.json"} {
		f.must(os.WriteFile(filepath.Join(f.options.Vault, "state", name), []byte("{"), 0o600))
	}
	if result, err := register.Run(t.Context(), f.options); result.Checkpoints != 1 || !strings.Contains(fmt.Sprint(err), "remove the file") {
		t.Fatalf("%+v, %v", result, err)
	}
	f.must(os.Remove(filepath.Join(f.options.Vault, "state", "calls.json")))
	f.run(counts{calls: 3}, "")
}
