package main

import (
	"bytes"
	"encoding/csv"
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"trailctl/internal/registry/registrytest"
	"trailctl/reconcile"
)

// A lab is a folder with a vault, and a registry on loopback, in which a test runs the binary.
type lab struct {
	*testing.T
	dir      string
	registry *registrytest.Server
	trail    string
	start    time.Time // of call 0

	splunkToken string
	env         []string
}

func newLab(t *testing.T, initFlags ...string) *lab {
	t.Parallel()
	l := &lab{T: t, dir: t.TempDir(), registry: registrytest.New(t), start: time.Now().Add(-3 * time.Hour).Truncate(time.Second).UTC()}
	l.trail = l.initVault("vault", initFlags...)
	return l
}

func (l *lab) initVault(name string, flags ...string) (trail string) {
	l.Helper()
	return strings.TrimSpace(l.must(0, slices.Concat([]string{"init", "--vault", name, "--registry", l.registry.URL}, flags)...).stdout)
}

type outcome struct {
	code           int
	stdout, stderr string
}

func (l *lab) command(args ...string) *exec.Cmd {
	cmd := exec.Command("trailctl", args...)
	cmd.Dir = l.dir
	key, s3User := "", "reader"
	if slices.Contains(strings.Fields("backfill register explain erase prune rekey apply"), args[0]) && !slices.Contains(args, "--out") { // nothing else may need it
		key = registrytest.APIKey
	}
	if key != "" || args[0] == "init" {
		s3User = "writer"
	}
	cmd.Env = append(os.Environ(), "LEMMA_API_KEY="+key, "SPLUNK_TOKEN="+l.splunkToken)
	cmd.Env = append(append(cmd.Env, "AWS_EC2_METADATA_DISABLED=true", "AWS_ACCESS_KEY_ID="+s3User), l.env...)
	return cmd
}

func (l *lab) run(args ...string) outcome {
	l.Helper()
	var stdout, stderr bytes.Buffer
	cmd := l.command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		l.Fatal(err)
	}
	if strings.Contains(stderr.String(), "goroutine ") {
		l.Fatalf("trailctl %v crashed:\n%s", args, &stderr)
	}
	return outcome{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func (l *lab) must(code int, args ...string) outcome {
	l.Helper()
	got := l.run(args...)
	if got.code != code {
		l.Fatalf("trailctl %v: exit %d, want %d\n%.3000s\n%s", args, got.code, code, got.stdout, got.stderr)
	}
	return got
}

func (l *lab) check(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l *lab) says(text, want string) {
	l.Helper()
	if !strings.Contains(text, want) {
		l.Errorf("no %q in:\n%.3000s", want, text)
	}
}

func (l *lab) path(name string) string { return filepath.Join(l.dir, name) }

func (l *lab) write(name string, lines []string) string {
	l.Helper()
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(line + "\n")
	}
	l.check(os.WriteFile(l.path(name), []byte(text.String()), 0o600))
	return name
}

func (l *lab) read(name string) string {
	l.Helper()
	text, err := os.ReadFile(l.path(name))
	l.check(err)
	return string(text)
}

// replace changes the first old in a file, which must have one.
func (l *lab) replace(name, old, new string) {
	l.Helper()
	l.check(os.WriteFile(l.path(name), []byte(swap(l.T, l.read(name), old, new)), 0o600))
}

func swap(t *testing.T, text, old, new string) string {
	t.Helper()
	if !strings.Contains(text, old) {
		t.Fatalf("no %q in %.300s", old, text)
	}
	return strings.Replace(text, old, new, 1)
}

func (l *lab) remove(name string) { l.check(os.RemoveAll(l.path(name))) }

// backfill adds a run of these lines, with a checkpoint only.
func (l *lab) backfill(lines []string, flags ...string) outcome {
	l.Helper()
	return l.must(0, slices.Concat([]string{"backfill", "--vault", "vault", "--rate", "5000", "--checkpoint-only", l.write("night", lines)}, flags)...)
}

// at returns the time of call i.
func (l *lab) at(i int) time.Time { return l.start.Add(time.Duration(i) * time.Second) }

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// call returns a plain event. Its tool, "tool-i", names it in a row.
func (l *lab) call(i int) string {
	return fmt.Sprintf(`{"ts":%q,"server":"server-%d","tool":"tool-%d","actor":"agent:%d",`+
		`"args":{"path":"/srv/secret-%d","order":1234567890123456789},"outcome":"ok","result":{"rows":7},"region":"eu"}`,
		stamp(l.at(i)), i%2, i, i%3, i)
}

