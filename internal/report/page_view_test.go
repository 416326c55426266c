package report

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"trailctl/ingest"
	"trailctl/reconcile"
)

func only(name string, n int64) reconcile.Shares {
	return reconcile.Shares{Largest: []reconcile.Share{{Name: name, Findings: n}}}
}

func seconds(from, to int) reconcile.Span {
	return reconcile.Span{From: start.Add(time.Duration(from) * time.Second), To: start.Add(time.Duration(to) * time.Second)}
}

// incident has 300 calls that retention took, then 45 that were deleted on gw1, and a call with no time.
func incident() (reconcile.Summary, []finding) {
	old, hidden, untimed := calls(reconcile.Missing, 0, 300), calls(reconcile.Missing, 3600, 3645), call(reconcile.Inserted, 9000)
	for i := range old {
		old[i].Host, old[i].Record.Actor, old[i].Cause = "gw10", "agent:ops-2", reconcile.Retention
	}
	for i := range hidden {
		hidden[i].Host, hidden[i].Record.Tool, hidden[i].Cause = "gw1", "export", reconcile.ExportEndsEarly // which is not offered
	}
	untimed.Record.Time, untimed.Record.Actor = ingest.Time{}, ""
	s := tampered(reconcile.Totals{Missing: 345, Inserted: 1})
	s.Timeline.Buckets = []reconcile.Bucket{
		{Start: start, Totals: reconcile.Totals{Missing: 300}}, {Start: start.Add(time.Hour), Totals: reconcile.Totals{Missing: 45}}, {Start: s.Covered.To},
	}
	s.Episodes = []reconcile.Episode{
		{
			Verdict: reconcile.Missing, Kind: reconcile.AboutCall, Findings: 45, Span: seconds(3600, 3644),
			Hosts: only("gw1", 45), Actors: only("agent:ops", 45), Tools: only("export", 45), Search: []string{"search", "--actor", "agent:ops"},
		},
		{Verdict: reconcile.Inserted, Kind: reconcile.AboutCall, Findings: 1, Hosts: only("", 1), Actors: only("", 1), Tools: only("tool_9000", 1)},
		{
			Verdict: reconcile.Missing, Kind: reconcile.AboutCall, Cause: reconcile.Retention, Findings: 300, Span: seconds(0, 299),
			Hosts: only("gw10", 300), Actors: only("agent:ops-2", 300),
		},
	}
	s.Causes = []reconcile.Cause{{Kind: reconcile.Retention, Findings: 300, Flags: []string{"--since", "2026-08-26T04:05:00Z"}}}
	return s, slices.Concat(old, hidden, []finding{untimed})
}

func browseIncident(t *testing.T) tab {
	s, findings := incident()
	return browse(t, write(t, "a.html", false, s, findings...))
}

func (t tab) do(steps ...chromedp.Action[chromedp.Void]) {
	t.Helper()
	must(t, chromedp.Do(t.ctx, steps...))
}

func (t tab) is(script, want string) {
	t.Helper()
	if got := t.eval(script); got != want {
		t.Errorf("%s is %.1000q, want %q", script, got, want)
	}
}

// lists checks how many rows match the filters.
func (t tab) lists(rows int) {
	t.Helper()
	t.is(`/ of ([\d,]+)/.exec(document.getElementById("status").textContent.replace(/^No rows/, " of 0"))[1]`, fmt.Sprint(rows))
}

const (
	controls = `[...document.querySelectorAll(".controls :is(input, select)")].filter(c => c.value).map(c => c.id + "=" + c.value).join(" ")`
	goBack   = `new Promise(done => { addEventListener("hashchange", done, {once: true}); history.back() })`
)

func TestPageLeadsFromEpisodesToTheirRows(t *testing.T) {
	page := browseIncident(t)
	page.shows("#period", "Period checked: 2026-08-26 04:00 to 06:00 UTC.")
	page.shows("main > :first-child .episode span",
		"2026-08-26 05:00, gw1: 45 calls by agent:ops are missing (export).",
		"At no stated time: 1 call was inserted (tool_9000).",
		"2026-08-26 04:00 to 04:04, gw10: 300 calls by agent:ops-2 are missing.")
	page.shows(".command", "trailctl search --actor agent:ops", "--since 2026-08-26T04:05:00Z")
	for selector, rows := range map[string]int{"#story > ul .missing a": 45, "#story > ul .inserted a": 1, ".cause a": 300} {
		page.click(selector)
		page.lists(rows)
		page.is(`document.activeElement.id`, "findings-title")
	}
}

func TestPageFiltersExactly(t *testing.T) {
	page := browseIncident(t)
	page.is(`document.getElementById("next").offsetTop < document.getElementById("findings").offsetTop`, "true")
	for _, c := range []struct {
		id, value string
		rows      int
	}{
		{"actor", "agent:ops", 45}, {"actor", "\t", 1}, {"host", "gw1", 45}, {"tool", "tool_1", 1}, {"cause", "retention", 300}, {"cause", "\t", 46},
		{"from", "2026-08-26 05:00:40", 5}, {"to", "2026-08-26T04:01Z", 120}, {"to", "2026-08-26", 345}, {"from", "none", 1}, {"from", "yesterday", 0},
	} {
		page.enter(c.id, c.value)
		page.lists(c.rows)
		page.click("#clear")
		page.lists(346)
		page.is(controls, "")
	}
	page.click(".call [data-label=host] a[href*=gw10]")
	page.is(controls, "host=gw10")
	page.lists(300)
}

