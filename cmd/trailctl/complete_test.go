package main

import (
	"crypto/sha256"
	"encoding/json/jsontext"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"trailctl/internal/event"
)

// prove exports a proof of completeness for the times of some calls.
func (l *lab) prove(code, from, to int, flags ...string) []string {
	l.Helper()
	args := append([]string{"export", "--vault", "vault", "--complete", "--since", stamp(l.at(from)), "--until", stamp(l.at(to))}, flags...)
	return strings.Split(strings.TrimSpace(l.must(code, args...).stdout), "\n")
}

func (l *lab) verifyProof(proof []string, flags ...string) outcome {
	l.Helper()
	return l.run(append([]string{"verify", l.write("proof", proof), "--registry", l.registry.URL, "--rate", "5000", "--trail", l.trail}, flags...)...)
}

// bothSay demands the same exit code of verify and of the outside checker, and returns what verify printed.
func (l *lab) bothSay(code int, what string, proof []string, flags ...string) string {
	l.Helper()
	ours := l.verifyProof(proof, flags...)
	if ours.code != code || strings.Contains(ours.stdout, "This file proves") != (code == 0) {
		l.Errorf("%s: verify exits %d, want %d:\n%s%s", what, ours.code, code, ours.stdout, ours.stderr)
	}
	if theirs := l.runOutsider(proof, append([]string{"--registry", l.registry.URL, "--trail", l.trail}, flags...)...); theirs.code != code {
		l.Errorf("%s: the checker exits %d, want %d:\n%.2000s%s", what, theirs.code, code, theirs.stdout, theirs.stderr)
	}
	return ours.stdout
}

// reclaim edits a proof's claim as a forger would, who then mends its last line.
func (l *lab) reclaim(proof []string, oldAndNew ...string) []string {
	l.Helper()
	forged := slices.Clone(proof)
	for pair := range slices.Chunk(oldAndNew, 2) {
		forged[0] = swap(l.T, forged[0], pair[0], pair[1])
	}
	claim := decodeJSON[map[string]map[string]jsontext.Value](l, forged[0])["completeness"]["claim"]
	forged[len(forged)-1] = fmt.Sprintf(`{"completeness":{"end":"%s"}}`, event.HashOf(claim))
	return forged
}

func (l *lab) lineWith(proof []string, text string) int {
	l.Helper()
	at := slices.IndexFunc(proof, func(line string) bool { return strings.Contains(line, text) })
	if at < 0 {
		l.Fatalf("no line has %s", text)
	}
	return at
}

func withLine(lines []string, at int, with ...string) []string {
	return slices.Replace(slices.Clone(lines), at, at+1, with...)
}

