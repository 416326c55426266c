package report

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"trailctl/internal/sdktest"
	"trailctl/reconcile"
)

// A tab is a report open in headless Chromium.
type tab struct {
	*testing.T
	ctx context.Context
}

func browse(t *testing.T, path string) tab {
	chromium := sdktest.Tool(t, "chromium")
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium), chromedp.DisableGPU, chromedp.WindowSize(1200, 900), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	must(t, chromedp.Do(ctx, chromedp.Navigate((&url.URL{Scheme: "file", Path: filepath.ToSlash(path)}).String())))
	return tab{t, ctx}
}

func (t tab) eval(script string) string {
	t.Helper()
	result, err := chromedp.Run(t.ctx, chromedp.Evaluate[string]("(async () => String(await ("+script+")))()", chromedp.EvalAwaitPromise))
	must(t, err)
	return result
}

// shows checks the text of everything that a selector matches.
func (t tab) shows(selector string, want ...string) {
	t.Helper()
	got := t.eval(fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.textContent).join("|")`, selector))
	if got != strings.Join(want, "|") {
		t.Errorf("%s shows %.500q, want %q", selector, got, want)
	}
}

func (t tab) click(selector string) {
	t.Helper()
	must(t, chromedp.Do(t.ctx, chromedp.Click(chromedp.CSS(selector))))
}

func (t tab) enter(id, value string) {
	t.Helper()
	t.eval(fmt.Sprintf(`["input", "change"].map(name => Object.assign(document.getElementById(%q), {value: %q}).dispatchEvent(new Event(name)))`, id, value))
}

const tools, firstTool = ".call td:nth-child(4)", "#findings tbody:first-of-type .call td:nth-child(4)"

func TestPageFiltersSortsAndPrints(t *testing.T) {
	findings := slices.Concat(calls(reconcile.Missing, 2, 120), calls(reconcile.Modified, 0, 2))
	page := browse(t, write(t, "a.html", false, tampered(reconcile.Totals{Intact: 7, Modified: 2, Missing: 118}), findings...))
	page.shows("h1", "Tampering found: 2 calls were modified and 118 are missing. Period checked: 2026-08-26 04:00 to 06:00 UTC.")
	page.shows("#servers tbody td", "splunk", "7", "2", "118", "127")
	page.shows("#timeline .name", "intact", "modified", "missing")
	page.shows("#timeline .end", "unprotected: 1d 14h")
	page.shows("#rehearsal, #left-out")
	if got := page.eval(`getComputedStyle(document.querySelector(".totals")).display`); got != "grid" {
		t.Errorf("the style sheet did not apply: %s", got)
	}

	page.shows(firstTool, "tool_0")
	page.click("#next")
	page.shows("#status", "Rows 51 to 100 of 120.")
	page.click("[data-key=ts]")
	page.shows(firstTool, "tool_119")

	pdf, err := chromedp.Run(page.ctx, chromedp.PrintToPDF())
	must(t, err)
	if links := len(regexp.MustCompile(`/URI \(https://registry\.example`).FindAll(pdf, -1)); links < len(findings) {
		t.Errorf("the printout has the proofs of %d findings", links)
	}

	page.enter("verdict", "modified")
	page.shows(tools, "tool_1", "tool_0")
	page.enter("server", "files")
	page.shows(tools, "tool_1")
	page.shows(".changes del", "ops", hash("event", 1).String())
	page.shows(".changes ins", "other", hash("edit", 1).String())
	page.click(".call button")
	wantAll(t, page.eval(`document.querySelector(".proof").innerText`), "log.json, line 2", hash("doc", 1).String(), hash("root", 1).String(), findings[0].CheckpointURL)
	page.enter("search", "no such text")
	page.shows(tools)
}

func TestPageKeepsHostileTextAsText(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the page made a request") }))
	defer server.Close()
	markup := `</script><!--<script>document.title="run"</script><img src="` + server.URL + `">`
	hostile, shown := markup+"\x1b\u202e\xff\n", markup+`\x1b\u202e\xff\n`

	f := call(reconcile.Missing, 0)
	f.Record.Server, f.Record.Tool, f.Record.Actor, f.Note, f.SourceFile = hostile, hostile, hostile, hostile, hostile
	f.Changes, f.Original = []reconcile.Change{{Field: hostile, Found: &hostile}}, []string{hostile}
	f.CheckpointURL = "javascript:document.title='run'"
	s := tampered(reconcile.Totals{Missing: 1})
	s.Registry, s.Trail, s.Inputs[0].Name, s.ByServer[0].Server = hostile, hostile, hostile, hostile
	s.Doubts, s.Notes = []string{hostile}, []string{hostile}

	page := browse(t, write(t, "a.html", false, s, f))
	page.click(".call button")
	for _, selector := range []string{tools, "header li", "#servers tbody td:first-child", ".changes ins", ".more p", "pre", "#basis dd:last-child"} {
		page.shows(selector, shown)
	}
	page.shows("head title", "Tampering found · trailctl evidence report")
	if got := page.eval(`document.querySelectorAll("img, a:not([href^='#'])").length`); got != "0" {
		t.Errorf("%s images, or links that leave the page", got)
	}
	page.eval(fmt.Sprintf(`fetch(%q, {mode: "no-cors"}).catch(String)`, server.URL)) // the policy must stop it
}

func TestPageAtAndBeyondItsCap(t *testing.T) {
	if testing.Short() {
		t.Skip("loads 100,000 findings")
	}
	findings := slices.Concat(calls(reconcile.Modified, 0, pageRows+25), calls(reconcile.Inserted, 200_000, 200_001))
	page := browse(t, write(t, "a.html", false, tampered(reconcile.Totals{Modified: pageRows + 25, Inserted: 1}), findings...))
	page.shows("#status", "Rows 1 to 50 of 100,001.")
	wantAll(t, page.eval(`document.getElementById("left-out").innerText`), "not listed here: 25 modified.")
	page.click("[data-key=ts]")
	page.shows(firstTool, "tool_200000")
	page.enter("search", hash("doc", 99_999).String())
	page.shows(tools, "tool_99999")
}

func TestPlotStaysInItsFrame(t *testing.T) {
	one := reconcile.Totals{Uncovered: 1}
	for _, times := range [][2]time.Time{
		{start, start},
		{start, start.Add(38 * time.Hour)},
		{start.AddDate(-2025, 0, 0), start.AddDate(7000, 0, 0)},
	} {
		s := tampered(reconcile.Totals{Uncovered: 3})
		s.Timeline = reconcile.Timeline{Width: 1, Buckets: []reconcile.Bucket{{Start: times[0], Totals: one}, {Start: times[1], Totals: one}}}
		p := plotOf(s)
		if len(p.Ticks) == 0 || len(p.Ticks) > 9 || p.Untimed != 1 || p.Window.X < plotLeft || p.Window.X+p.Window.Width > plotRight+0.1 {
			t.Errorf("%v: %+v with the window %+v", times, p, p.Window)
		}
		for _, b := range p.Lanes[0].Bars {
			if b.X < plotLeft || b.X+b.Width > plotRight {
				t.Errorf("%v: the bar %+v is outside the plot", times, b)
			}
		}
	}
}
