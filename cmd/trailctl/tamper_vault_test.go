package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"trailctl/commit"
	"trailctl/ingest"
	"trailctl/internal/registry/registrytest"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/seal"
)

const firstSegment = "vault/runs/000001/0001.parquet"

// A table is a segment as another Parquet program would edit it.
type table struct {
	schema *parquet.Schema
	rows   []parquet.Row
}

func (t *table) set(row int, column string, value []byte) {
	leaf, _ := t.schema.Lookup(column)
	t.rows[row][leaf.ColumnIndex] = leaf.Node.Type().Kind().Value(value).Level(0, leaf.MaxDefinitionLevel, leaf.ColumnIndex)
}

// rewrite saves the first segment again, as one row group.
func (l *lab) rewrite(edit func(*table)) {
	reader := parquet.NewReader(strings.NewReader(l.read(firstSegment)))
	t := table{schema: reader.Schema()}
	for one := make([]parquet.Row, 1); ; {
		n, err := reader.ReadRows(one)
		if n == 1 {
			t.rows = append(t.rows, one[0].Clone())
		}
		if errors.Is(err, io.EOF) {
			break
		}
		l.check(err)
	}
	edit(&t)
	var file bytes.Buffer
	writer := parquet.NewWriter(&file, t.schema)
	_, err := writer.WriteRows(t.rows)
	l.check(errors.Join(err, writer.Close(), os.WriteFile(l.path(firstSegment), file.Bytes(), 0o600)))
}

func (l *lab) storedCall(block, row int) trail.Entry {
	v, err := vault.Open(l.path("vault"))
	l.check(err)
	defer v.Close()
	blocks, err := v.Runs()[0].Segments()[0].Blocks()
	l.check(err)
	calls, err := blocks[block].ReadSealed()
	l.check(err)
	return calls[row]
}

// The first run has two blocks, and the damage is in the second. The log lacks
// one call of the first block, and that evidence must stand.
func TestDamagedBlock(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a few seconds")
	}
	const calls, victim = 1030, 1026
	only := each("corrupt", victim, victim+1)
	block := each("corrupt", 1024, calls)
	for _, tt := range []struct {
		name          string
		edit          func(*lab, *table)
		before, after []string // the rows before and after the first block's
	}{
		{"row edited", func(_ *lab, t *table) { t.set(victim, "actor", []byte("agent:9")) }, nil, only},
		{"row edited, root recomputed", func(l *lab, t *table) {
			call := l.storedCall(1, victim-1024)
			call.Record.Actor = "agent:9"
			roots, err := commit.Roots([]commit.Document{{JSON: call.Record.AppendJSON(nil), Randomness: call.Randomness[:]}})
			l.check(err)
			t.set(victim, "actor", []byte("agent:9"))
			t.set(victim, "root", roots[0][:])
		}, nil, only},
		{"row edited, root and leaf recomputed", func(l *lab, t *table) {
			call := l.storedCall(1, victim-1024)
			call.Record.Actor = "agent:9"
			roots, _, err := trail.Roots([]trail.Entry{call})
			l.check(err)
			call.Root = roots[0]
			leaf := call.ComputeLeaf(trail.Format)
			t.set(victim, "actor", []byte("agent:9"))
			t.set(victim, "root", call.Root[:])
			t.set(victim, "leaf", leaf[:])
		}, nil, block},
		{"context stripped", func(_ *lab, t *table) { t.set(victim, "extra", []byte{0}) }, nil, only},
		{"root replaced", func(_ *lab, t *table) { t.set(victim, "root", make([]byte, 32)) }, nil, only},
		{"randomness replaced", func(_ *lab, t *table) { t.set(victim, "randomness", make([]byte, 31)) }, nil, only},
		{"sealed record replaced", func(l *lab, t *table) { t.set(victim, "sealed", l.storedCall(0, 0).Sealed) }, nil, only},
		{"sealed record and docHash replaced", func(l *lab, t *table) {
			other := l.storedCall(0, 0)
			t.set(victim, "sealed", other.Sealed)
			t.set(victim, "docHash", other.DocHash[:])
		}, nil, only},
		{"source edited", func(_ *lab, t *table) { t.set(victim, "source", []byte("elsewhere")) }, nil, only},
		{"row removed", func(_ *lab, t *table) { t.rows = slices.Delete(t.rows, victim, victim+1) },
			[]string{"corrupt"}, append(slices.Delete(slices.Clone(block), 2, 3), "unverified tool-1026")},
		{"row added beyond the last", func(_ *lab, t *table) {
			t.rows = append(t.rows, t.rows[victim].Clone())
			t.set(calls, "seq", parquet.Int64Value(5000).Bytes())
		}, []string{"corrupt"}, nil},
	} {
		t.Run(tt.name, func(t *testing.T) {
			l := newLab(t)
			l.backfill(l.calls(0, calls))
			l.rewrite(func(t *table) { tt.edit(l, t) })
			l.reconcile(1, slices.Concat(tt.before, each("missing", 7, 8), tt.after), slices.Delete(l.calls(0, calls), 7, 8))
		})
	}
}

