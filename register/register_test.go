package register_test

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"trailctl/commit"
	"trailctl/internal/lemma"
	"trailctl/internal/registry"
	"trailctl/internal/registry/registrytest"
	"trailctl/internal/sdktest"
	"trailctl/internal/vault"
	"trailctl/pipeline"
	"trailctl/register"
	"trailctl/seal"
)

func TestOutageOfThreeNights(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Intercept(reply(503, "<html>down</html>"))
	for night := range int64(3) {
		result, err := f.backfill(4, pipeline.Options{Upload: f.options, CheckpointOnly: night == 1})
		f.must(err)
		f.expect(result.Upload, counts{pendingCheckpoints: night + 1, pendingCalls: 4 + night/2*4}, "503")
	}
	f.Intercept(nil)
	before := len(f.Requests())
	var planned, done, total int64
	f.options.Plan = func(documents int64, _ time.Duration) { planned = documents - int64(len(f.posted())) }
	f.options.Progress = func(d, t int64) { done, total = d, t }
	f.run(counts{checkpoints: 3, calls: 8}, "")
	if planned != 11 || done != 8 || total != 8 || f.held() != 8 {
		t.Errorf("planned %d, progress %d of %d, held %d", planned, done, total, f.held())
	}
	writes := f.Requests()[before+4:] // after the lookups of checkpoints 4 to 1
	for i := range 3 {
		docHash, _ := f.trail.Locate(i + 1)
		if registration(writes[2*i].Body).DocHash != docHash.String() || !strings.HasSuffix(writes[2*i+1].Path, docHash.String()) {
			t.Errorf("checkpoint %d was not sent and read back in its turn", i+1)
		}
	}
	f.run(counts{}, "")
	if n := len(f.posted()); n != 11 {
		t.Errorf("%d documents were sent, want 11", n)
	}
}

func TestRequestsRevealNothing(t *testing.T) {
	f := newFixture(t)
	f.store(3)
	f.run(counts{checkpoints: 1, calls: 3}, "")
	sent := strings.ToLower(fmt.Sprintf("%s", f.Requests()))
	secrets := []string{"payroll", "read_salary", "alice", "secret", "denied", "2026-08-26", string(f.trail)}
	for _, call := range f.stored() {
		result, err := commit.Deep(commit.Document{JSON: call.Record.AppendJSON(nil), Randomness: call.Randomness[:]})
		f.must(err)
		if result.Root != call.Root || !strings.Contains(sent, call.Root.String()) || !strings.Contains(sent, seal.CID(call.Sealed)) {
			t.Fatal("a call's root or CID was not sent")
		}
		secrets = append(secrets, hex.EncodeToString(call.Randomness[1:]), call.Record.ArgsHash[2:], call.Record.EventHash.String()[2:])
		for _, leaf := range result.Leaves {
			secrets = append(secrets, leaf.String()[2:])
		}
	}
	for _, secret := range secrets {
		if strings.Contains(sent, secret) {
			t.Errorf("%s was sent", secret)
		}
	}
	for _, r := range f.posted() {
		if c := r.Commitments; len(c.Leaves) != 1 || c.Leaves[0] != c.Root || c.Randomness != "0x0" {
			t.Errorf("commitments %+v", c)
		}
	}
}

func TestTrafficIsValidByLemmasOpenAPIFile(t *testing.T) {
	loader := openapi3.NewLoader()
	loader.IsExternalRefsAllowed, loader.ReadFromURIFunc = true, openapi3.ReadFromFile
	spec, err := loader.LoadFromFile(sdktest.OpenAPI(t))
	f := newFixture(t)
	f.must(err)
	validate := func(schema *openapi3.SchemaRef, body []byte) {
		var value any
		if err := errors.Join(json.Unmarshal(body, &value), schema.Value.VisitJSON(value)); err != nil {
			t.Errorf("%s: %v", body, err)
		}
	}
	f.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		operation := spec.Paths.Find("/v1/documents/{docHash}").Get
		if r.Method == http.MethodPost {
			operation = spec.Paths.Find(r.URL.Path).Post
			validate(operation.RequestBody.Value.Content.Get(r.Header.Get("Content-Type")).Schema, body)
		}
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		validate(operation.Responses.Status(answer.Code).Value.Content.Get(answer.Header().Get("Content-Type")).Schema, answer.Body.Bytes())
		reply(answer.Code, answer.Body.String())(w, r, next)
	})
	issuer, err := seal.ParsePrivateKey(strings.Repeat("11", 32))
	f.must(err)
	f.storeWith(2, pipeline.Options{IssuerKey: &issuer})
	f.run(counts{checkpoints: 1, calls: 2}, "")
	if f.posted()[0].Signature.Payload == "" {
		t.Error("the checkpoint's signature was not sent")
	}
}

func TestChainIDIsAskedFor(t *testing.T) {
	f := newFixture(t)
	f.storeWith(1, pipeline.Options{ChainID: 8453})
	f.run(counts{checkpoints: 1, calls: 1}, "")
	for _, r := range f.posted() {
		if r.ChainID != 8453 {
			t.Errorf("chainId %d", r.ChainID)
		}
	}
}

