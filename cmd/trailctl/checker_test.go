package main

import (
	"crypto/sha256"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"math/big"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"trailctl/internal/registry"
	"trailctl/internal/sdktest"
	"trailctl/internal/trail"
)

const (
	fixtureTrail  = "902b76af7d09cb06979e6a65382077f1"
	fixtureSigner = "0x5050A4F4b3f9338C3472dcC01A87C76A144b3c9c"
)

// A checked is a receipt, and how the outside checker's line for it must begin.
type checked struct{ result, receipt string }

func giving(result string, receipts ...string) (all []checked) {
	for _, receipt := range receipts {
		all = append(all, checked{result, receipt})
	}
	return all
}

// runOutsider runs examples/check-receipts.mjs, which knows only docs/specification.md.
func (l *lab) runOutsider(lines []string, flags ...string) outcome {
	l.Helper()
	script, err := os.ReadFile(project + "/examples/check-receipts.mjs")
	l.check(err)
	var stdin, stderr strings.Builder
	for _, line := range lines {
		stdin.WriteString(line + "\n")
	}
	cmd := exec.Command("node", append([]string{"--input-type=module", "--eval", string(script), "--"}, flags...)...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = sdktest.Require(l), strings.NewReader(stdin.String()), &stderr
	stdout, err := cmd.Output()
	if !errors.As(err, new(*exec.ExitError)) {
		l.check(err)
	}
	return outcome{cmd.ProcessState.ExitCode(), string(stdout), stderr.String()}
}

// outsider demands an exit code of the outside checker, and its line for each receipt.
func (l *lab) outsider(code int, want []checked, flags ...string) {
	l.Helper()
	var lines []string
	for _, c := range want {
		lines = append(lines, c.receipt)
	}
	ran := l.runOutsider(lines, flags...)
	got := slices.Collect(strings.Lines(ran.stdout))
	if ran.code != code || len(got) != len(want) {
		l.Fatalf("checker %v: exit %d, want %d and %d lines:\n%s%s", flags, ran.code, code, len(want), ran.stdout, ran.stderr)
	}
	for i, c := range want {
		if !strings.HasPrefix(got[i], fmt.Sprintf("%d %s", i+1, c.result)) {
			l.Errorf("checker %v: got %q, want %q", flags, got[i], c.result)
		}
	}
}

// fixtureLab works in a copy of a stored vault's folder, and serves its registry.
func fixtureLab(t *testing.T, name string) (l *lab, url string, receipts []string) {
	l = newLab(t)
	l.dir = l.path("old")
	l.check(os.CopyFS(l.dir, os.DirFS("testdata/"+name)))
	file, err := registry.OpenFile(l.path("vault.registry"))
	l.check(err)
	server := httptest.NewServer(registry.Handler(file, "", t.Errorf))
	t.Cleanup(server.Close)
	return l, server.URL, strings.Split(strings.TrimSpace(l.read("receipts.jsonl")), "\n")
}

func TestCheckerPassesOnlyWhatWasPinned(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a few seconds")
	}
	l, url, receipts := fixtureLab(t, "format-1")
	const registered = "2027-01-02T15:42:40" // the first checkpoint
	l.outsider(0, giving("ok", receipts...), "--registry", url, "--trail", fixtureTrail, "--signer", fixtureSigner, "--trust-before", "2027-01-03T00:00:00Z")
	l.outsider(0, giving("ok", receipts[0]), "--registry", url, "--trust-before", registered+".001Z")
	l.outsider(1, giving("FAILED step 7", receipts[0]), "--registry", url, "--trail", l.trail)
	l.outsider(1, giving("FAILED step 7", receipts[0]), "--registry", url, "--trust-before", registered+"Z")
	l.outsider(1, giving("FAILED step 9", receipts[0]), "--registry", url, "--trail", fixtureTrail, "--signer", "0x"+strings.Repeat("1", 40))
	l.outsider(1, giving("FAILED step 6", receipts[0]), "--registry", l.registry.URL, "--trail", fixtureTrail)
	l.outsider(1, nil, "--registry", url, "--trail", fixtureTrail)
	l.outsider(2, nil, "--registry", url)
	l.outsider(2, nil, "--registry", url, "--trust-before", registered)
	l.outsider(2, nil, "--trail", fixtureTrail)
}