func TestRowRemovedFromAnEarlierBlock(t *testing.T) {
	l := newLab(t)
	l.backfill(l.calls(0, 1030))
	l.rewrite(func(t *table) { t.rows = t.rows[1:] })
	want := slices.Concat([]string{"corrupt"}, each("corrupt", 1, 1024), each("missing", 1029, 1030))
	l.reconcile(1, want, l.calls(1, 1029))
}

func TestDamagedRun(t *testing.T) {
	const second = "vault/runs/000002/"
	lost := append([]string{"corrupt"}, each("unverified", 3, 6)...)
	for _, tt := range []struct {
		name   string
		damage func(*lab)
		want   []string
		note   string
	}{
		{"segment removed", func(l *lab) { l.remove(second + "0001.parquet") }, lost, "0001.parquet is lost"},
		{"segment emptied", func(l *lab) { l.write(second+"0001.parquet", nil) }, lost, "cannot be read"},
		{"segment of another run", func(l *lab) {
			l.check(os.Rename(l.path("vault/runs/000003/0001.index.json"), l.path(second+"0001.index.json")))
		},
			slices.Concat([]string{"corrupt", "corrupt"}, each("unverified", 3, 9)), "0001.index.json was edited"},
		{"segment added", func(l *lab) { l.write(second+"0002.parquet", nil) }, []string{"corrupt"}, "0002.parquet was added"},
		{"sealed events removed", func(l *lab) { l.remove(second + "0001.events") }, []string{"corrupt"}, "sealed events"},
		{"sealed events replaced", func(l *lab) { l.write(second+"0001.events", []string{strings.Repeat("x", 9000)}) }, []string{"corrupt"}, "sealed events"},
		{"middle checkpoint removed", func(l *lab) { l.remove(second + "checkpoint.json") }, lost, "checkpoint 2 is lost"},
		{"middle run removed", func(l *lab) { l.remove(second) }, lost, "checkpoint 2 is lost"},
		{"checkpoint edited", func(l *lab) { l.replace(second+"checkpoint.json", `"earlierTo":1`, `"earlierTo":2`) }, lost, "was edited"},
		{"checkpoint emptied", func(l *lab) { l.write(second+"checkpoint.json", nil) }, lost, "checkpoint.json cannot be read"},
		{"settings removed", func(l *lab) { l.remove("vault/vault.json") }, []string{"corrupt"}, "vault.json"},
		{"manifest edited", func(l *lab) { l.replace(second+"manifest.json", `"night"`, `"day"`) }, lost, "manifest.json was edited"},
		{"last run removed", func(l *lab) { l.remove("vault/runs/000003") }, append([]string{"corrupt"}, each("uncovered", 6, 9)...), "rolled back"},
		{"every run removed", func(l *lab) { l.remove("vault/runs") }, append([]string{"corrupt"}, each("uncovered", 0, 9)...), "rolled back"},
		{"holder swapped in the settings", func(l *lab) { l.swapHolder("vault/vault.json") }, []string{"corrupt"}, "holder key"},
		{"holder swapped in a manifest", func(l *lab) { l.swapHolder(second + "manifest.json") }, lost, "manifest.json was edited"},
		{"pointed at another registry", func(l *lab) {
			other := registrytest.New(l.T)
			l.Cleanup(func() {
				if n := len(other.Requests()); n > 0 {
					l.Errorf("the registry that the vault names got %d requests", n)
				}
			})
			l.replace("vault/vault.json", l.registry.URL, other.URL)
			l.says(l.must(2, "reconcile", "--vault", "vault").stderr, "--registry")
			l.must(1, "backfill", "--vault", "vault", "night")
		}, []string{"corrupt"}, "the registry"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			l := newLab(t)
			for i := 0; i < 9; i += 3 {
				l.backfill(l.calls(i, i+3))
			}
			tt.damage(l)
			l.says(l.reconcile(1, tt.want, l.calls(0, 9))[0].Note, tt.note)
			l.must(1, "reconcile", "--vault", "vault", "--registry", l.registry.URL) // with no log and no pin
		})
	}
}

func (l *lab) swapHolder(file string) {
	key, err := seal.GenerateKey()
	l.check(err)
	l.replace(file, regexp.MustCompile(`"holder":"\w+"`).FindString(l.read(file)), fmt.Sprintf(`"holder":%q`, key.Public()))
}

func TestRebuiltVault(t *testing.T) {
	l := newLab(t)
	l.backfill(l.calls(0, 4))
	settings := l.read("vault/vault.json")
	doctored := l.calls(1, 4)
	l.remove("vault")
	l.initVault("vault")
	l.backfill(doctored)
	l.reconcile(1, append([]string{"corrupt"}, each("corrupt", 1, 4)...), doctored)
	l.expect(3, nil, "reconcile", "--vault", "vault", "log")
	l.expect(3, each("uncovered", 1, 4), "reconcile", "--vault", "vault", "log", "--trust-before", stamp(l.at(100)))

	// Under the old trail id, the registry keeps the first checkpoint that it was given.
	l.remove("vault/runs")
	l.remove("vault/state")
	l.write("vault/vault.json", []string{strings.TrimSpace(settings)})
	l.says(l.must(1, "backfill", "--vault", "vault", "log").stderr, "--continues")
}

