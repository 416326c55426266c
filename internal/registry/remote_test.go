package registry_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"trailctl/internal/lemma"
	"trailctl/internal/registry"
	"trailctl/internal/registry/registrytest"
)

var document, reply = registry.Document, registrytest.Reply

// open returns a client that is quick to give up.
func open(t *testing.T, url string, rate float64) registry.Registry {
	t.Helper()
	r, err := registry.Open(url, registry.Options{APIKey: registrytest.APIKey, Rate: rate, Patience: 40 * time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func listing(edit ...string) string {
	return strings.NewReplacer(edit...).Replace(fmt.Sprintf(`{"docHash":"%s","schemaId":"s","issuerId":"i","subjectId":"u",`+
		`"commitmentRoot":"0x00AB","status":"registered","chainId":null,"onchainTxHash":null,"registeredAt":"2026-08-26T04:12:07Z"}`,
		document(1).DocHash))
}

func TestLookupStatus(t *testing.T) {
	server := registrytest.New(t)
	for body, want := range map[string]string{
		listing():                                "registered",
		listing(`"registered"`, `"pending"`):     "pending",
		listing(`"registered"`, `"anchored"`):    "pending",
		listing(`"schemaId"`, `"somethingMore"`): "registered",
		listing(`"registered"`, `"anchored"`, `"onchainTxHash":null`, `"onchainTxHash":"0x12"`): "anchored",
	} {
		server.Intercept(reply(200, body))
		entry, err := open(t, server.URL+"/", 1000).Lookup(t.Context(), document(1).DocHash)
		if err != nil || entry.Status != want || entry.Root.String() != "0xab" || entry.RegisteredAt.Unix() != 1787717527 {
			t.Errorf("%s gave %+v, %v; want %s", body, entry, err, want)
		}
	}
	for _, request := range server.Requests() {
		if request.Header.Get(lemma.KeyHeader) != "" {
			t.Error("a lookup carried the API key")
		}
	}
}

func TestNotFoundInBothErrorForms(t *testing.T) {
	server := registrytest.New(t)
	for _, hook := range []registrytest.Hook{nil, reply(404, `{"error":{"code":"NOT_FOUND","message":"Document not found"}}`)} {
		server.Intercept(hook)
		if _, err := open(t, server.URL, 1000).Lookup(t.Context(), document(1).DocHash); !errors.Is(err, lemma.ErrNotFound) {
			t.Errorf("got %v", err)
		}
	}
}

func TestFalseRepliesAreNeitherSuccessNorNotFound(t *testing.T) {
	for name, hook := range map[string]registrytest.Hook{
		"HTML 200":         reply(200, "<html>Welcome</html>"),
		"HTML 404":         reply(404, "<html>Document not found</html>"),
		"a gateway's 404":  reply(404, `{"error":"no route for /v1/documents"}`),
		"empty 204":        reply(204, ""),
		"empty object":     reply(200, "{}"),
		"another document": reply(200, listing(document(1).DocHash.String(), document(2).DocHash.String())),
		"deep nesting":     reply(200, strings.Repeat("[", 60000)),
		"endless body": func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			for err := error(nil); err == nil; {
				_, err = io.WriteString(w, strings.Repeat(" ", 4096))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := registrytest.New(t)
			server.Intercept(hook)
			if _, err := open(t, server.URL, 1000).Lookup(t.Context(), document(1).DocHash); !errors.Is(err, registry.ErrUnreachable) {
				t.Errorf("Lookup gave %v", err)
			}
			if err := open(t, server.URL, 1000).Register(t.Context(), document(1)); !errors.Is(err, registry.ErrUnreachable) {
				t.Errorf("Register gave %v", err)
			}
		})
	}
}

func TestIncompleteListings(t *testing.T) {
	server := registrytest.New(t)
	for _, body := range []string{
		listing("commitmentRoot", "root"), listing("0x00AB", "0xZZ"), listing("registeredAt", "at"),
		listing("2026-08-26T", "yesterday"), listing(`"registered"`, `"revoked"`), listing(`"schemaId":"s"`, `"commitmentRoot":"0x1"`),
	} {
		server.Intercept(reply(200, body))
		client, _ := lemma.NewClient(server.URL, "")
		if entry, err := client.Lookup(t.Context(), document(1).DocHash); err == nil || errors.Is(err, lemma.ErrNotFound) {
			t.Errorf("%s gave %+v, %v", body, entry, err)
		}
	}
}

func TestKeyStaysWithTheRegistry(t *testing.T) {
	server, elsewhere := registrytest.New(t), registrytest.New(t)
	hooks := []registrytest.Hook{
		reply(401, `{"error":"\u001b[2J bad key `+registrytest.APIKey+`"}`),
		reply(400, `{"error":{"code":"`+registrytest.APIKey+`","message":"bad"}}`),
		func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprintf(conn, "%s\r\n\r\n", registrytest.APIKey)
			conn.Close()
		},
	}
	for _, code := range []int{301, 302, 307, 308} {
		hooks = append(hooks, reply(code, "", "Location", elsewhere.URL+lemma.DocumentsPath))
	}
	for i, hook := range hooks {
		server.Intercept(hook)
		err := open(t, server.URL, 1000).Register(t.Context(), document(1))
		if err == nil || strings.Contains(err.Error(), registrytest.APIKey) || strings.Contains(err.Error(), "\x1b") {
			t.Errorf("reply %d gave %v", i, err)
		}
	}
	if n := len(elsewhere.Requests()); n > 0 {
		t.Errorf("%d requests followed a redirect", n)
	}
}

// Neither Open nor Writable uses the network.
func TestAddresses(t *testing.T) {
	for address, want := range map[string]string{
		"https://registry.invalid/base/": "",
		"http://localhost:1":             "",
		"http://[::1]:1":                 "",
		"http://registry.invalid":        "only to loopback",
		"HTTP://localhost.invalid":       "only to loopback",
		"https://u:secret@a.invalid":     "password",
		"https://a.invalid/?key=secret":  "query",
		"ftp://a.invalid":                "not a valid URL",
		"https://":                       "not a valid URL",
	} {
		r, err := registry.Open(address, registry.Options{APIKey: "key\r\n"})
		if err == nil {
			err = r.Writable()
		}
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret")) {
			t.Errorf("%s gave %v, want %q", address, err, want)
		}
	}
}