func TestPageSelectsOnTheTimeline(t *testing.T) {
	page := browseIncident(t)
	centre := func(bar int) (x, y float64) {
		_, err := fmt.Sscan(page.eval(fmt.Sprintf(`(bar => { bar.scrollIntoView(); const box = bar.getBoundingClientRect();
			return [box.x + box.width / 2, box.y + box.height / 2].join(" ") })(document.querySelectorAll("#timeline g rect")[%d])`, bar)), &x, &y)
		must(t, err)
		return x, y
	}
	page.do(chromedp.MouseClickXY(centre(1)))
	page.is(controls, "from=2026-08-26 05:00:00 to=2026-08-26 05:00:59")
	page.lists(45)
	x, y := centre(0)
	page.do(chromedp.DragAndDropXY(x+200, y, x-50, y))
	page.lists(300)
	const shaded = `Math.round(document.getElementById("selection").getBoundingClientRect().width / 100)`
	page.is(shaded, "2")
	page.click("#clear")
	page.is(shaded, "0")
}

func TestPageKeepsItsViewInTheAddress(t *testing.T) {
	page := browseIncident(t)
	page.enter("host", "gw10")
	page.click("[data-key=ts]")
	page.click("#next")
	same := func() {
		t.Helper()
		page.is(controls, "host=gw10")
		page.shows("#status", "Rows 51 to 100 of 300 that match host “gw10”, out of 346.")
		page.shows(firstTool, "tool_249")
	}
	same()
	page.do(chromedp.SendKeys(chromedp.CSS("#search"), "tool_299"))
	page.lists(1)
	page.eval(goBack)
	same()
	page.do(chromedp.Reload())
	same()
	page.do(chromedp.Navigate("about:blank"))
	page.eval(`setTimeout(() => history.back(), 200)`) // or the page could be gone before it has answered
	page.do(chromedp.WaitVisible(chromedp.CSS("#findings tbody")))
	same()

	page.eval(`new Promise(done => { addEventListener("hashchange", done); location.hash = "actor=nobody&page=-3&sort=__proto__" })`)
	page.is(controls, "actor=nobody")
	page.lists(0)
}

func TestPageKeepsTheKeyboardsFocus(t *testing.T) {
	page := browseIncident(t)
	press := func(selector string, times int) {
		t.Helper()
		page.do(chromedp.Focus(chromedp.CSS(selector)), chromedp.KeyEvent(strings.Repeat(kb.Enter, times)))
	}
	press("[data-key=actor]", 2)
	page.is(`document.activeElement.dataset.key + " " + document.activeElement.parentElement.ariaSort`, "actor descending")
	press(".below [data-turn='1']", 8)
	page.shows("#status", "Rows 301 to 346 of 346.")
	page.is(`document.activeElement.id`, "next")
	page.enter("host", "gw1")
	press("#clear", 1)
	page.is(`document.activeElement.id`, "clear")
}

// browseEveryVerdict opens a page with a wide row of each verdict, and every proof shown.
func browseEveryVerdict(t *testing.T) tab {
	s, _ := incident()
	s.Totals = reconcile.Totals{Intact: 1, Modified: 1, Missing: 1, Inserted: 1, Corrupt: 1, Late: 1, Uncovered: 1, Unverified: 1, Explained: 1, Erased: 1}
	s.Rehearsal, s.ByServer = true, []reconcile.ServerTotals{{Server: "splunk", Totals: s.Totals}, {Server: "files"}}
	s.Timeline.Buckets[0].Totals = s.Totals
	var findings []finding
	for i, v := range reconcile.Verdicts {
		f := call(v, i)
		f.Host, f.Note, f.Original = strings.Repeat("host", 30), "the note of "+string(v), []string{strings.Repeat("event", 100)}
		findings = append(findings, f)
	}
	page := browse(t, write(t, "a.html", true, s, findings...))
	page.eval(`document.querySelectorAll(".call button").forEach(button => button.click())`)
	return page
}

func TestPageFitsAPhone(t *testing.T) {
	page := browseEveryVerdict(t)
	for _, width := range []int64{320, 375, 768, 1024} {
		page.do(chromedp.EmulateViewport(width, 800))
		page.is(`[...document.querySelectorAll("body *")].filter(e => {
			const box = e.getBoundingClientRect();
			return box.width && (box.left < 0 || box.right > document.documentElement.clientWidth);
		}).map(e => innerWidth + " " + e.tagName + " " + e.textContent.slice(0, 20))`, "")
	}
	page.enter("verdict", "explained")
	page.shows(".more p", "the note of explained")
}

