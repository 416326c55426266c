package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"trailctl/internal/keyfile"
	"trailctl/internal/vault"
	"trailctl/reconcile"
	"trailctl/seal"
)

// newHeldLab is a lab whose holder made their key elsewhere.
func newHeldLab(t *testing.T) *lab {
	l := newLab(t)
	l.remove("vault")
	l.trail = l.initVault("vault", "--holder", l.keygen("holder.key"))
	return l
}

func (l *lab) order(code int, args ...string) outcome {
	l.Helper()
	for flag, value := range map[string]string{"--vault": "vault", "--key": "holder.key", "--reason": "ticket 7", "--rate": "5000"} {
		if !slices.Contains(args, flag) {
			args = append(args, flag, value)
		}
	}
	return l.must(code, args...)
}

func (l *lab) apply(code int, file string, flags ...string) outcome {
	l.Helper()
	return l.must(code, append([]string{"apply", "--vault", "vault", "--rate", "5000", file}, flags...)...)
}

type summary struct {
	Totals        reconcile.Totals         `json:"totals"`
	Reasons       []string                 `json:"reasons"`
	Orders        []reconcile.Order        `json:"orders"`
	HolderChanges []reconcile.HolderChange `json:"holder_changes"`
}

// findings writes what a check finds to findings.jsonl, and returns its summary.
func (l *lab) findings(code int, log []string, flags ...string) summary {
	l.Helper()
	return decodeJSON[summary](l, l.must(code, slices.Concat([]string{
		"reconcile", "--vault", "vault", "--trail", l.trail, "--registry", l.registry.URL, "--rate", "5000",
		"--json", "--force", "--out", "findings.jsonl", l.write("log", log),
	}, flags)...).stdout)
}

func TestExplainSettlesExactlyItsFindings(t *testing.T) {
	l := newHeldLab(t)
	l.backfill(l.calls(0, 8))
	log := slices.Concat(l.calls(0, 2), []string{swap(t, l.call(3), "secret", "public"), l.call(4), l.call(4)}, l.calls(5, 8))
	l.findings(1, log)
	l.keygen("stranger.key")
	l.says(l.order(2, "explain", "findings.jsonl", "--key", "stranger.key").stderr, "no --key is that of a current holder")
	l.says(l.order(2, "explain", "log").stderr, "log: line 1 is no finding")
	l.says(l.order(0, "explain", "findings.jsonl").stderr, "It explains 1 missing finding.")
	l.says(l.order(0, "explain", "findings.jsonl").stderr, "has this order already")

	rows := l.reconcile(0, []string{"explained tool-2", "explained tool-3 argsHash eventHash", "explained tool-4"}, log)
	l.says(rows[0].Note, "was missing; the order in checkpoint 2 says: ticket 7")
	if orders := l.findings(0, log).Orders; len(orders) != 1 || orders[0].What != "It explains 3 findings." || orders[0].RegisteredAt.IsZero() {
		t.Errorf("%+v", orders)
	}
	worse := slices.Concat(l.calls(0, 2), []string{swap(t, l.call(3), "secret", "other"), l.call(4), l.call(4), l.call(4)}, l.calls(6, 8))
	l.reconcile(1, []string{"explained tool-2", "modified tool-3 argsHash eventHash", "missing tool-5", "explained tool-4", "inserted tool-4"}, worse)

	before := stamp(time.Now().Add(-time.Hour))
	l.says(strings.Join(l.findings(3, l.calls(0, 8), "--trust-before", before).Reasons, ""), "order in checkpoint 2 was registered after --trust-before")

	l.write("vault/runs/000001/0001.events", nil)
	l.findings(1, log)
	l.says(l.order(2, "explain", "findings.jsonl").stderr, "corrupt")
}

func TestAnOrderByTheVaultsOwnKeyIsDoubted(t *testing.T) {
	l := newLab(t)
	l.backfill(l.calls(0, 3))
	l.findings(1, l.calls(1, 3))
	l.order(0, "explain", "findings.jsonl", "--key", "vault.key")
	l.reconcile(3, []string{"explained tool-0"}, l.calls(1, 3))
	l.says(l.search(3, found(0, 1, 2)).stderr, "the key that the vault made for itself")
	l.reconcile(0, []string{"explained tool-0"}, l.calls(1, 3), "--trust-before", stamp(time.Now().Add(time.Minute)))
}