func TestRetriesAndLookupsCountAgainstTheRate(t *testing.T) {
	t.Parallel()
	const rate = 150
	server := registrytest.New(t)
	var n atomic.Int64
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if n.Add(1)%3 == 0 {
			panic(http.ErrAbortHandler) // after which net/http repeats a GET unasked
		}
		next.ServeHTTP(w, r)
	})
	client, _ := registry.Open(server.URL, registry.Options{APIKey: registrytest.APIKey, Rate: rate, Patience: time.Minute})
	start := time.Now()
	var group errgroup.Group
	for i := range 40 {
		group.Go(func() error {
			if err := client.Register(t.Context(), document(i)); err != nil {
				return err
			}
			_, err := client.Lookup(t.Context(), document(i).DocHash)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	for i, request := range server.Requests() {
		if elapsed := request.Time.Sub(start); float64(i+1) > rate*elapsed.Seconds()+0.5 {
			t.Fatalf("request %d came after only %s", i+1, elapsed)
		}
	}
}

func TestBackoffGrowsAndIsJittered(t *testing.T) {
	t.Parallel()
	server := registrytest.New(t)
	server.Intercept(reply(503, ""))
	client, _ := registry.Open(server.URL, registry.Options{Rate: 1e6})
	var group errgroup.Group
	for i := range 20 {
		group.Go(func() error {
			_, err := client.Lookup(t.Context(), document(i).DocHash)
			return err
		})
	}
	if err := group.Wait(); !errors.Is(err, registry.ErrUnreachable) {
		t.Fatal(err)
	}
	times := map[string][]time.Time{}
	for _, request := range server.Requests() {
		times[request.Path] = append(times[request.Path], request.Time)
	}
	shortest, longest := time.Hour, time.Duration(0)
	for _, at := range times {
		if len(at) >= 4 {
			third := at[3].Sub(at[2])
			shortest, longest = min(shortest, third), max(longest, third)
		}
	}
	if shortest < 200*time.Millisecond || longest-shortest < 50*time.Millisecond {
		t.Errorf("third delays ran from %s to %s", shortest, longest)
	}
	before := len(server.Requests())
	if _, err := client.Lookup(t.Context(), document(99).DocHash); !errors.Is(err, registry.ErrUnreachable) || len(server.Requests()) > before {
		t.Errorf("a registry that was given up was asked again: %v", err)
	}
}

func TestRefusedConnectionEndsALongPatience(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(nil)
	server.Close()
	client, _ := registry.Open(server.URL, registry.Options{Patience: time.Hour})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if _, err := client.Lookup(ctx, document(1).DocHash); !errors.Is(err, registry.ErrUnreachable) {
		t.Error(err)
	}
}
