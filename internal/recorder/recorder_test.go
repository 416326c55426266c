package recorder

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rogpeppe/go-internal/testscript"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"recorder": recorderMain, "sdkserver": serverMain, "proxy": proxyMain, "bareproxy": bareProxyMain})
}

// recorderMain is "recorder LOG COMMAND...".
func recorderMain() {
	warnf := func(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
	server, err := Run(context.Background(), os.Args[2:], Options{Log: os.Args[1], Server: "files", Actor: "agent:ops", Warnf: warnf})
	if err != nil {
		panic(err)
	}
	os.Exit(EndLike(server))
}

type text struct {
	Text string `json:"text"`
}

// serverMain is a server made with the official SDK.
func serverMain() { _ = newServer(nil).Run(context.Background(), &mcp.StdioTransport{}) }

// newServer has a tool that echoes its text. The text "wait" makes it wait for release.
func newServer(release <-chan struct{}) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "do"}, func(ctx context.Context, r *mcp.CallToolRequest, in text) (*mcp.CallToolResult, text, error) {
		switch in.Text {
		case "fail":
			return nil, in, errors.New("it failed")
		case "hang":
			<-ctx.Done()
		case "wait":
			<-release
		case "resume":
			r.Extra.CloseSSEStream(mcp.CloseSSEStreamArgs{RetryAfter: time.Millisecond})
		case "die":
			os.Exit(7)
		}
		return nil, in, nil
	})
	server.AddResource(&mcp.Resource{Name: "a", URI: "file:///a"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: "file:///a", Text: "read"}}}, nil
	})
	server.AddPrompt(&mcp.Prompt{Name: "greet"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{}}, nil
	})
	return server
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t testing.TB, command *exec.Cmd) *mcp.ClientSession {
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil)
	session, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: command}, nil)
	must(t, err)
	t.Cleanup(func() { session.Close() })
	return session
}

func do(ctx context.Context, session *mcp.ClientSession, what string) error {
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "do", Arguments: text{what}})
	if err == nil && (result.IsError || !strings.Contains(result.Content[0].(*mcp.TextContent).Text, what)) {
		return errors.New("the tool did not echo its text")
	}
	return err
}

func linesOf(path string) []string {
	content, _ := os.ReadFile(path)
	return slices.Collect(strings.Lines(string(content)))
}

// callsIn returns some fields of each call that has ended. A call that took two lines counts as one, as on a busy machine any can.
func callsIn(path, fields string) (calls []string) {
	requests := map[string]string{}
	for _, line := range linesOf(path) {
		switch name := gjson.Get(line, "call").Str; gjson.Get(line, "recorder").Str {
		case "request":
			requests[name] = strings.TrimSuffix(line, "}\n")
		case "response":
			calls = append(calls, gjson.Get(requests[name]+","+line[1:], fields).Raw)
		case "whole":
			calls = append(calls, gjson.Get(line, fields).Raw)
		}
	}
	return calls
}

func eventually(t testing.TB, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("still waiting for", what)
		}
	}
}

func TestEveryEndingBetweenTheSDKsClientAndServer(t *testing.T) {
	t.Parallel()
	log, ctx := filepath.Join(t.TempDir(), "logs", "calls.jsonl"), t.Context()
	recorder := exec.Command("recorder", log, "sdkserver")
	session := connect(t, recorder)
	must(t, do(ctx, session, "hello"))
	_, listErr := session.ListTools(ctx, nil)
	must(t, listErr)
	failed := do(ctx, session, "fail")
	_, unknown := session.CallTool(ctx, &mcp.CallToolParams{Name: "nothing"})
	brief, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	cancelled := do(brief, session, "hang")
	eventually(t, "the cancelled call's request", func() bool { return len(linesOf(log)) == 4 })
	died := do(ctx, session, "die")
	session.Close()
	if slices.Contains([]error{failed, unknown, cancelled, died}, nil) || recorder.ProcessState.ExitCode() != 7 {
		t.Fatal("the client saw", failed, unknown, cancelled, died, recorder.ProcessState)
	}
	got := callsIn(log, "[server,actor,tool,args.text,outcome,result.structuredContent.text,error.code,ended]")
	want := []string{
		`["files","agent:ops","do","hello","ok","hello"]`,
		`["files","agent:ops","do","fail","error"]`,
		`["files","agent:ops","nothing","error",-32602]`,
		`["files","agent:ops","do","die","unknown","server exited (exit status 7)"]`,
		`["files","agent:ops","do","hang","unknown","cancelled"]`, // it could have been answered until then
	}
	if !slices.Equal(got, want) {
		t.Errorf("the log has\n%s", strings.Join(got, "\n"))
	}
}

