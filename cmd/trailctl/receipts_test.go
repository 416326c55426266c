package main

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"trailctl/internal/keyfile"
	"trailctl/internal/registry/registrytest"
	"trailctl/internal/sdktest"
	"trailctl/internal/trail"
)

func (l *lab) export(flags ...string) []string {
	l.Helper()
	return strings.Split(strings.TrimSpace(l.must(0, append([]string{"export", "--vault", "vault"}, flags...)...).stdout), "\n")
}

func (l *lab) verify(code int, want, receipts []string, flags ...string) []row {
	l.Helper()
	return l.expect(code, want, append([]string{"verify", l.write("receipts", receipts)}, flags...)...)
}

func (l *lab) keygen(name string) (public string) {
	return strings.TrimSpace(l.must(0, "keygen", "--out", name).stdout)
}

// member returns a member of a line of JSON, such as "root":"0x12".
func member(line, name string) string {
	return regexp.MustCompile(`"` + name + `":("[^"]*"|\d+)`).FindString(line)
}

func TestReceiptsVerifyWithoutTheVault(t *testing.T) {
	l := newLab(t)
	l.backfill(l.calls(0, 2100))
	l.backfill(l.calls(2100, 2101))
	all, chosen := l.export("--reveal", "all"), l.export("--server", "server-1", "--actor", "agent:0", "--since", stamp(l.at(1020)), "--until", stamp(l.at(1030)))
	l.must(3, "export", "--vault", "vault", "--tool", "mistyped")
	l.remove("vault")

	l.verify(0, each("intact", 0, 2101), all, "--trail", l.trail, "--all")
	l.verify(0, []string{"intact tool-1023", "intact tool-1029"}, chosen, "--trust-before", stamp(time.Now().Add(time.Hour)), "--all")
	l.says(l.verify(0, []string{"intact tool-1023", "intact tool-1023"}, []string{chosen[0], chosen[0]}, "--trail", l.trail, "--all")[1].Note, "same call")
	l.verify(3, nil, chosen)
	l.verify(3, nil, nil, "--trail", l.trail)
	l.verify(1, []string{"corrupt tool-1023", "corrupt tool-1029"}, chosen, "--trail", string(trail.NewID()))
	for _, secret := range []string{"secret", member(all[1024], "tool"), member(all[1024], "root"), member(all[1024], "docHash"), "night",
		memberText(all[1023], "argsHash"), memberText(all[1023], "eventHash"), memberText(all[1023], "root"), memberText(all[1023], "randomness"), memberText(all[1023], "docHash")} {
		if strings.Contains(strings.Join(chosen, ""), secret) {
			t.Errorf("the receipts reveal %s", secret)
		}
	}
	l.registry.Intercept(registrytest.Reply(404, `{"error":"Document not found"}`, "Content-Type", "application/json"))
	l.verify(3, []string{"unverified tool-1023", "unverified tool-1029"}, chosen, "--trail", l.trail)
}

func TestAlteredReceipts(t *testing.T) {
	l := newLab(t)
	l.backfill(l.calls(0, 5))
	receipts := l.export("--key", "vault.key")
	good, other := receipts[1], receipts[2]
	borrowed := func(name string) string { return swap(t, good, member(good, name), member(other, name)) }
	for _, tt := range []struct{ verdict, receipt string }{
		{"modified", swap(t, good, `"actor":"agent:1"`, `"actor":"agent:9"`)},
		{"modified", swap(t, good, `"outcome":"ok"`, `"deny":[],"outcome":"ok"`)},
		{"modified", swap(t, good, `"actor":"agent:1"`, `"actor":"agent:9","actor":"agent:1"`)},
		{"modified", swap(t, good, `secret-1`, `public`)},
		{"modified", borrowed("randomness")},
		{"corrupt", borrowed("root")},
		{"corrupt", borrowed("docHash")},
		{"corrupt", borrowed("cid")},
		{"corrupt", borrowed("ciphertext")},
		{"corrupt", borrowed("index")},
		{"corrupt", swap(t, good, `"count":5`, `"count":6`)},
		{"corrupt", swap(t, good, `"count":5`, `"count":5,"note":[]`)},
		{"corrupt", swap(t, good, `"previous":null,`, ``)},
		{"corrupt", swap(t, good, `"path":["0x`, `"path":["0x`+strings.Repeat("1", 64)+`","0x`)},
		{"unverified", swap(t, good, `"record":`, `"Record":{"tool":"shown"},"record":`)},
		{"unverified", swap(t, good, `"proof"`, `"stripped"`)},
	} {
		l.verify(map[bool]int{false: 1, true: 3}[tt.verdict == "unverified"], []string{tt.verdict + " tool-1"}, []string{receipts[0], tt.receipt}, "--trail", l.trail)
	}
	l.verify(1, []string{"modified tool-1 $.actor"}, []string{swap(t, good, `"actor":"agent:1"`, `"actor":"agent:9"`)}, "--key", "vault.key")

	for cause, receipt := range map[string]string{
		"not a receipt":     good[:len(good)/2],
		"duplicate":         swap(t, good, `"record":`, `"record":{"tool":"shown"},"record":`),
		"lacks docHash":     `{"hello":"world"}`,
		"format 3":          swap(t, good, `"format":2`, `"format":3`),
		"nest":              `{` + member(good, "docHash") + `,"randomness":"00","record":` + strings.Repeat("[", 6000) + strings.Repeat("]", 6000) + `}`,
		"no --key opens it": `{` + member(good, "docHash") + `,"randomness":"00",` + member(good, "ciphertext") + `}`,
	} {
		got := l.must(2, "verify", "--registry", l.registry.URL, l.write("bad", []string{receipts[0], "", receipt}))
		l.says(got.stderr, "bad:3: ")
		l.says(got.stderr, cause)
	}
}

