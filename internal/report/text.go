package report

import (
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-runewidth"
	"golang.org/x/term"

	"trailctl/reconcile"
)

const (
	lineWidth    = 100
	widestColumn = 28
	longestProse = 2000
	labelWidth   = len("Other events  ")
)

// A text is the report for a terminal.
type text struct {
	listing
	w       io.Writer
	palette palette
	width   int
}

// widthOf fits lines to a terminal, and leaves them whole in a pipe, for grep.
func widthOf(stream *os.File) int {
	if columns, _, err := term.GetSize(int(stream.Fd())); err == nil {
		return min(lineWidth, max(60, columns))
	}
	return math.MaxInt
}

func newText(w io.Writer, p palette, width int, all bool) *text {
	return &text{w: w, palette: p, width: width, all: all, listed: map[reconcile.Verdict]int{}, omitted: map[reconcile.Verdict]int64{}}
}

// Brief writes the conclusion and its basis without the findings, for when those went elsewhere.
func Brief(w io.Writer, isTerminal bool, s reconcile.Summary) error {
	return newText(w, paletteFor(isTerminal), widthOf(os.Stderr), false).finish(s)
}

func (t *text) finish(s reconcile.Summary) error {
	t.endSeries()
	p := &printer{palette: t.palette, width: t.width}
	p.conclusion(s)
	p.story(storyOf(s))
	p.totals(s.Totals)
	slices.SortStableFunc(t.items, func(a, b item) int { return strings.Compare(a.time, b.time) })
	p.items(t.items)
	if advice := t.advice(s); len(advice) > 0 {
		p.blank()
		for _, line := range advice {
			p.hang("", 0, plain, line)
		}
	}
	p.blank()
	for _, f := range basis(s) {
		p.hang(p.paint(dim, runewidth.FillRight(f.Label, labelWidth)), labelWidth, plain, clip(f.Text, longestProse))
	}
	for _, note := range s.Notes {
		p.hang(p.paint(dim, runewidth.FillRight("Note", labelWidth)), labelWidth, plain, clip(note, longestProse))
	}
	_, err := io.WriteString(t.w, p.String())
	return err
}

// advice says what the list of findings leaves out, and how to get it.
func (t *text) advice(s reconcile.Summary) (lines []string) {
	if omitted := leftOut(t.omitted); omitted != "" || t.folded {
		lines = append(lines, strings.TrimSpace(omitted+" For every row, add --out findings.csv."))
	}
	if !t.opened && s.Subject == reconcile.Log && t.listed[reconcile.Modified]+t.listed[reconcile.Missing] > 0 {
		lines = append(lines, "To see inside the calls as they were registered, add the holder's --key.")
	}
	return lines
}

type printer struct {
	strings.Builder
	palette
	width int
}

func (p *printer) blank() { p.WriteByte('\n') }

// hang prints lead, which is indent columns wide, and wraps body beside it.
func (p *printer) hang(lead string, indent int, s style, body string) {
	for _, line := range wrap(body, p.width-indent) {
		fmt.Fprintln(p, lead+p.paint(s, line))
		lead = strings.Repeat(" ", indent)
	}
}

// wrap breaks s at spaces, else after commas as in JSON, else anywhere.
func wrap(s string, width int) (lines []string) {
	for runewidth.StringWidth(s) > width {
		line := runewidth.Truncate(s, width, "")
		if space := strings.LastIndexByte(s[:len(line)+1], ' '); space > width/2 {
			line = s[:space]
		} else if comma := strings.LastIndexByte(line, ','); comma > width/2 {
			line = s[:comma+1]
		}
		lines = append(lines, line)
		s = strings.TrimPrefix(s[len(line):], " ")
	}
	return append(lines, s)
}

func (p *printer) conclusion(s reconcile.Summary) {
	c := conclude(s)
	p.hang("", 0, bold+";"+resultStyle(s.Result), c.String())
	for _, reason := range c.Doubts {
		p.hang("  - ", 4, plain, clip(reason, longestProse))
	}
	if s.Rehearsal {
		p.hang("", 0, yellow, RehearsalWarning)
	}
}

func (p *printer) story(s story) {
	if len(s.Episodes) > 0 {
		p.blank()
	}
	for _, e := range s.Episodes {
		p.hang("* ", 2, verdictStyle(e.Verdict), e.Text)
		p.command(dim, e.Command)
	}
	for _, c := range s.Causes {
		p.blank()
		p.hang("? ", 2, plain, c.Question)
		for _, e := range c.Episodes {
			p.hang("  * ", 4, verdictStyle(e.Verdict), e.Text)
		}
		p.hang("  ", 2, plain, c.Remedy)
		p.command(bold, c.Command)
	}
}

// command prints a line whole, so that it can be pasted into a shell.
func (p *printer) command(s style, line string) {
	if line != "" {
		fmt.Fprintln(p, "    "+p.paint(s, line))
	}
}

func (p *printer) totals(t reconcile.Totals) {
	p.blank()
	sum := humanize.Comma(t.Sum())
	for _, v := range occurring(t) {
		fmt.Fprintf(p, "  %*s %s\n", len(sum), humanize.Comma(t.Of(v)), p.paint(verdictStyle(v), string(v)))
	}
	if t.Sum() != t.Intact {
		fmt.Fprintf(p, "  %s in all\n", sum)
	}
}

func (p *printer) items(items []item) {
	if len(items) == 0 {
		return
	}
	heading := [4]string{"TIME", "SERVER", "TOOL", "ACTOR"}
	indent, widths := len("VERDICT  "), [4]int{}
	for _, e := range items {
		indent = max(indent, len(e.verdict)+2)
		for i, cell := range e.call {
			if cell != "" {
				widths[i] = max(widths[i], len(heading[i]), min(runewidth.StringWidth(cell), widestColumn))
			}
		}
	}
	row := func(cells [4]string) (line string) {
		for i, cell := range cells[:3] {
			line += runewidth.FillRight(cell, widths[i]) + "  "
		}
		return line + cells[3]
	}

	p.blank()
	if widths[0] > 0 {
		fmt.Fprintln(p, p.paint(dim, runewidth.FillRight("VERDICT", indent)+row(heading)))
	}
	inside := strings.Repeat(" ", indent+2)
	for _, e := range items {
		lead := p.paint(verdictStyle(e.verdict), runewidth.FillRight(string(e.verdict), indent))
		if e.call[0] != "" {
			p.hang(lead, indent, plain, row(e.call))
		} else {
			p.hang(lead, indent, plain, e.prose)
		}
		for _, detail := range e.details {
			p.hang(inside, len(inside)+2, plain, detail)
		}
		if e.remark != "" {
			p.hang(inside, len(inside)+2, dim, e.remark)
		}
	}
}

// A style is the parameters of an ANSI graphics code.
type style string

const (
	plain  style = ""
	bold   style = "1"
	dim    style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

type palette struct{ coloured bool }

func paletteFor(isTerminal bool) palette {
	return palette{isTerminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

func (p palette) paint(s style, text string) string {
	if !p.coloured || s == plain {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

func verdictStyle(v reconcile.Verdict) style {
	switch {
	case v == reconcile.Intact:
		return green
	case v.Settled():
		return cyan
	case v.Tampering():
		return red
	}
	return yellow
}

func resultStyle(r reconcile.Result) style {
	switch r {
	case reconcile.Clean:
		return green
	case reconcile.Tampered:
		return red
	}
	return yellow
}