// everything returns all that a vault holds: each file as it is, each row, and each pack that the keys open.
func (l *lab) everything(keyFiles ...string) string {
	l.Helper()
	var all bytes.Buffer
	l.check(filepath.WalkDir(l.path("vault"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		if all.Write(content); bytes.HasPrefix(content, []byte("PAR1")) {
			file, err := parquet.OpenFile(bytes.NewReader(content), int64(len(content)))
			l.check(err)
			for _, group := range file.RowGroups() {
				for _, column := range group.ColumnChunks() {
					l.dumpPages(&all, column.Pages())
				}
			}
		}
		return err
	}))
	var keys []seal.PrivateKey
	for _, name := range keyFiles {
		key, err := keyfile.Read(l.path(name))
		l.check(err)
		keys = append(keys, key)
	}
	v, err := vault.Open(l.path("vault"))
	l.check(err)
	defer v.Close()
	l.check(v.Load(vault.Every))
	for _, run := range v.Runs() {
		for _, segment := range run.Segments() {
			blocks, err := segment.Blocks()
			l.check(err)
			for _, b := range blocks {
				for number := range b.Packs {
					events, err := b.OpenPack(number, vault.NewKeyring(keys))
					l.check(err)
					fmt.Fprintf(&all, "%s", events)
				}
			}
		}
	}
	return all.String()
}

func (l *lab) dumpPages(to *bytes.Buffer, pages parquet.Pages) {
	defer pages.Close()
	for page, err := pages.ReadPage(); !errors.Is(err, io.EOF); page, err = pages.ReadPage() {
		l.check(err)
		if dictionary := page.Dictionary(); dictionary != nil {
			page = dictionary.Page()
		}
		values := make([]parquet.Value, page.NumValues())
		_, _ = page.Values().ReadValues(values) // it ends with io.EOF
		for _, value := range values {
			to.Write(value.Bytes())
		}
	}
}

func (l *lab) erases(gone, kept []string, keyFiles []string, flags ...string) {
	l.Helper()
	lacksAny := func(words []string) bool {
		all := l.everything(keyFiles...)
		return slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(all, word) })
	}
	if l.says(l.order(2, append([]string{"erase"}, flags...)...).stderr, "add --yes"); lacksAny(gone) {
		l.Fatalf("the vault lacks some of %q beforehand", gone)
	}
	for range 2 {
		l.order(0, append([]string{"erase", "--yes"}, flags...)...)
	}
	for _, word := range gone {
		if !lacksAny([]string{word}) {
			l.Errorf("%q is left", word)
		}
	}
	if lacksAny(kept) {
		l.Errorf("some of %q went too", kept)
	}
}

func TestEraseLeavesNoByte(t *testing.T) {
	l := newHeldLab(t)
	log := l.calls(0, 1500)
	private := func(i int) string {
		return fmt.Sprintf(`{"ts":%q,"server":"server-0","tool":"zz-clinic-%d","actor":"zz-alice","args":{"note":"zz-diagnosis"}}`, stamp(l.at(i)), i)
	}
	log[3], log[1400] = private(3), private(1400)
	l.backfill(log)
	l.must(1, "backfill", "--vault", "vault", "--rate", "5000", "--checkpoint-only",
		l.write("night", slices.Concat(log[:3], []string{strings.NewReplacer("zz-alice", "zz-alias").Replace(log[3])}, log[4:9])))
	l.check(os.CopyFS(l.path("vault/staging"), os.DirFS(l.path("vault/runs/000001")))) // as a crash leaves it

	f := l.follow("calls.log", "--rate", "5000", "--checkpoint-only")
	for i := 1500; i < 1503; i++ {
		log = append(log, l.call(2*i), private(2*i+1))
		l.append("calls.log", log[len(log)-2:]...)
		f.awaitProtected(2 * (i - 1499))
	}
	l.erases([]string{"zz-alice", "zz-alias", "zz-clinic", "zz-diagnosis"}, []string{"tool-1401", "secret-1401", "secret-3002"}, []string{"holder.key"}, "--actor", "zz-alice")
	l.append("calls.log", l.call(3010))
	f.awaitProtected(7)
	f.stop(0)

	log = append(log, l.call(3010))
	erased := slices.Repeat([]string{"erased"}, 5)
	l.reconcile(0, erased, log, "--key", "holder.key")
	l.reconcile(0, erased, without(log, "zz-"))
	l.reconcile(1, []string{"erased", "missing tool-4", "erased", "erased", "erased", "erased"}, without(log, `"tool-4"`))
	l.says(l.backfill(log).stderr, "0 new")
	if l.status(0, "--key", "holder.key"); len(l.export("--key", "holder.key")) != len(log)-5 {
		t.Error("erased calls have receipts, or others have none")
	}
	l.order(3, "erase", "--actor", "nobody", "--yes", "--reason", "another")
	l.order(2, "erase", "--yes")
}