func TestProofFailsIfItIsAltered(t *testing.T) {
	l := newLab(t)
	l.backfill(l.calls(0, 5))
	l.backfill(l.calls(5, 9))
	proof := l.prove(0, 1, 7, "--actor", "agent:1")
	l.says(l.bothSay(0, "as exported", proof), `exactly these 2 calls by "agent:1" from `+stamp(l.at(1)))
	for i := range proof {
		if got := l.verifyProof(withLine(proof, i)); got.code != 1 {
			t.Errorf("without line %d: exit %d\n%s", i+1, got.code, got.stdout+got.stderr)
		}
	}

	theirs := l.prove(0, 1, 7, "--actor", "agent:2")
	subject := func(proof []string) string { return regexp.MustCompile(`pseudonym:\w+`).FindString(proof[0]) }
	fitting, secondRun, firstRun := l.lineWith(proof, "tool-4"), 2, l.lineWith(proof[2:], `"number":1,`)+2
	asOther := theirs[firstRun+2+4] // call 4, which shows its pseudonym
	for what, forged := range map[string][]string{
		"a receipt is removed":          withLine(proof, fitting),
		"the end is removed":            proof[:len(proof)-1],
		"a receipt is made an other":    withLine(proof, fitting, asOther),
		"and shows another pseudonym":   withLine(proof, fitting, swap(t, asOther, subject(proof), subject(theirs))),
		"an earlier run is left out":    append(slices.Clone(proof[:firstRun]), proof[len(proof)-1]),
		"a run's times are changed":     withLine(proof, secondRun, strings.ReplaceAll(proof[secondRun], stamp(l.at(5)), stamp(l.at(8)))),
		"the period is edited":          withLine(proof, 0, swap(t, proof[0], stamp(l.at(1)), stamp(l.at(1).Add(-time.Millisecond)))),
		"the period is widened":         l.reclaim(proof, stamp(l.at(7)), stamp(l.at(8))),
		"the period is narrowed":        l.reclaim(proof, stamp(l.at(1)), stamp(l.at(2))),
		"the filter is dropped":         l.reclaim(withLine(proof, 1), `,"actors":["agent:1"],"subjects":["`+subject(proof)+`"]`, ""),
		"another actor's proof is used": l.reclaim(theirs, "agent:2", "agent:1"),
		"and that with a true leaf":     l.reclaim(withLine(theirs, 1, proof[1]), "agent:2", "agent:1", subject(theirs), subject(proof)),
	} {
		l.bothSay(1, what, forged)
	}
	l.bothSay(3, "a receipt is called erased", withLine(proof, fitting, fmt.Sprintf(`{"completeness":{"erased":"%s"}}`, leafOf(l, proof[fitting]))))
	l.bothSay(3, "a pseudonym is not proved", l.reclaim(withLine(theirs, 1, `{"completeness":{"withheld":"no leaf"}}`), "agent:2", "agent:1"))
	l.says(l.bothSay(3, "the later run is left out", l.reclaim(slices.Concat(proof[:secondRun], proof[firstRun:]), `"through":2`, `"through":1`)), "leaves out checkpoint 2")
}

func leafOf(l *lab, line string) event.Hash {
	digests := decodeJSON[struct {
		Digests map[string]event.Hash `json:"digests"`
	}](l, line).Digests
	data := []byte{0, 0}
	for _, field := range strings.Fields("ts server tool actor outcome subject events rest") {
		digest := digests[field]
		data = append(data, digest[:]...)
	}
	return sha256.Sum256(data)
}

func TestProofShowsLittleOfOtherCalls(t *testing.T) {
	l := newLab(t)
	l.backfill(l.splunk(l.calls(0, 2100)))
	proof := l.prove(0, 2060, 2070, "--actor", "agent:0", "--server", "server-1")
	if len(proof) != 5+2100-2048 {
		t.Errorf("%d lines, want those of one block", len(proof))
	}
	for _, line := range proof {
		if leak := regexp.MustCompile(`secret|tool-|agent:[12]|night|gateway|mcp\.log|"ok"`).FindString(line); leak != "" && strings.HasPrefix(line, `{"completeness"`) {
			t.Errorf("%s is shown in %s", leak, line)
		}
		if strings.Contains(line, `"other"`) && !regexp.MustCompile(`"salts":\{"(ts|server|subject)":"\w+"\}`).MatchString(line) {
			t.Errorf("more than one field can be opened in %s", line)
		}
	}
	l.says(l.verifyProof(proof).stdout, "exactly these 2 calls")

	absence := l.prove(0, 2060, 2070, "--tool", "tool-7")
	l.says(l.bothSay(0, "absence", absence), `has no call to the tool "tool-7"`)
	l.bothSay(1, "the tool is changed", l.reclaim(absence, "tool-7", "tool-2065"))
	l.bothSay(1, "the period takes in another block", l.reclaim(absence, stamp(l.at(2060)), stamp(l.at(0))))
	sealed := l.prove(0, 2061, 2062, "--actor", "agent:0", "--key", "vault.key", "--recipient", l.keygen("auditor.key"))
	l.bothSay(0, "sealed", sealed, "--key", l.path("auditor.key"))

	l.says(l.must(2, "export", "--vault", "vault", "--complete").stderr, "--since and --until")
	l.says(l.must(2, "export", "--vault", "vault", "--complete", "--since", "2d", "--until", "1d", "--host", "gateway").stderr, "filter by --server")
}