func TestRollbackAndFork(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.store(1)
	f.run(counts{checkpoints: 1, calls: 1}, "")
	backup := filepath.Join(t.TempDir(), "backup")
	f.must(os.CopyFS(backup, os.DirFS(f.options.Vault)))
	f.store(1)
	f.run(counts{checkpoints: 1, calls: 1}, "")
	f.options.Vault = backup
	found := func(want error) {
		t.Helper()
		_, runErr := register.Run(t.Context(), f.options)
		result, backfillErr := f.backfill(1, pipeline.Options{Upload: f.options})
		for _, err := range []error{register.Check(t.Context(), f.options), runErr, backfillErr} {
			if !errors.Is(err, want) || !strings.Contains(err.Error(), "init --continues "+string(f.trail)) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
		if result.Checkpoint != 0 || len(f.posted()) != 4 {
			t.Errorf("something was written after %v", want)
		}
	}
	found(register.ErrRollback)

	f.Intercept(reply(302, "")) // two nights go by unchecked, so the fork lies below the last checkpoint
	f.store(1)
	f.store(1)
	f.Intercept(nil)
	found(register.ErrFork)
}

func TestReadBackFindsANumberTakenMeanwhile(t *testing.T) {
	for _, hook := range []registrytest.Hook{passOn, reply(409, `{"error":"exists"}`)} {
		f := newFixture(t)
		f.store(1)
		f.interceptWrites(always, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			docHash, _ := f.trail.Locate(1)
			_ = f.File.Register(r.Context(), lemma.Document{DocHash: docHash, Root: commit.Hash{31: 1}})
			hook(w, r, next)
		})
		result, err := register.Run(t.Context(), f.options)
		f.expect(result, counts{pendingCheckpoints: 1, pendingCalls: 1}, "")
		if !errors.Is(err, register.ErrFork) {
			t.Error(err)
		}
	}
}

func passOn(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) }

func TestRunAddedMeanwhileIsNoRollback(t *testing.T) {
	f := newFixture(t)
	f.store(1)
	var interrupted atomic.Bool
	f.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !interrupted.Swap(true) {
			if _, err := f.backfill(1, pipeline.Options{Upload: f.options}); err != nil {
				t.Error(err)
			}
		}
		next.ServeHTTP(w, r)
	})
	f.run(counts{}, "")
}

func TestUploadHoldsUpNoCheckpointAndResumes(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.store(5)
	stuck, quick := make(chan struct{}), make(chan struct{}, 4)
	f.interceptWrites(only(f.stored()[2]), func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		close(stuck)
		hang(w, r, next)
	})
	ctx, interrupt := context.WithCancel(t.Context())
	var first register.Result
	var upload sync.WaitGroup
	options := f.options
	options.SetTimeout(time.Hour)
	options.Progress = func(int64, int64) { quick <- struct{}{} }
	upload.Go(func() { first, _ = register.Run(ctx, options) })
	<-stuck
	for range cap(quick) {
		<-quick
	}
	next, err := f.backfill(3, pipeline.Options{Upload: f.options})
	f.must(err)
	if u := next.Upload; u.Checkpoints != 1 || u.Calls != 0 || !strings.Contains(fmt.Sprint(u.Reasons), "another upload") {
		t.Errorf("the next night gave %+v", u)
	}
	// A kill now would lose nothing that the registry confirmed a while ago.
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if owed, _ := register.Owed(f.options.Vault); owed.PendingCalls == 4 {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("progress was not saved: %+v", owed)
		}
	}
	interrupt()
	upload.Wait()
	if first.Calls != 4 || first.PendingCalls != 1 || !strings.Contains(fmt.Sprint(first.Reasons), "interrupted") {
		t.Errorf("the interrupted upload gave %+v", first)
	}
	f.Intercept(nil)
	f.run(counts{calls: 4}, "")
	if sent := len(f.posted()); f.held() != 8 || sent != 2+8+1 {
		t.Errorf("%d held, %d sent", f.held(), sent)
	}
}

func TestDamagedBlockIsNotSent(t *testing.T) {
	f := newFixture(t)
	f.store(3)
	f.store(2)
	root, segment := f.stored()[1].Root, filepath.Join(f.options.Vault, "runs", "000001", "0001.parquet")
	content, err := os.ReadFile(segment)
	f.must(err)
	at := max(bytes.Index(content, root[:]), bytes.Index(content, []byte(root.String()[2:])))
	content[at+20] ^= 1
	f.must(errors.Join(os.Remove(segment), os.WriteFile(segment, content, 0o600)))
	result, err := register.Run(t.Context(), f.options)
	f.expect(result, counts{checkpoints: 2, calls: 2, pendingCalls: 3}, "")
	if !errors.Is(err, vault.ErrDamaged) || len(f.posted()) != 4 {
		t.Errorf("%v, with %d sent", err, len(f.posted()))
	}
}

func TestLocalRegistry(t *testing.T) {
	f := vaultFor(t, "")
	f.options.APIKey, f.options.Rate = "", 0.01 // a file needs no key and has no limit
	result, err := f.backfill(2500, pipeline.Options{Upload: f.options})
	f.must(err)
	f.expect(result.Upload, counts{checkpoints: 1, calls: 2500}, "")

	f.must(errors.Join(os.Remove(result.Registry), registry.Create(result.Registry)))
	f.run(counts{checkpoints: 1, calls: 2500}, "no longer holds checkpoint 1")
	f.run(counts{}, "")
}

// BenchmarkRate reports what share of --rate 500 is reached against replies that take 100 ms.
func BenchmarkRate(b *testing.B) {
	const calls, rate = 5000, 500
	f := newFixture(b)
	f.store(calls)
	f.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		time.Sleep(100 * time.Millisecond)
		next.ServeHTTP(w, r)
	})
	f.options.Rate = rate
	f.run(counts{checkpoints: 1, calls: calls}, "")
	requests, most := f.Requests(), 0
	for first, last := 0, 0; last < len(requests); last++ {
		for requests[last].Time.Sub(requests[first].Time) >= time.Second {
			first++
		}
		most = max(most, last-first+1)
	}
	sending := requests[len(requests)-1].Time.Sub(requests[len(requests)-calls].Time)
	b.ReportMetric(100*(calls-1)/sending.Seconds()/rate, "%-of-rate")
	b.ReportMetric(float64(most), "most-in-a-second")
}