func TestEraseTakesWhatIsJoined(t *testing.T) {
	for _, match := range []string{"secret-1", "zz-answer"} {
		t.Run(match, func(t *testing.T) {
			l := newHeldLab(t)
			log := l.splunkRPC(0, 6) // calls 1 and 5 have one id
			log[3] = swap(t, log[3], "done", "zz-answer")
			l.backfill(log[:3])
			l.backfill(log[3:11])
			l.backfill(log[11:])
			l.erases([]string{"tool-1", "secret-1", "zz-answer"}, []string{"secret-5", "secret-2"}, []string{"holder.key"}, "--match", match)
			l.reconcile(0, []string{"erased", "erased"}, log)
		})
	}
}

func TestEraseTakesAllThatSearchShows(t *testing.T) {
	for _, match := range []string{"zz-question", "zz-further", "zz-result"} {
		t.Run(match, func(t *testing.T) {
			l := newHeldLab(t)
			row := func(second int, id, rest string) string {
				return splunkRow(fmt.Sprintf(`{"jsonrpc":"2.0","id":%q,%s}`, id, rest), l.at(second))
			}
			const id, other = "0f8fad5b-d9cb-469f-a165", "7c9e6679-7425-40de-944b"
			call := func(second int, id, word string) string {
				return row(second, id, `"method":"tools/call","params":{"name":"tool-1","arguments":{"q":"`+word+`"}}`)
			}
			l.backfill([]string{call(1, id, "zz-question"), call(2, other, "kept-question")})
			l.backfill([]string{row(3, id, `"result":{"content":[{"text":"zz-result"}]}`), row(4, other, `"result":{"content":[{"text":"kept-result"}]}`)})
			l.backfill([]string{row(5, id, `"method":"ping","params":{"note":"zz-further"}`), row(6, id, `"result":{}`)})
			shown := l.search(0, []string{"tool-1 ok"}, "--match", match, "--key", "holder.key").stdout
			words := []string{"zz-question", "zz-further", "zz-result"}
			for _, word := range words {
				l.says(shown, word)
			}
			l.erases(words, []string{"kept-question", "kept-result"}, []string{"holder.key"}, "--match", match)
		})
	}
}

func TestEraseTakesATasksResultWhereverRunsEnd(t *testing.T) {
	const namesTask = `"_meta":{"io.modelcontextprotocol/related-task":{"taskId":"job-1"}},`
	for _, c := range []struct {
		meta string
		runs [][2]int // from which line to which
	}{
		{namesTask, [][2]int{{0, 1}, {1, 5}}},
		{namesTask, [][2]int{{0, 1}, {0, 5}}},
		{"", [][2]int{{0, 5}}},
		{"", [][2]int{{0, 1}, {1, 2}, {2, 3}, {3, 5}}},
	} {
		t.Run(fmt.Sprint(c.meta != "", c.runs), func(t *testing.T) {
			l := newHeldLab(t)
			var log []string
			for i, message := range []string{
				`"id":1,"method":"tools/call","params":{"name":"tool-1","arguments":{"who":"zz-zoe"},"task":{}}`,
				`"id":1,"result":{"task":{"taskId":"job-1","status":"working","statusMessage":"zz-begun"}}`,
				`"id":2,"method":"tasks/result","params":{"taskId":"job-1"}`,
				`"id":2,"result":{` + c.meta + `"content":[{"type":"text","text":"zz-salary"}]}`,
				`"id":3,"method":"tools/call","params":{"name":"kept-tool"}`,
			} {
				log = append(log, splunkRow(`{"jsonrpc":"2.0",`+message+`}`, l.at(i)))
			}
			for _, lines := range c.runs {
				l.backfill(log[lines[0]:lines[1]])
			}
			l.search(0, []string{"tool-1 ok"}, "--match", "zz-salary", "--key", "holder.key")
			l.reconcile(0, nil, log)
			l.erases([]string{"zz-zoe", "zz-begun", "zz-salary"}, []string{"kept-tool"}, []string{"holder.key"}, "--match", "zz-zoe")
		})
	}
}