func TestProofHasGaps(t *testing.T) {
	l := newLab(t)
	request, _ := rpc(3)
	l.backfill(slices.Concat(l.calls(0, 3), []string{splunkRow(request, l.at(3))}, l.calls(4, 6)))
	l.says(l.bothSay(0, "an outcome that is unknown", l.prove(0, 0, 5, "--outcome", "error")), "exactly this one call")
	l.says(l.bothSay(3, "uncovered", l.prove(3, 0, 9, "--tool", "none")), "covers only")
	l.says(l.bothSay(3, "an actor with no call", l.prove(3, 0, 5, "--actor", "nobody")), "No trusted leaf")

	// A leaf that is added afterwards could name any pseudonym.
	l.backfill([]string{swap(t, l.call(9), "agent:0", "nobody")})
	l.prove(3, 0, 5, "--actor", "nobody")
	trust := []string{"--trust-before", stamp(time.Now().Add(time.Minute))}
	proof := l.prove(0, 0, 5, append(trust, "--actor", "nobody", "--registry", l.registry.URL)...)
	l.bothSay(0, "a trusted leaf", proof, trust...)
	l.says(l.bothSay(3, "a leaf from afterwards", proof), "made after the period was covered")

	l.backfill([]string{`{"tool":"timeless"}`})
	l.says(l.bothSay(3, "untimed", l.prove(3, 0, 5)), "no time")
	l.prove(0, 0, 5, "--tool", "tool-1")
	l.remove("vault/runs/000001/0001.parquet")
	l.says(l.verifyProof(l.prove(1, 0, 5, "--tool", "tool-1")).stdout, "Inconclusive")
}

func TestProofLeapsOnlyFromTrustedCheckpoints(t *testing.T) {
	l := newLab(t)
	l.registry.SetTime(l.at(100))
	for i := range 19 {
		l.backfill(l.calls(i, i+1))
	}
	l.registry.SetTime(l.at(200))
	l.backfill(l.calls(19, 20))
	trust := []string{"--trust-before", stamp(l.at(150))}
	proof := l.prove(0, 17, 18, append(trust, "--registry", l.registry.URL)...)
	if runs := strings.Count(strings.Join(proof, ""), `"run":`); runs != 4 {
		t.Errorf("the proof shows %d runs, want 16 to 19", runs)
	}
	l.says(l.bothSay(0, "trusted", proof, trust...), "up to checkpoint 19")
	l.says(l.bothSay(3, "with no trusted time", proof), "takes the word of checkpoint 16")
	l.bothSay(1, "a leap over the period", l.reclaim(l.prove(0, 16, 17, append(trust, "--registry", l.registry.URL)...), stamp(l.at(16)), stamp(l.at(3))), trust...)
	whole := l.prove(0, 17, 18)
	l.bothSay(0, "every run", whole)
	l.says(l.verifyProof(whole, trust...).stdout, "registered after --trust-before")
}

func TestProofLeapsOverFormat1OutsideThePeriod(t *testing.T) {
	l := newLab(t)
	l.dir = l.path("old")
	l.check(os.CopyFS(l.dir, os.DirFS("testdata/format-1-wrapped")))
	l.backfill(l.calls(0, 4))
	trust := []string{"--registry", "vault.registry", "--trust-before", stamp(time.Now().Add(time.Minute))}
	l.must(0, append([]string{"verify", l.write("proof", l.prove(0, 0, 3, trust...))}, trust...)...)
	old := l.must(3, "export", "--vault", "vault", "--complete", "--since", "2026-08-26", "--until", "2026-08-27")
	l.says(l.must(3, append([]string{"verify", l.write("proof", []string{old.stdout})}, trust...)...).stdout, "format 1")
}