func TestConcurrentCallsOfSeveralRecorders(t *testing.T) {
	t.Parallel()
	log := filepath.Join(t.TempDir(), "calls.jsonl")
	var recorders errgroup.Group
	for range 3 {
		session := connect(t, exec.Command("recorder", log, "sdkserver"))
		recorders.Go(func() error {
			var calls errgroup.Group
			for i := range 40 {
				calls.Go(func() error { return do(t.Context(), session, fmt.Sprint(i, strings.Repeat("x", i*300))) })
			}
			return errors.Join(calls.Wait(), session.Close())
		})
	}
	must(t, recorders.Wait())
	seen := map[string]bool{}
	for _, line := range linesOf(log) {
		if !isJSON(line) {
			t.Fatalf("torn: %.200q", line)
		}
		seen[gjson.Get(line, "[session,seq]").Raw] = true
	}
	calls := callsIn(log, "[args.text,result.structuredContent.text]")
	for _, c := range calls {
		if gjson.Get(c, "0").Str != gjson.Get(c, "1").Str {
			t.Fatalf("wrongly paired: %.200q", c)
		}
	}
	if len(calls) != 120 || len(seen) != len(linesOf(log)) {
		t.Errorf("%d calls, want 120; %d distinct numbers in %d lines", len(calls), len(seen), len(linesOf(log)))
	}
}

func TestLongCallLeavesItsRequestIfTheRecorderIsKilled(t *testing.T) {
	t.Parallel()
	log := filepath.Join(t.TempDir(), "calls.jsonl")
	recorder := exec.Command("recorder", log, "sdkserver")
	session, ended := connect(t, recorder), make(chan error)
	go func() { ended <- do(t.Context(), session, "hang") }()
	eventually(t, "the request's line", func() bool { return len(linesOf(log)) == 1 })
	must(t, recorder.Process.Kill())
	if err, got := <-ended, gjson.Get(linesOf(log)[0], "[recorder,seq,tool,args.text,outcome]").Raw; err == nil || got != `["request",1,"do","hang"]` {
		t.Errorf("the client saw %v, and the log has %s", err, got)
	}
}

// BenchmarkAddedDelay times the same calls with and without the recorder, in turn.
func BenchmarkAddedDelay(b *testing.B) {
	log := filepath.Join(b.TempDir(), "calls.jsonl")
	recorded := connect(b, exec.Command("recorder", log, "sdkserver"))
	compareDelay(b, []*mcp.ClientSession{connect(b, exec.Command("sdkserver")), recorded}, log, func() { must(b, recorded.Close()) })
}

func compareDelay(b *testing.B, sessions []*mcp.ClientSession, log string, stop func()) {
	times := make([][]time.Duration, len(sessions))
	what := strings.Repeat("x", 200)
	for b.Loop() {
		for i, session := range sessions {
			start := time.Now()
			must(b, do(b.Context(), session, what))
			times[i] = append(times[i], time.Since(start))
		}
	}
	median := func(all []time.Duration) float64 {
		slices.Sort(all)
		return all[len(all)/2].Seconds() * 1e6
	}
	b.ReportMetric(median(times[0]), "direct-µs")
	for i, name := range []string{"added-µs", "bare-proxy-adds-µs"}[:len(sessions)-1] {
		b.ReportMetric(median(times[i+1])-median(times[0]), name)
	}
	if stop(); len(callsIn(log, "id")) != len(times[1]) {
		b.Error("calls were not logged")
	}
}