func TestExportRecoversALogForItsRecipientAlone(t *testing.T) {
	l := newLab(t)
	log := append(bareRPC(0, 2), swap(t, l.call(2), "secret", "\xff"))
	l.backfill(log)
	var recovered []string
	for _, line := range l.export("--key", "vault.key") {
		for _, event := range decodeJSON[trail.Receipt](l, line).Events {
			recovered = append(recovered, string(event))
		}
	}
	if !slices.Equal(recovered, log) {
		t.Errorf("recovered %q", recovered)
	}

	sealed := l.export("--key", "vault.key", "--recipient", l.keygen("auditor.key"))
	if text := strings.Join(sealed, ""); strings.Contains(text, "tool-") || strings.Contains(text, "secret-") {
		t.Errorf("not sealed: %s", text)
	}
	if got := l.verify(0, each("intact", 0, 3), sealed, "--trail", l.trail, "--key", "auditor.key", "--all")[0]; !slices.Equal(got.Original, log[:2]) {
		t.Errorf("the auditor sees %q", got.Original)
	}
	l.verify(2, nil, sealed, "--trail", l.trail, "--key", "vault.key")
	l.must(2, "export", "--vault", "vault", "--key", "auditor.key")
}

func TestExportGoesOnPastDamage(t *testing.T) {
	l := newLab(t)
	l.backfill(l.calls(0, 1026))
	l.rewrite(func(t *table) { t.set(3, "actor", []byte("nobody")) })
	l.must(1, "export", "--vault", "vault", "--out", "rest.jsonl")
	l.expect(0, each("intact", 1024, 1026), "verify", "rest.jsonl", "--trail", l.trail, "--all")
}

func TestReceiptsShowLaundering(t *testing.T) {
	l := newLab(t)
	l.start = l.start.AddDate(0, 0, -10)
	l.registry.SetTime(l.at(3600))
	l.backfill([]string{l.call(0), l.call(2)})
	l.registry.SetTime(time.Time{})
	l.backfill([]string{l.call(1), l.call(3)})
	l.verify(3, []string{"late tool-1"}, l.export(), "--trail", l.trail)
	l.verify(1, []string{"inserted tool-1", "uncovered tool-3"}, l.export(), "--trust-before", stamp(l.at(7200)))
}

func TestSignedAndAnchoredCheckpoints(t *testing.T) {
	l := newLab(t, "--chain-id", "8453")
	address := func(name string) string {
		l.keygen(name)
		key, err := keyfile.Read(l.path(name))
		l.check(err)
		return key.Address().String()
	}
	issuer, stranger := address("issuer.key"), address("stranger.key")
	l.says(l.backfill(l.calls(0, 2), "--issuer-key", "issuer.key").stderr, issuer)
	requests := l.registry.Requests()
	sent := string(requests[slices.IndexFunc(requests, func(r registrytest.Request) bool { return r.Method == http.MethodPost })].Body)
	l.says(sent, `"chainId":8453`)
	l.says(sent, swap(t, member(l.export()[0], "signature"), "signature", "payload"))

	l.reconcile(0, nil, l.calls(0, 2), "--signer", issuer)
	l.verify(0, nil, l.export(), "--trail", l.trail, "--signer", strings.ToLower(issuer))
	l.reconcile(1, append([]string{"corrupt"}, each("corrupt", 0, 2)...), l.calls(0, 2), "--signer", stranger)
	l.verify(1, each("corrupt", 0, 1), []string{swap(t, l.export()[0], `"signature"`, `"stripped"`)}, "--trail", l.trail, "--signer", issuer)

	l.says(l.must(2, "backfill", "--vault", "vault", "night").stderr, "--issuer-key")
	l.backfill(l.calls(2, 3), "--issuer-key", "stranger.key")
	l.reconcile(1, []string{"corrupt", "corrupt tool-2"}, l.calls(0, 3), "--signer", issuer)
	l.reconcile(0, nil, l.calls(0, 3), "--signer", issuer, "--signer", stranger)

	docHash, _ := trail.ID(l.trail).Locate(1)
	l.registry.Intercept(rewriting(docHash, func(body string) (int, string) {
		body = regexp.MustCompile(`,?"onchainTxHash":null`).ReplaceAllString(body, "")
		return 200, swap(t, body, member(body, "status"), `"status":"anchored","onchainTxHash":"0x`+strings.Repeat("ab", 32)+`"`)
	}))
	if got := l.verify(0, each("intact", 0, 3), l.export(), "--trail", l.trail, "--all"); got[0].Status != "anchored" || got[2].Status == "anchored" {
		t.Errorf("statuses %q and %q", got[0].Status, got[2].Status)
	}
}

