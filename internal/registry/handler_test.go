package registry_test

import (
	"encoding/json/v2"
	"io"
	"net/http"
	"strings"
	"testing"

	"trailctl/commit"
	"trailctl/internal/lemma"
	"trailctl/internal/registry/registrytest"
	"trailctl/internal/sdktest"
	"trailctl/seal"
)

func TestRoutes(t *testing.T) {
	server, key := registrytest.New(t), registrytest.APIKey
	text, _ := json.Marshal(document(1).Registration())
	body, root, entry := string(text), document(1).Root.String(), "/v1/documents/"+document(1).DocHash.String()
	for i, step := range []struct {
		method, path, key, body string
		status                  int
		reply                   string
	}{
		{"POST", "/v1/documents", "", body, 401, "API key"},
		{"POST", "/v1/documents", key + "x", body, 401, "API key"},
		{"POST", "/v1/documents", key, "{", 400, "JSON"},
		{"POST", "/v1/documents", key, "{}", 400, "docHash"},
		{"POST", "/v1/documents", key, strings.ReplaceAll(body, root, ""), 400, "commitments.root"},
		{"POST", "/v1/documents", key, strings.ReplaceAll(body, "mcp-gateway", strings.Repeat("x", 2000)), 400, "issuerId"},
		{"POST", "/v1/documents", key, body + strings.Repeat(" ", 8<<20), 413, "8 MiB"},
		{"GET", entry, "", "", 404, `{"error":"Document not found"}`},
		{"POST", "/v1/documents", key, body, 200, document(1).DocHash.String()},
		{"POST", "/v1/documents", key, strings.ReplaceAll(body, root, "0x1"), 200, `"registered"`},
		{"DELETE", entry, key, "", 405, "error"},
		{"PUT", entry, key, body, 405, "error"},
		{"GET", entry, "", "", 200, `"commitmentRoot":"` + root},
		{"GET", "/v1/documents/nonsense", "", "", 404, "Document not found"},
		{"GET", "/v1/documents", "", "", 405, "error"},
		{"GET", "/", "", "", 404, "route"},
	} {
		request, _ := http.NewRequest(step.method, server.URL+step.path, strings.NewReader(step.body))
		request.Header.Set(lemma.KeyHeader, step.key)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(i, err)
		}
		got, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if response.StatusCode != step.status || !strings.Contains(string(got), step.reply) {
			t.Errorf("step %d: %d %s, want %d %s", i, response.StatusCode, got, step.status, step.reply)
		}
	}
}

func TestSDKRegisters(t *testing.T) {
	server := registrytest.New(t)
	out := sdktest.Run(t, `
		import { create, commitDeep, documents } from "@lemmaoracle/sdk";
		const [apiBase, apiKey, docHash] = process.argv.slice(1);
		const { root, leaves, randomness } = commitDeep({ tool: "read_file", n: [1, 2] });
		const payload = {
			schema: "passthrough-v1", docHash, cid: "bafkreia", issuerId: "i", subjectId: "s", chainId: 8453, hooks: [],
			commitments: { scheme: "poseidon", root, leaves, randomness }, revocation: { root: "0x0" },
			signature: { format: "opaque", payload: "0x00", issuerId: "i" },
		};
		const refused = await documents.register(create({ apiBase, apiKey: "wrong" }), payload).catch(e => e.message);
		const reply = await documents.register(create({ apiBase, apiKey }), payload);
		console.log(JSON.stringify({ ...reply, root, refused }));`,
		nil, server.URL, registrytest.APIKey, document(1).DocHash.String())
	var got struct {
		Status, Refused string
		DocHash         seal.DocHash
		Root            commit.Hash
	}
	if err := json.Unmarshal(out, &got, json.MatchCaseInsensitiveNames(true)); err != nil {
		t.Fatal(err)
	}
	entry, err := open(t, server.URL, 1000).Lookup(t.Context(), got.DocHash)
	if err != nil || entry.Root != got.Root || got.Status != "registered" || !strings.Contains(got.Refused, "401") {
		t.Errorf("the SDK saw %s; the registry holds %+v, %v", out, entry, err)
	}
}