func TestOrdersOnFormat1(t *testing.T) {
	l := newLab(t)
	l.remove("vault")
	l.remove("vault.key")
	l.check(os.CopyFS(l.dir, os.DirFS("testdata/format-1")))
	l.keygen("issuer.key")
	flags := []string{"--key", "holder.key", "--key", "second.key", "--issuer-key", "issuer.key"}
	check := []string{"reconcile", "--vault", "vault", "--registry", "vault.registry", "--trail", fixtureTrail, "--json", "logs"}
	l.erases([]string{"agent:ops-bot"}, nil, []string{"holder.key", "second.key"}, append(flags, "--match", "agent:ops-bot")...)

	// A backfill changed the holder, as any could in format 1, so the auditor must vouch for that.
	l.must(1, check...)
	check = append(check, "--trust-before", stamp(time.Now().Add(time.Minute)))
	if totals := decodeJSON[summary](l, l.must(0, check...).stdout).Totals; totals.Erased == 0 || totals.Erased+totals.Intact != 17 {
		t.Errorf("%+v", totals)
	}
	l.says(l.must(0, "backfill", "--vault", "vault", "--issuer-key", "issuer.key", "logs").stderr, "0 new")
	l.order(0, slices.Concat([]string{"rekey", "--holder", l.keygen("third.key")}, flags)...)
	l.order(0, "prune", "--keep", "1d", "--yes", "--key", "third.key", "--issuer-key", "issuer.key")
	if totals := decodeJSON[summary](l, l.must(3, check...).stdout).Totals; totals.Uncovered == 0 || totals.Intact > 0 {
		t.Errorf("after pruning: %+v", totals)
	}
}

func TestRekeyNamesTheHolders(t *testing.T) {
	l := newHeldLab(t)
	l.backfill(l.calls(0, 2))
	second, third := l.keygen("second.key"), l.keygen("third.key")
	l.says(l.must(2, "backfill", "--vault", "vault", "--holder", second, "night").stderr, "trailctl rekey")
	for range 2 {
		l.order(0, "rekey", "--holder", second, "--holder", third)
	}
	l.backfill(l.calls(2, 4), "--holder", third)

	if state := l.status(3, "--key", "holder.key"); *state.RunsOpened != 1 || !slices.Equal(state.Holders, []string{second, third}) {
		t.Errorf("%+v", state)
	}
	l.must(3, "export", "--vault", "vault", "--key", "holder.key")
	for _, key := range []string{"second.key", "third.key"} {
		l.status(0, "--key", key)
		for _, got := range l.reconcile(1, each("missing", 0, 4), nil, "--key", key) {
			l.says(strings.Join(got.Original, ""), got.Tool)
		}
	}
	if changes := l.findings(0, l.calls(0, 4)).HolderChanges; len(changes) != 1 || changes[0].Checkpoint != 2 || changes[0].To != second {
		t.Errorf("holder changes: %+v", changes)
	}
	l.order(2, "prune", "--keep", "1d", "--yes")
	l.order(0, "erase", "--actor", "agent:0", "--yes", "--key", "third.key")
	l.write("vault/runs/000003/0001.events", nil)
	l.must(1, "status", "--vault", "vault", "--key", "second.key")
}

func TestAnOrderIsSignedElsewhere(t *testing.T) {
	l := newHeldLab(t)
	l.backfill(l.calls(0, 6))
	l.check(os.CopyFS(l.path("copy"), os.DirFS(l.path("vault"))))
	l.backfill(l.calls(6, 8))
	l.order(0, "erase", "--vault", "copy", "--actor", "agent:1", "--out", "erase.json")
	l.order(0, "prune", "--vault", "copy", "--keep", "9d", "--yes", "--out", "stale")
	l.reconcile(0, nil, l.calls(0, 8))

	l.says(l.apply(2, "erase.json").stderr, "add --yes")
	l.says(l.apply(2, "night").stderr, "no file of an order")
	for range 2 {
		l.apply(0, "erase.json", "--yes")
	}
	l.reconcile(0, []string{"erased", "erased"}, l.calls(0, 8))
	l.says(l.apply(2, "stale").stderr, "does not follow the trail's latest order")
	l.order(0, "prune", "--keep", "9d", "--yes")
	l.apply(2, "erase.json", "--yes")
}

func TestPruneKeepsAVaultSmall(t *testing.T) {
	l := newHeldLab(t)
	const day = 24 * 3600
	l.start = l.start.AddDate(0, 0, -9)
	l.registry.SetTime(l.at(0))
	l.says(l.order(2, "prune", "--keep", "3d").stderr, "add --yes")
	l.order(0, "prune", "--keep", "3d", "--yes")
	var log []string
	for d := range 10 {
		l.registry.SetTime(l.at(d*day + 60 + d))
		l.backfill(l.calls(d*day, d*day+2))
		log = append(log, l.calls(d*day, d*day+2)...)
		if files, _ := filepath.Glob(l.path("vault/runs/*/*.parquet")); len(files) != min(d+1, 3) {
			t.Fatalf("on day %d: %q", d, files)
		}
	}
	l.reconcile(0, nil, log[14:])
	l.says(l.reconcile(3, each("uncovered", 6*day, 6*day+2), log[12:])[0].Note, "pruned")
	l.reconcile(1, each("missing", 7*day, 7*day+1), log[15:])
	if l.says(l.backfill(log).stderr, "Left out 14 whose time is pruned"); l.status(0).Calls != 6 {
		t.Error("pruned calls came back")
	}
}