// mirrored returns the other ECDSA signature of the same text and key, whose s is high.
func mirrored(signature string) string {
	order, _ := new(big.Int).SetString("fffffffffffffffffffffffffffffffebaaedce6af48a03bbfd25e8cd0364141", 16)
	s, _ := new(big.Int).SetString(signature[66:130], 16)
	return fmt.Sprintf("%s%064x%s", signature[:66], s.Sub(order, s), map[string]string{"1b": "1c", "1c": "1b"}[signature[130:]])
}

func memberText(line, name string) string {
	return strings.Trim(strings.TrimPrefix(member(line, name), `"`+name+`":`), `"`)
}

func TestCheckerFailsAlteredReceipts(t *testing.T) {
	l, url, receipts := fixtureLab(t, "format-1")
	good, other, paired, notUTF8 := receipts[1], receipts[0], receipts[4], receipts[15]
	changed := func(old, new string) string { return swap(t, good, old, new) }
	borrowed := func(name, from string) string { return changed(member(good, name), member(from, name)) }
	signature := memberText(good, "signature")

	// The same log in another vault of the same trail id: sound in itself, and never registered.
	l.check(os.Mkdir(l.path("forged"), 0o700))
	l.write("forged/vault.json", []string{swap(t, strings.TrimSpace(l.read("vault/vault.json")), "vault.registry", "forged.registry")})
	l.check(registry.Create(l.path("forged.registry")))
	l.must(0, "backfill", "--vault", "forged", "logs/1-plain.jsonl")
	forged, _, _ := strings.Cut(l.must(0, "export", "--vault", "forged", "--reveal", "all").stdout, "\n")

	l.outsider(1, slices.Concat(
		giving("ok", good, changed(`1.50`, `15e-1`)),
		giving("FAILED step 1", good[:len(good)/2],
			changed(`"tool":"read"`, `"tool":"shown","t\u006fol":"read"`),
			changed(`"record":`, `"record":{},"record":`),
			changed(`"outcome":`, `"deny":[],"outcome":`),
			changed(`"outcome":`, `"resultHash":[],"outcome":`),
			changed(`"files"`, `"\ud800"`),
			changed(`"files"`, "\"\xff\"")),
		giving("FAILED step 2", borrowed("actor", other), borrowed("randomness", other), borrowed("root", other)),
		giving("FAILED step 3", borrowed("docHash", other), borrowed("cid", other), borrowed("ciphertext", other), changed(`"ciphertext":"`, `"ciphertext":"!`)),
		giving("FAILED step 4", borrowed("index", other), borrowed("callsRoot", paired), changed(`"index":1`, `"index":5`),
			changed(`"path":["0x`, `"path":["0x`+strings.Repeat("1", 64)+`","0x`)),
		giving("FAILED step 5", changed(`"count":3`, `"count":4`), changed(`"format":1`, `"format":2`), changed(`"format":1`, `"format":1,"extra":{}`),
			changed(`"earlierTo":null`, `"earlierTo":1`), borrowed("number", paired), borrowed("manifestHash", paired)),
		giving("FAILED step 6", forged),
		giving("FAILED step 8", changed("1234567890123456789", "1234567890123456788"),
			changed(`{\"timestamp\"`, `{\"user\":\"shown\",\"timestamp\"`),
			swap(t, receipts[2], `\"note\":1,`, `\"note\":1, `),
			swap(t, notUTF8, "Ii9jYWbp", "Ii9jYWbo"),
			paired[:strings.LastIndex(paired, `","{`)]+`"]}`),
		giving("FAILED step 9", borrowed("signature", paired), changed(`"signature"`, `"stripped"`), changed(signature, mirrored(signature))),
		giving("FAILED", changed(`"proof"`, `"stripped"`)),
	), "--registry", url, "--trail", fixtureTrail, "--signer", fixtureSigner)
}