func (l *lab) calls(from, to int) (lines []string) {
	for i := from; i < to; i++ {
		lines = append(lines, l.call(i))
	}
	return lines
}

// rpc returns call i as a JSON-RPC request and its response. Ids repeat, and so do responses.
func rpc(i int) (request, response string) {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"tool-%d","arguments":{"path":"/srv/secret-%d"}}}`, i%4, i, i),
		fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"result":{"content":[{"type":"text","text":"done"}]}}`, i%4)
}

func bareRPC(from, to int) (lines []string) {
	for i := from; i < to; i++ {
		request, response := rpc(i)
		lines = append(lines, request, response)
	}
	return lines
}

// splunkRPC returns two rows a call, oldest first.
func (l *lab) splunkRPC(from, to int) (rows []string) {
	for i := from; i < to; i++ {
		request, response := rpc(i)
		rows = append(rows, splunkRow(request, l.at(i)), splunkRow(response, l.at(i).Add(300*time.Millisecond)))
	}
	return rows
}

func splunkRow(raw string, at time.Time) string {
	quoted, _ := json.Marshal(raw)
	return fmt.Sprintf(`{"preview":false,"result":{"_raw":%s,"_time":%q,"host":"gateway","source":"/var/log/mcp.log"}}`, quoted, stamp(at))
}

func (l *lab) splunk(events []string) (rows []string) {
	for i, event := range events {
		rows = append(rows, splunkRow(event, l.at(i)))
	}
	return rows
}

func (l *lab) splunkCSV(events []string) []string {
	var text strings.Builder
	w := csv.NewWriter(&text)
	l.check(w.Write([]string{"_time", "source", "_raw"}))
	for i, event := range events {
		l.check(w.Write([]string{stamp(l.at(i)), "/var/log/mcp.log", event}))
	}
	w.Flush()
	return []string{strings.TrimSpace(text.String())}
}

// A row is a row of the evidence table.
type row struct {
	Verdict        string             `json:"verdict"`
	Tool           string             `json:"tool"`
	Changes        []reconcile.Change `json:"changes"`
	Source         string             `json:"source_file"`
	Line           int                `json:"line"`
	Note           string             `json:"note"`
	Status         string             `json:"registry_status"`
	RegisteredRoot string             `json:"registered_root"`
	RecomputedRoot string             `json:"recomputed_root"`
	Original       []string           `json:"original"`
}

// String gives the verdict, the call, and the fields that changed.
func (r row) String() string {
	words := []string{r.Verdict, r.Tool}
	for _, change := range r.Changes {
		words = append(words, change.Field)
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

// each returns the same verdict for a range of calls.
func each(verdict string, from, to int) (rows []string) {
	for i := from; i < to; i++ {
		rows = append(rows, fmt.Sprintf("%s tool-%d", verdict, i))
	}
	return rows
}

// expect runs a check, and demands exactly these rows and this exit code.
func (l *lab) expect(code int, want []string, args ...string) (rows []row) {
	l.Helper()
	got := l.run(append(args, "--registry", l.registry.URL, "--rate", "5000", "--format", "jsonl")...)
	var names []string
	for line := range strings.Lines(got.stdout) {
		var r row
		l.check(json.Unmarshal([]byte(line), &r))
		rows, names = append(rows, r), append(names, r.String())
	}
	if diff := cmp.Diff(want, names, cmpopts.EquateEmpty()); diff != "" || got.code != code {
		l.Fatalf("trailctl %v: exit %d, want %d; rows (-want +got):\n%s\n%.3000s\n%s", args, got.code, code, diff, got.stdout, got.stderr)
	}
	return rows
}

// reconcile checks a log against the pinned trail.
func (l *lab) reconcile(code int, want, log []string, flags ...string) []row {
	l.Helper()
	return l.expect(code, want, slices.Concat([]string{"reconcile", "--vault", "vault", "--trail", l.trail, l.write("log", log)}, flags)...)
}

func decodeJSON[T any](l *lab, text string) (value T) {
	l.Helper()
	l.check(json.Unmarshal([]byte(text), &value))
	return value
}
