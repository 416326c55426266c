package register_test

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"trailctl/ingest"
	"trailctl/internal/lemma"
	"trailctl/internal/registry/registrytest"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/pipeline"
	"trailctl/register"
)

var reply = registrytest.Reply

// A fixture is a vault and the registry on loopback that it was made for.
type fixture struct {
	testing.TB
	*registrytest.Server
	options register.Options
	trail   trail.ID
	calls   int
}

func newFixture(t testing.TB) *fixture {
	server := registrytest.New(t)
	f := vaultFor(t, server.URL)
	f.Server = server
	return f
}

func vaultFor(t testing.TB, address string) *fixture {
	f := &fixture{TB: t, options: register.Options{Vault: filepath.Join(t.TempDir(), "vault"), APIKey: registrytest.APIKey, Rate: 5000}}
	created, err := pipeline.Init(pipeline.InitOptions{Vault: f.options.Vault, Registry: address})
	f.must(err)
	f.trail = trail.ID(created.Trail)
	f.options.SetPatience(100 * time.Millisecond)
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// backfill reads n new calls.
func (f *fixture) backfill(n int, options pipeline.Options) (pipeline.Result, error) {
	var log bytes.Buffer
	for range n {
		f.calls++
		fmt.Fprintf(&log, `{"ts":"2026-08-26T04:12:07.881Z","server":"payroll","tool":"read_salary","actor":"agent:alice",`+
			`"args":{"path":"/secret/%d"},"outcome":"denied"}`+"\n", f.calls)
	}
	options.Vault, options.Inputs = f.options.Vault, []ingest.Input{{Name: "calls.jsonl", Reader: &log}}
	return pipeline.Backfill(f.Context(), options)
}

// store adds a run of n calls, and for want of an API key sends nothing.
func (f *fixture) store(n int) { f.storeWith(n, pipeline.Options{}) }

func (f *fixture) storeWith(n int, options pipeline.Options) {
	f.Helper()
	options.Upload.Rate = f.options.Rate
	if result, err := f.backfill(n, options); result.Checkpoint == 0 || !strings.Contains(fmt.Sprint(err), "LEMMA_API_KEY") {
		f.Fatalf("backfill with no key: %+v, %v", result, err)
	}
}

// counts are the numbers in a Result.
type counts struct{ checkpoints, calls, pendingCheckpoints, pendingCalls, rejected int64 }

// expect checks a Result, and that the vault alone tells the same.
func (f *fixture) expect(r register.Result, want counts, reason string) {
	f.Helper()
	got := counts{int64(r.Checkpoints), r.Calls, int64(r.PendingCheckpoints), r.PendingCalls, r.Rejected}
	if reasons := strings.Join(r.Reasons, "\n"); got != want || (reasons == "") != (reason == "") || !strings.Contains(reasons, reason) {
		f.Fatalf("got %+v and %q, want %+v and %q", got, reasons, want, reason)
	}
	owed, err := register.Owed(f.options.Vault)
	if err != nil || owed.PendingCheckpoints != r.PendingCheckpoints || owed.PendingCalls != r.PendingCalls || owed.Rejected != r.Rejected {
		f.Fatalf("Owed gave %+v, %v after %+v", owed, err, r)
	}
}

func (f *fixture) run(want counts, reason string) register.Result {
	f.Helper()
	return f.runIn(f.Context(), want, reason)
}

func (f *fixture) runIn(ctx context.Context, want counts, reason string) register.Result {
	f.Helper()
	result, err := register.Run(ctx, f.options)
	f.must(err)
	f.expect(result, want, reason)
	return result
}

// stored returns the vault's calls, in order.
func (f *fixture) stored() (calls []trail.Entry) {
	v, err := vault.Open(f.options.Vault)
	f.must(err)
	defer v.Close()
	f.must(v.Load(vault.Every))
	for _, run := range v.Runs() {
		for _, segment := range run.Segments() {
			blocks, err := segment.Blocks()
			f.must(err)
			for _, b := range blocks {
				block, err := b.ReadSealed()
				f.must(err)
				calls = append(calls, block...)
			}
		}
	}
	return calls
}

// held counts the calls that the registry holds with their own roots.
func (f *fixture) held() (n int) {
	for _, call := range f.stored() {
		if entry, err := f.File.Lookup(f.Context(), call.DocHash); err == nil && entry.Root == call.Root {
			n++
		}
	}
	return n
}

// posted returns the documents that were sent, in order.
func (f *fixture) posted() (all []lemma.Registration) {
	for _, request := range f.Requests() {
		if request.Method == http.MethodPost {
			all = append(all, registration(request.Body))
		}
	}
	return all
}

func registration(body []byte) (r lemma.Registration) {
	_ = json.Unmarshal(body, &r) // a lookup has no body, and gives the zero value
	return r
}

// peek returns the document in a request, and leaves the body to be read again.
func peek(r *http.Request) lemma.Registration {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return registration(body)
}

func isCall(r lemma.Registration) bool { return strings.HasPrefix(r.Subject, "pseudonym:") }

// interceptWrites gives hook the writes that match.
func (f *fixture) interceptWrites(match func(lemma.Registration) bool, hook registrytest.Hook) {
	f.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost && match(peek(r)) {
			hook(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func always(lemma.Registration) bool { return true }

func only(call trail.Entry) func(lemma.Registration) bool {
	return func(r lemma.Registration) bool { return r.DocHash == call.DocHash.String() }
}

func hang(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() }