// faintText lists the text whose contrast is under WCAG's 4.5 to 1.
const faintText = `(() => {
	const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
	const paint = (colour, alpha = 1) => {
		Object.assign(canvas, {fillStyle: colour, globalAlpha: alpha}).fillRect(0, 0, 1, 1);
		const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(c => c / 255).map(c => c <= .04045 ? c / 12.92 : ((c + .055) / 1.055) ** 2.4);
		return .2126 * r + .7152 * g + .0722 * b + .05;
	};
	const hasText = e => e.checkVisibility() && [...e.childNodes].some(n => n.nodeType === Node.TEXT_NODE && n.data.trim());
	return [...document.querySelectorAll("body :not(title)")].filter(hasText).filter(e => {
		const styles = [];
		for (let above = e; above; above = above.parentElement) styles.unshift(getComputedStyle(above));
		const ground = styles.map(style => paint(style.backgroundColor)).at(-1);
		const ink = paint(styles.at(-1)[e instanceof SVGElement ? "fill" : "color"], styles.reduce((alpha, style) => alpha * style.opacity, 1));
		return Math.max(ink / ground, ground / ink) < 4.5;
	}).map(e => e.tagName + " " + e.textContent.slice(0, 20));
})()`

func TestPageTextHasContrast(t *testing.T) {
	page := browseEveryVerdict(t)
	page.is(faintText, "")
	light := page.eval(`getComputedStyle(document.body).color`)
	page.eval(`[...document.styleSheets[0].cssRules].find(rule => rule.conditionText?.includes("dark")).media.mediaText = "all"`)
	if page.eval(`getComputedStyle(document.body).color`) == light {
		t.Fatal("the dark colours did not apply")
	}
	page.is(faintText, "")
}

func TestPrintoutHasTheMainFindingAndItsHeaders(t *testing.T) {
	page := browseIncident(t)
	page.eval(`dispatchEvent(new Event("beforeprint"))`)
	page.is(`Object.entries(Object.groupBy(document.querySelectorAll(".call [data-label=host]"), cell => cell.textContent)).map(([host, cells]) => host + " " + cells.length)`,
		"– 1,gw10 154,gw1 45")

	// A PDF's text is glyph numbers, so colours tell which pages have rows, and which the headers.
	page.eval(`["#findings th, #findings th * { color: #f0f !important }", "#findings .verdict { color: #0ff !important }"].map(rule => document.styleSheets[0].insertRule(rule))`)
	pdf, err := chromedp.Run(page.ctx, chromedp.PrintToPDF())
	must(t, err)
	pages := 0
	for _, stream := range regexp.MustCompile(`(?s)stream\n(.*?)\nendstream`).FindAllSubmatch(pdf, -1) {
		r, err := zlib.NewReader(bytes.NewReader(stream[1]))
		if err != nil {
			continue // not every stream is compressed
		}
		content, err := io.ReadAll(r)
		must(t, err)
		if bytes.Contains(content, []byte("0 1 1 rg")) {
			if pages++; !bytes.Contains(content, []byte("1 0 1 rg")) {
				t.Fatalf("page %d of the findings has no headers", pages)
			}
		}
	}
	if pages < 2 {
		t.Errorf("the findings are on %d pages", pages)
	}
}

func TestPageShowsWhatAKeyOpens(t *testing.T) {
	changed, inserted, missing := call(reconcile.Modified, 0), call(reconcile.Inserted, 1), call(reconcile.Missing, 2)
	changed.Changes = append(changed.Changes,
		reconcile.Change{Field: "argsHash", Registered: new(hash("a").String()), Found: new(hash("b").String())},
		reconcile.Change{Field: "$.actor", Registered: new(`"agent:ops"`), Found: new(`"agent:other"`)},
		reconcile.Change{Field: "$.args.q", Registered: new(`"\u9867\u5ba2"`), Found: new(`"\u5728\u5eab"`)})
	inserted.Logged = []string{`{"why":"\u627f\u8a8d \ud842\udfb7"}`}
	missing.Original = []string{`{"q":"\u4e00\u89a7 \\u4e00 \u202e \u0022 \ud842"}`}
	page := browse(t, write(t, "a.html", false, tampered(reconcile.Totals{Modified: 1, Inserted: 1, Missing: 1}), changed, inserted, missing))
	page.shows(".changes > code", "actor", "$.args.q")
	page.shows(".changes ins", "other", "在庫")
	page.shows("pre", `{"why":"承認 𠮷"}`, `{"q":"一覧 \\u4e00 \u202e \u0022 \ud842"}`)
	page.enter("search", "承認")
	page.shows(tools, "tool_1")
	page.click("#clear")

	page.click(".modified .call button")
	page.click(".proof dd:nth-of-type(8) .copyable")
	page.is(`getSelection().toString().trim()`, hash("b").String())

	page.click(".missing .call button")
	page.shows(".missing .claim", "Checkpoint 1 holds this call, and the registry received it at 2026-08-27T10:00:00.000Z, so it was on record by then. "+
		"The log that was checked lacks it. That does not show who removed it, or why.")
}
