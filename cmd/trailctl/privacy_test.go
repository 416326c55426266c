package main

import (
	"slices"
	"strings"
	"testing"
)

func TestNoHashLeavesWithoutTheKey(t *testing.T) {
	l := newLab(t)
	registered := l.splunkRPC(0, 4)
	l.backfill(registered)
	log := slices.Concat(registered[2:], l.splunkRPC(9, 10))
	log[0], log[3] = swap(t, log[0], "secret", "public"), swap(t, log[3], "done", "undone")
	var hashes []string
	for line := range strings.Lines(l.must(0, "ingest", "night", l.write("log", log), "--format", "jsonl").stdout) {
		hashes = append(hashes, memberText(line, "argsHash")[2:14], memberText(line, "eventHash")[2:14], memberText(line, "resultHash")[2:14])
	}
	l.must(0, "keygen", "--out", "stranger.key")
	check := []string{"reconcile", "--vault", "vault", "--registry", l.registry.URL, "--all", "--force", "log", "--summary", "summary"}
	outputs := []string{"a.txt", "a.csv", "a.jsonl", "a.html"}
	for _, name := range outputs {
		check = append(check, "--out", name)
	}
	for key, shows := range map[string]bool{"": false, "--key=stranger.key": false, "--key=vault.key": true} {
		got := l.must(1, append(check, strings.Fields(key)...)...)
		text := got.stdout + got.stderr + l.read("summary") + strings.Join(l.export(), "")
		for _, name := range outputs {
			text += l.read(name)
		}
		if slices.ContainsFunc(hashes, func(hash string) bool { return strings.Contains(text, hash) }) != shows {
			t.Errorf("with %q, hashes are shown: %v", key, !shows)
		}
	}
}

func TestAReceiptShowsOnlyWhatWasAskedFor(t *testing.T) {
	l := newLab(t)
	l.backfill(l.calls(1, 2))
	values := map[string]string{"ts": stamp(l.at(1)), "server": "server-1", "tool": "tool-1", "actor": "agent:1", "outcome": `"ok"`, "subject": "pseudonym:"}
	for field := range values {
		receipt := l.export("--reveal", field)
		for other, value := range values {
			if strings.Contains(receipt[0], value) != (other == field) {
				t.Errorf("--reveal %s, and %s: %s", field, other, receipt)
			}
		}
		l.verify(0, nil, receipt, "--trail", l.trail)
	}
	l.says(l.must(2, "export", "--vault", "vault", "--reveal", "argsHash").stderr, "or else all")
	l.must(2, "export", "--vault", "vault", "--reveal", "tool", "--key", "vault.key")
}

func TestFormat1ReceiptsAreNotPassedOffAsPartial(t *testing.T) {
	l, _, _ := fixtureLab(t, "format-1")
	if got := l.must(3, "export", "--vault", "vault", "--reveal", "tool"); got.stdout != "" {
		t.Errorf("wrote %.300s", got.stdout)
	}
}

func TestAFindingKeepsItsID(t *testing.T) {
	l := newLab(t)
	l.backfill(l.calls(0, 4))
	ids := func(log []string, flags ...string) (all []string) {
		args := []string{"reconcile", "--vault", "vault", "--registry", l.registry.URL, "--format", "jsonl", l.write("log", log)}
		for line := range strings.Lines(l.must(1, append(args, flags...)...).stdout) {
			all = append(all, memberText(line, "finding_id"))
		}
		return all
	}
	log := append(l.calls(1, 4), swap(t, l.call(2), "tool-2", "forged"))
	log[0] = swap(t, log[0], "secret", "public")
	first := ids(log)
	if again := ids(l.splunk(reversed(log)), "--key", "vault.key"); len(slices.Compact(slices.Clone(first))) != 3 || !slices.Equal(first, again) {
		t.Errorf("%q, and then %q", first, again)
	}
	log[0] = swap(t, log[0], "public", "other")
	if other := ids(log); other[0] != first[0] || other[1] == first[1] {
		t.Errorf("%q, and after another edit %q", first, other)
	}
}
