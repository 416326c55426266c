package report

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"html/template"
	"io"
	"net/url"
	"slices"

	"github.com/dustin/go-humanize"

	"trailctl/internal/terminal"
	"trailctl/reconcile"
)

var (
	//go:embed page.html
	pageTemplate string
	//go:embed page.css
	pageStyle string
	//go:embed row.js
	rowScript string
	//go:embed timeline.js
	timelineScript string
	//go:embed page.js
	tableScript string

	pageScript = "\"use strict\";\n" + rowScript + timelineScript + tableScript
)

// What a page holds at most, so that a browser can still open it.
const (
	pageRows     = 100_000 // of each verdict
	pageBytes    = 100 << 20
	pageReserved = 500 // rows of each verdict that are listed even beyond pageBytes
	pageChanges  = 50
	pageValue    = 1000 // characters
	pageEvent    = 10_000
	pageServers  = 100
)

// A page is the HTML report. Its findings stream into a JSON block in the
// head, from which its script draws the table; the rest needs no script.
type page struct {
	w       io.Writer
	buffer  bytes.Buffer
	encoder *jsontext.Encoder
	size    int
	listed  map[reconcile.Verdict]int
	omitted map[reconcile.Verdict]int64
	shared  pageShared
}

// A pageRow is a finding as page.js reads it.
type pageRow struct {
	Verdict     reconcile.Verdict   `json:"verdict"`
	Kind        reconcile.Kind      `json:"kind,omitzero"` // absent for a call
	Cause       reconcile.CauseKind `json:"cause,omitzero"`
	Time        string              `json:"ts,omitzero"`
	Server      string              `json:"server,omitzero"`
	Tool        string              `json:"tool,omitzero"`
	Actor       string              `json:"actor,omitzero"`
	Host        string              `json:"host,omitzero"`
	Outcome     string              `json:"outcome,omitzero"`
	Changes     []reconcile.Change  `json:"changes,omitzero"`
	MoreChanges int                 `json:"more,omitzero"`
	Original    []string            `json:"original,omitzero"`
	Logged      []string            `json:"logged,omitzero"`
	Hashes      []reconcile.Change  `json:"hashes,omitzero"` // those whose change a path shows
	DocHash     string              `json:"doc,omitzero"`
	Registered  string              `json:"root,omitzero"`
	Recomputed  string              `json:"now,omitzero"`
	Line        int64               `json:"line,omitzero"`
	Shared      *pageShared         `json:"shared,omitzero"` // absent while it stays the same
}

// pageShared has the fields that consecutive rows mostly share, and that are written only when they change.
type pageShared struct {
	File         string `json:"file"`
	Note         string `json:"note"`
	Checkpoint   int    `json:"checkpoint"`
	URL          string `json:"url"`
	RegisteredAt string `json:"at"`
	Status       string `json:"status"`
}

func newPage(w io.Writer) *page {
	p := &page{w: w, listed: map[reconcile.Verdict]int{}, omitted: map[reconcile.Verdict]int64{}}
	p.encoder = jsontext.NewEncoder(&p.buffer, jsontext.EscapeForHTML(true))
	fmt.Fprintf(&p.buffer, `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src %s; script-src %s; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'">
<script type="application/json" id="data">[
`, policyHash(pageStyle), policyHash(pageScript))
	return p
}

