package pipeline_test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"trailctl/ingest"
	"trailctl/internal/keyfile"
	"trailctl/internal/registry/registrytest"
	"trailctl/pipeline"
	"trailctl/reconcile"
	"trailctl/register"
	"trailctl/seal"
)

// A site is a host that backfills to a registry on loopback.
type site struct {
	*testing.T
	dir, vault string
	registry   *registrytest.Server
}

func newSite(t *testing.T) *site {
	dir := t.TempDir()
	return &site{t, dir, filepath.Join(dir, "vault"), registrytest.New(t)}
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) init() error {
	_, err := pipeline.Init(pipeline.InitOptions{Vault: s.vault, Registry: s.registry.URL})
	return err
}

func calls(from, to int) string {
	var log strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&log, `{"ts":%d,"server":"s%d","tool":"t","actor":"a","args":{"password":"hunter-%d"},"result":"classified","outcome":"ok"}`+"\n",
			1787700000000+int64(i)*1000, i%2, i)
	}
	return log.String()
}

// ping returns an other event with the time of call i.
func ping(i int) string {
	return fmt.Sprintf(`{"timestamp":%d,"jsonrpc":"2.0","id":1,"method":"ping","params":{"note":"classified"}}`+"\n", 1787700000000+int64(i)*1000)
}

func (s *site) inputs(logs ...string) []ingest.Input {
	dir := s.TempDir()
	for i, log := range logs {
		s.check(os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), []byte(log), 0o600))
	}
	inputs, err := ingest.Expand([]string{dir})
	s.check(err)
	return inputs
}

func (s *site) options(logs ...string) pipeline.Options {
	return pipeline.Options{Vault: s.vault, Inputs: s.inputs(logs...), Upload: register.Options{APIKey: registrytest.APIKey, Rate: 5000}}
}

// backfill adds a run with a checkpoint only.
func (s *site) backfill(logs ...string) pipeline.Result {
	s.Helper()
	opts := s.options(logs...)
	opts.CheckpointOnly = true
	result, err := pipeline.Backfill(context.Background(), opts)
	s.check(err)
	return result
}

func (s *site) key() seal.PrivateKey {
	key, err := keyfile.Read(s.vault + ".key")
	s.check(err)
	return key
}

// holdsExactly demands that the trail has each event of the log once, and each call with its own document if it is owed one.
func (s *site) holdsExactly(log string) {
	s.Helper()
	state, err := pipeline.Status(pipeline.StatusOptions{Vault: s.vault})
	s.check(err)
	summary, err := reconcile.Run(context.Background(), reconcile.Options{
		Vault: s.vault, Inputs: s.inputs(log), Each: true, Trust: reconcile.Trust{Registry: s.registry.URL, Trail: state.Trail, Rate: 5000},
	}, nil)
	s.check(err)
	pings := int64(strings.Count(log, `"ping"`))
	want := int64(strings.Count(log, "\n")) - pings
	if summary.Result != reconcile.Clean || summary.Totals.Intact != want || summary.Others.Intact != pings || state.Pending != 0 {
		s.Fatalf("want %d intact and none pending, got %+v, %d pending, %q", want, summary.Totals, state.Pending, summary.Reasons)
	}
}

// files returns the content of each file in the vault.
func (s *site) files() map[string][]byte {
	files := map[string][]byte{}
	s.check(filepath.WalkDir(s.vault, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path], err = os.ReadFile(path)
		}
		return err
	}))
	return files
}

func (s *site) receipts() []byte {
	s.Helper()
	var out bytes.Buffer
	result, err := reconcile.Export(context.Background(), reconcile.ExportOptions{Vault: s.vault, Keys: []seal.PrivateKey{s.key()}}, &out)
	if err != nil || result.Unopened > 0 || len(result.Damage) > 0 {
		s.Fatalf("export: %+v, %v", result, err)
	}
	return out.Bytes()
}