// rewriting edits the registry's replies for one document.
func rewriting(docHash seal.DocHash, edit func(body string) (int, string)) registrytest.Hook {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		reply := httptest.NewRecorder()
		next.ServeHTTP(reply, r)
		status, body := reply.Code, reply.Body.String()
		if strings.HasSuffix(r.URL.Path, docHash.String()) {
			status, body = edit(body)
		}
		registrytest.Reply(status, body, "Content-Type", "application/json")(w, r, next)
	}
}

func TestLyingRegistry(t *testing.T) {
	setField := func(name, value string) func(*lab, string) (int, string) {
		return func(l *lab, body string) (int, string) {
			return 200, swap(l.T, body, regexp.MustCompile(`"`+name+`":"\w+"`).FindString(body), fmt.Sprintf("%q:%q", name, value))
		}
	}
	for _, tt := range []struct {
		name    string
		reply   func(l *lab, body string) (int, string)
		code    int
		verdict string
	}{
		{"another root", setField("commitmentRoot", "0x1234"), 1, "corrupt"},
		{"a 404", func(*lab, string) (int, string) { return 404, `{"error":"Document not found"}` }, 3, "unverified"},
		{"a valid document of another call", func(l *lab, _ string) (int, string) {
			reply, err := http.Get(l.registry.URL + "/v1/documents/" + l.storedCall(0, 0).DocHash.String())
			l.check(err)
			defer reply.Body.Close()
			body, err := io.ReadAll(reply.Body)
			l.check(err)
			return reply.StatusCode, string(body)
		}, 3, "unverified"},
		{"a proxy's page", func(*lab, string) (int, string) { return 200, "<html>Sign in</html>" }, 3, "unverified"},
		{"no answer", func(*lab, string) (int, string) { panic(http.ErrAbortHandler) }, 3, "unverified"},
		{"anchored with no transaction", setField("status", "anchored"), 0, ""},
	} {
		setUp := func(t *testing.T, docHash func(*lab) seal.DocHash) *lab {
			l := newLab(t)
			l.must(0, "backfill", "--vault", "vault", "--rate", "5000", l.write("night", l.calls(0, 3)))
			l.registry.Intercept(rewriting(docHash(l), func(body string) (int, string) { return tt.reply(l, body) }))
			return l
		}
		t.Run("checkpoint: "+tt.name, func(t *testing.T) {
			l := setUp(t, func(l *lab) seal.DocHash {
				docHash, _ := trail.ID(l.trail).Locate(1)
				return docHash
			})
			switch tt.verdict {
			case "":
				if got := l.reconcile(0, each("intact", 0, 3), l.calls(0, 3), "--all")[0]; got.Status != "pending" {
					t.Errorf("status %q, want pending", got.Status)
				}
			case "corrupt":
				l.reconcile(1, append([]string{"corrupt"}, each("corrupt", 0, 3)...), l.calls(0, 3), "--each")
			default: // the calls' own documents are there, and raise nothing
				l.reconcile(tt.code, each(tt.verdict, 0, 3), l.calls(0, 3), "--each")
			}
		})
		t.Run("call: "+tt.name, func(t *testing.T) {
			l := setUp(t, func(l *lab) seal.DocHash { return l.storedCall(0, 1).DocHash })
			l.reconcile(0, nil, l.calls(0, 3))
			l.reconcile(tt.code, each(tt.verdict, 1, 1+min(1, tt.code)), l.calls(0, 3), "--each")
		})
	}
}

func TestRollbackCannotHideBehindAnOutage(t *testing.T) {
	l := newLab(t)
	l.backfill(l.calls(0, 3))
	docHash, _ := trail.ID(l.trail).Locate(2)
	l.registry.Intercept(rewriting(docHash, func(string) (int, string) { return 404, "<html>Not found</html>" }))
	l.reconcile(3, nil, l.calls(0, 3))
}

func TestScopeOpensOnlyItsBlocks(t *testing.T) {
	l := newLab(t)
	l.backfill(l.calls(0, 1030))
	l.backfill([]string{swap(t, l.call(2000), "server-0", "other")})
	l.remove("vault/runs/000002/0001.index.json")
	l.rewrite(func(t *table) { t.set(3, "eventHash", make([]byte, len(ingest.Hash{}))) })
	l.reconcile(0, nil, l.calls(0, 1030), "--since", stamp(l.at(1025)), "--until", stamp(l.at(1500)))
	l.reconcile(0, nil, l.calls(0, 1030), "--since", stamp(l.at(1025)), "--server", "server-1")
	l.must(1, "reconcile", "--vault", "vault", "--registry", l.registry.URL, "--since", stamp(l.at(1025)))
	l.must(1, "reconcile", "--vault", "vault", "--registry", l.registry.URL, "--until", stamp(l.at(1025)))
}