func policyHash(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func (p *page) add(f *finding) error {
	// Intact calls come mixed with the findings, and must leave room for them.
	budget := pageBytes
	if f.Verdict == reconcile.Intact {
		budget /= 4
	}
	if n := p.listed[f.Verdict]; n >= pageRows || n >= pageReserved && p.size >= budget {
		p.omitted[f.Verdict]++
		return nil
	}
	if len(p.listed) > 0 {
		p.buffer.WriteByte(',')
	}
	p.listed[f.Verdict]++
	if err := json.MarshalEncode(p.encoder, p.rowOf(f)); err != nil {
		return err
	}
	p.size += p.buffer.Len()
	_, err := p.buffer.WriteTo(p.w)
	return err
}

func (p *page) rowOf(f *finding) *pageRow {
	short := func(s string) string { return clip(s, pageValue) }
	r := &f.Record
	changes, hashes := distinctChanges(f.Changes)
	row := &pageRow{
		Verdict: f.Verdict, Time: r.Time.String(), Server: short(r.Server), Tool: short(toolOf(f)), Actor: short(r.Actor), Outcome: short(string(r.Outcome)),
		DocHash: short(f.DocHash), Registered: short(f.RegisteredRoot), Recomputed: short(f.RecomputedRoot),
		Cause: f.Cause, Host: short(f.Host), Line: f.Line, MoreChanges: max(0, len(changes)-pageChanges),
	}
	if f.Kind != reconcile.AboutCall {
		row.Kind = f.Kind
	}
	for _, change := range hashes {
		row.Hashes = append(row.Hashes, contrast(change, pageValue))
	}
	for _, change := range changes[:len(changes)-row.MoreChanges] {
		row.Changes = append(row.Changes, contrast(change, pageValue))
	}
	for _, event := range f.Original {
		row.Original = append(row.Original, clipEvent(event, pageEvent))
	}
	for _, event := range f.Logged {
		row.Logged = append(row.Logged, clipEvent(event, pageEvent))
	}
	shared := pageShared{short(f.SourceFile), short(f.Note), f.Checkpoint, short(f.CheckpointURL), nullable(f.RegisteredAt).String(), short(f.RegistryStatus)}
	if shared != p.shared {
		p.shared, row.Shared = shared, &p.shared
	}
	return row
}

// A pageView is what page.html shows.
type pageView struct {
	reconcile.Summary
	Conclusion       conclusion
	Period           string
	Story            story
	RehearsalWarning string
	Verdicts         []reconcile.Verdict // those that occur
	MoreServers      int64
	Plot             *plot
	HasRows          bool
	LeftOut          string
	Basis            []fact
	Style            template.CSS
	Script           template.JS
}

func (p *page) finish(s reconcile.Summary) error {
	view := pageView{
		Summary: s, Conclusion: conclude(s), Period: period(s), Story: storyOf(s), RehearsalWarning: RehearsalWarning, Verdicts: occurring(s.Totals),
		Plot: plotOf(s), HasRows: len(p.listed) > 0, LeftOut: leftOut(p.omitted), Basis: basis(s),
		Style: template.CSS(pageStyle), Script: template.JS(pageScript),
	}
	view.ByServer, view.MoreServers = worstServers(s.ByServer)
	body, err := template.New("page").Funcs(template.FuncMap{
		"comma": humanize.Comma, "count": count, "text": terminal.Text, "clip": clip, "meaning": meaning, "causeName": causeName,
		"rowsOf": func(e wordedEpisode) string { return rowsOf(e.Episode, s.Episodes) },
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	p.buffer.WriteString("]</script>\n")
	if err := body.Execute(&p.buffer, view); err != nil {
		return err
	}
	_, err = p.buffer.WriteTo(p.w)
	return err
}

// rowsOf returns the URL fragment that lists an episode's rows. It filters by
// kind or by cause only if another episode with the same verdict differs in that.
func rowsOf(e reconcile.Episode, all []reconcile.Episode) string {
	view := url.Values{"verdict": {string(e.Verdict)}}
	for _, other := range all {
		if other.Verdict == e.Verdict && other.Kind != e.Kind {
			view.Set("kind", string(e.Kind))
		}
		if other.Verdict == e.Verdict && other.Cause != e.Cause {
			view.Set("cause", string(e.Cause))
		}
	}
	if e.Scattered || e.Kind == reconcile.AboutVault {
		return "#" + view.Encode()
	}
	for name, shares := range map[string]reconcile.Shares{"host": e.Hosts, "actor": e.Actors} {
		if value, only := shares.Only(); only {
			view.Set(name, clip(value, pageValue))
		}
	}
	if e.Span == (reconcile.Span{}) {
		view.Set("from", "none")
	} else {
		const layout = "2006-01-02 15:04:05"
		view.Set("from", e.Span.From.UTC().Format(layout))
		view.Set("to", e.Span.To.UTC().Format(layout))
	}
	return "#" + view.Encode()
}

func occurring(t reconcile.Totals) (verdicts []reconcile.Verdict) {
	for _, v := range reconcile.Verdicts {
		if t.Of(v) > 0 || v == reconcile.Intact {
			verdicts = append(verdicts, v)
		}
	}
	return verdicts
}

// worstServers returns the servers with the most findings, and how many others there are.
func worstServers(all []reconcile.ServerTotals) ([]reconcile.ServerTotals, int64) {
	sorted := slices.SortedStableFunc(slices.Values(all), func(a, b reconcile.ServerTotals) int {
		return cmp.Compare(b.Totals.Unsettled(), a.Totals.Unsettled())
	})
	shown := min(len(sorted), pageServers)
	return sorted[:shown], int64(len(sorted) - shown)
}