const sdkUser = `
import { create, commitDeep, encrypt, documents } from "@lemmaoracle/sdk";
const [apiBase, apiKey, holderKey] = process.argv.slice(1);
const client = create({ apiBase, apiKey });
for (const record of [{ tool: "plain", n: [1.5, { deep: null }] }, { tool: "partly", deny: [] }, "just text"]) {
  const { root, randomness } = commitDeep(record);
  const { docHash, cid, ciphertext } = await encrypt(client, { payload: record, holderKey });
  await documents.register(client, { schema: "passthrough-v1", docHash, cid, issuerId: "sdk", subjectId: "sdk",
    commitments: { scheme: "poseidon", root, leaves: [root], randomness: "0x0" }, revocation: { scheme: "none", root: "0x" + "0".repeat(64) } });
  console.log(JSON.stringify({ docHash, randomness, record }));
  console.log(JSON.stringify({ docHash, randomness, ciphertext }));
}`

func TestVerifyTakesWhatSDKUsersKept(t *testing.T) {
	l := newLab(t)
	kept := strings.Split(strings.TrimSpace(string(sdktest.Run(t, sdkUser, nil, l.registry.URL, registrytest.APIKey, l.keygen("sdk.key")))), "\n")
	soon := []string{"--key", "sdk.key", "--trust-before", stamp(time.Now().Add(time.Hour))}

	rows := l.verify(0, []string{"intact plain", "intact plain", "intact partly", "intact partly", "intact", "intact"}, kept, append(soon, "--all")...)
	if rows[0].Note != "" || !strings.Contains(rows[2].Note, "deny") {
		t.Errorf("notes %q and %q", rows[0].Note, rows[2].Note)
	}
	l.says(l.verify(0, []string{"intact plain"}, []string{swap(t, kept[0], `{"tool"`, `{"tool":"plain","tool"`)}, append(soon, "--all")...)[0].Note, "tool")
	l.verify(3, nil, kept, "--key", "sdk.key")
	l.verify(3, []string{"uncovered plain"}, kept[:1], "--trust-before", stamp(l.start))
	l.verify(3, []string{"unverified plain"}, kept[:1], "--trail", l.trail)
	l.verify(1, []string{"modified plain"}, []string{swap(t, kept[0], "1.5", "2.5")}, soon...)
	l.verify(1, []string{"modified plain"}, []string{swap(t, kept[0], member(kept[0], "docHash"), member(kept[2], "docHash"))}, soon...)
	l.verify(1, []string{"corrupt partly"}, []string{swap(t, kept[1], member(kept[1], "ciphertext"), member(kept[3], "ciphertext"))}, soon...)
}

const sdkAuditor = `
import { commitDeep, decrypt } from "@lemmaoracle/sdk";
import { readFileSync } from "node:fs";
const [registry, holderPrivateKey] = process.argv.slice(1);
for (const line of readFileSync(0, "utf8").trim().split("\n")) {
  const { docHash, ciphertext, randomness } = JSON.parse(line);
  const { payload } = await decrypt({ ciphertext, holderPrivateKey });
  const { commitmentRoot } = await (await fetch(registry + "/v1/documents/" + docHash)).json();
  console.log(payload.tool, BigInt(commitDeep(payload, { randomness: randomness.slice(2) }).root) === BigInt(commitmentRoot));
}`

func TestSDKOpensSealedRecordsToTheirRegisteredRoots(t *testing.T) {
	l := newLab(t)
	l.must(0, "backfill", "--vault", "vault", "--rate", "5000", l.write("night", append(bareRPC(0, 1), swap(t, l.call(1), "agent:1", `監査\u2028\ud800`))))
	got := sdktest.Run(t, sdkAuditor, []byte(strings.Join(l.export("--reveal", "all"), "\n")), l.registry.URL, strings.TrimSpace(l.read("vault.key")))
	if want := "tool-0 true\ntool-1 true\n"; string(got) != want {
		t.Errorf("the SDK says:\n%s", got)
	}
}