func TestCheckerPassesFreshReceipts(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a few seconds")
	}
	l := newLab(t)
	l.backfill(l.calls(0, 2100))
	all := l.export("--key", "vault.key")
	sample := []string{all[0], all[1], all[683], all[1023], all[1024], all[2047], all[2048], all[2098], all[2099]}

	// Events at the edges of the hash's rules.
	odd := []string{"{\"tool\":\"lines\",\r\n\"n\":1,\r\r\n\"n\":2,\r\"m\":1}", "tool=text server=plain"}
	for _, args := range []string{
		`[-0, -0.0, 1E2, 1e21, 1e-7, 1e-999, 1e999, -1e999, 1234567890123456789.0, -` + strings.Repeat("9", 400) + `]`,
		`{"\ud83d\ude00":1, "\ufb33":2, "10":3, "2":4, "":5, "__proto__":6}`,
		`["\u007f\u2028\/\b\u001f", "\\", "\\\"", true, null, { }]`,
		`{"a":1, "\u0061":2}`, `[ "\ud800"]`, `[1, `,
		strings.Repeat("[ ", 9999) + strings.Repeat("]", 9999),
	} {
		odd = append(odd, `{"tool":"odd","args":`+args+`}`)
	}
	l.backfill(l.splunk(odd))
	tooDeep := `{"tool":"odd","args":` + strings.Repeat("[ ", 10000) + strings.Repeat("]", 10000) + `}`
	l.must(3, "backfill", "--vault", "vault", "--rate", "5000", "--checkpoint-only", l.write("night", l.splunk([]string{l.call(2100), tooDeep})))
	sample = append(sample, l.export("--key", "vault.key")[2100:]...)
	if want := 9 + len(odd) + 2; len(sample) != want {
		t.Fatalf("%d receipts, want %d", len(sample), want)
	}

	sealed := l.export("--tool", "tool-7", "--key", "vault.key", "--recipient", l.keygen("auditor.key"))
	withoutEvents := l.export("--tool", "tool-8")
	for _, fields := range []string{"all", "tool", "subject", "ts,actor,subject", "all,subject"} {
		withoutEvents = append(withoutEvents, l.export("--tool", "tool-8", "--reveal", fields)...)
	}
	request, response := rpc(1)
	l.backfill([]string{splunkRow(request, l.at(2200))})
	l.backfill([]string{splunkRow(response, l.at(2201))})
	sample = append(sample, l.export("--key", "vault.key", "--since", stamp(l.at(2200)))...)
	l.says(sample[len(sample)-1], `"kind":"event"`)
	pinned := []string{"--registry", l.registry.URL, "--trail", l.trail}
	l.outsider(0, giving("ok", slices.Concat(sample, sealed, withoutEvents)...), append(pinned, "--key", l.path("auditor.key"))...)
	l.outsider(1, giving("FAILED", sealed...), append(pinned, "--key", l.path("vault.key"))...)
}

func TestCheckerAndVerifyFailAlteredFields(t *testing.T) {
	l := newLab(t)
	l.backfill(l.calls(0, 4))
	edited := l.calls(0, 4)
	edited[2] = swap(t, edited[2], "agent:2", "agent:9")
	l.must(1, "backfill", "--vault", "vault", "--checkpoint-only", l.write("night", edited))
	few, all := l.export("--reveal", "tool,actor,subject"), l.export("--reveal", "all")
	good := few[1]
	digests := regexp.MustCompile(`"digests":\{.*?\}`)
	cases := []struct{ step, verdict, receipt string }{
		{"1", "modified", swap(t, good, `"record":{`, `"record":{"outcome":"denied",`)},
		{"1", "modified", swap(t, good, `"tool":"tool-1",`, ``)},
		{"1", "unverified", swap(t, good, `"record":`, `"args":"harmless","record":`)},
		{"1", "unverified", swap(t, good, `"record":`, member(all[1], "docHash")+`,"record":`)},
		{"1", "modified", swap(t, good, `"record":`, `"events":["{}"],"record":`)},
		{"1", "corrupt", swap(t, good, ","+member(good, "rest"), ``)},
		{"2", "modified", swap(t, good, `"actor":"agent:1"`, `"actor":"agent:9"`)},
		{"2", "modified", swap(t, good, `"actor":"agent:1"`, `"actor":null`)},
		{"2", "modified", swap(t, good, member(good, "subject"), member(few[0], "subject"))},
		{"2", "modified", swap(t, all[1], member(all[1], "argsHash"), member(all[0], "argsHash"))},
		{"4", "corrupt", swap(t, good, member(good, "rest"), member(few[0], "rest"))},
		{"4", "corrupt", swap(t, all[1], member(all[1], "details"), member(all[0], "details"))},
		{"4", "corrupt", swap(t, good, `"kind":"call"`, `"kind":"event"`)},
		{"4", "corrupt", swap(t, few[4], `"kind":"version"`, `"kind":"call"`)},
		{"2", "corrupt", swap(t, good, digests.FindString(good), digests.FindString(few[0]))},
		{"5", "corrupt", swap(t, good, `"versionCount":0`, `"versionCount":1`)},
		{"5", "corrupt", swap(t, good, `,"order":null`, ``)},
		{"11", "modified", few[4]},
	}
	want := giving("ok", good, all[1])
	for _, c := range cases {
		want = append(want, checked{"FAILED step " + c.step + ":", c.receipt})
		got := l.run("verify", l.write("one", []string{c.receipt}), "--registry", l.registry.URL, "--trail", l.trail, "--format", "jsonl")
		if got.code == 0 || memberText(got.stdout, "verdict") != c.verdict {
			t.Errorf("exit %d, want %s for %s:\n%s", got.code, c.verdict, c.receipt, got.stdout+got.stderr)
		}
	}
	l.outsider(1, want, "--registry", l.registry.URL, "--trail", l.trail)
}

