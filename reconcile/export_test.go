package reconcile_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"trailctl/ingest"
	"trailctl/pipeline"
	"trailctl/reconcile"
	"trailctl/seal"
)

func TestExportWithNoFilterHasEveryPartOfACall(t *testing.T) {
	dir := t.TempDir()
	vault, log := filepath.Join(dir, "vault"), filepath.Join(dir, "log")
	created := must(pipeline.Init(pipeline.InitOptions{Vault: vault, CheckpointOnly: true}))
	key := must(seal.ParsePrivateKey(string(must(os.ReadFile(created.KeyFile)))))
	var text strings.Builder
	for second, members := range []string{
		`"method":"tools/call","params":{"name":"read","arguments":{"q":"the-question"}}`,
		`"result":{"content":[{"text":"the-result"}]}`,
		`"method":"ping","params":{"note":"the-further-line"}`,
		`"result":{}`,
	} {
		fmt.Fprintf(&text, `{"timestamp":"2026-08-26T04:00:0%dZ","jsonrpc":"2.0","id":"0f8fad5b-d9cb-469f-a165",%s}`+"\n", second, members)
	}
	must(0, os.WriteFile(log, []byte(text.String()), 0o600))
	must(pipeline.Backfill(t.Context(), pipeline.Options{Vault: vault, Inputs: []ingest.Input{{Name: log}}}))

	for _, tools := range [][]string{{"read"}, nil} {
		var receipts bytes.Buffer
		must(reconcile.Export(t.Context(), reconcile.ExportOptions{Vault: vault, Tools: tools, Keys: []seal.PrivateKey{key}}, &receipts))
		for _, word := range []string{"the-question", "the-result", "the-further-line"} {
			if !strings.Contains(receipts.String(), word) {
				t.Errorf("the receipts for the tools %q lack %s", tools, word)
			}
		}
		trust := reconcile.Trust{Registry: created.Registry, Trail: created.Trail}
		if summary := must(reconcile.Verify(t.Context(), reconcile.VerifyOptions{Receipts: &receipts, Trust: trust}, nil)); summary.Result != reconcile.Clean {
			t.Errorf("the receipts for the tools %q: %s", tools, summary.Reasons)
		}
	}
}