func TestCheckerAndVerifyAgreeOnLateCalls(t *testing.T) {
	l := newLab(t)
	l.start = l.start.AddDate(0, 0, -10)
	l.registry.SetTime(l.at(3600))
	l.backfill([]string{l.call(0), l.call(10)})
	l.registry.SetTime(l.at(2).Add(48 * time.Hour))
	l.backfill([]string{swap(t, l.call(0), "tool-0", "same-time"), l.call(1), l.call(2)})
	receipts := l.export()[2:]

	l.verify(3, []string{"late tool-1"}, receipts, "--trail", l.trail)
	l.outsider(1, []checked{{"ok", receipts[0]}, {"FAILED step 10", receipts[1]}, {"ok", receipts[2]}}, "--registry", l.registry.URL, "--trail", l.trail)
	l.verify(0, nil, receipts, "--trust-before", stamp(time.Now()))
	l.outsider(0, giving("ok", receipts...), "--registry", l.registry.URL, "--trust-before", stamp(time.Now()))
}

func TestSpecificationExamplesAreTrue(t *testing.T) {
	l, url, receipts := fixtureLab(t, "format-2")
	page := pages(t)[project+"/docs/specification.md"]
	blocks := regexp.MustCompile("(?s)```json\n(.*?)```").FindAllStringSubmatch(page, -1)
	hashes := regexp.MustCompile("(?m)^\\| `(\\{.*?)` \\| (?:`(.*)`|the same bytes) \\| `(0x.*)` \\|$").FindAllStringSubmatch(page, -1)
	if len(blocks) != 2 || len(hashes) != 2 {
		t.Fatalf("found %d JSON blocks and %d hashes", len(blocks), len(hashes))
	}

	for _, row := range hashes {
		event, hashed, want := row[1], row[2], row[3]
		if hashed == "" {
			hashed = event
		}
		// The examples name no tool, so one is mapped.
		record := l.must(0, "ingest", l.write("event", []string{event}), "--map", "tool=a", "--format", "jsonl").stdout
		if got := memberText(record, "eventHash"); got != want || fmt.Sprintf("0x%x", sha256.Sum256([]byte(hashed))) != want {
			t.Errorf("%s has the hash %s; the page says %s, of %s", event, got, want, hashed)
		}
	}

	compact := func(text string) string {
		value := jsontext.Value(text)
		l.check(value.Compact())
		return string(value)
	}
	checkpoint := compact(blocks[0][1])
	if want := compact(l.read("vault/runs/000001/checkpoint.json")); checkpoint != want {
		t.Errorf("the page's checkpoint is not %s", want)
	}
	if compact(swap(t, blocks[1][1], "{…}", checkpoint)) != receipts[0] {
		t.Errorf("the page's receipt is not %s", receipts[0])
	}
	id, signer := memberText(checkpoint, "trail"), regexp.MustCompile("This one's is `(0x.*)`").FindStringSubmatch(page)[1]
	docHash, _ := trail.ID(id).Locate(1)
	l.says(page, fmt.Sprintf("docHash is `%s`", docHash))
	pinned := []string{"--registry", url, "--trail", id, "--signer", signer, "--trust-before", "2027-01-09T00:00:00Z"}
	l.must(0, append([]string{"verify", "receipts.jsonl"}, pinned...)...)
	l.must(0, append([]string{"reconcile", "--vault", "vault", "calls.jsonl"}, pinned...)...)
	l.must(0, "status", "--vault", "vault", "--key", "holder.key")
}
