package report

import (
	"math"
	"time"

	"trailctl/reconcile"
)

// The plot's measures, in SVG units.
const (
	plotLeft   = 104.0
	plotRight  = 1000.0
	plotTop    = 26.0
	laneHeight = 44.0
	laneGap    = 10.0
	stubWidth  = 150.0 // of an unprotected window too long to draw to scale
)

// A plot is the timeline. Each verdict has a lane and a scale of its own,
// since one finding would not show on top of a thousand intact calls.
type plot struct {
	Left, Right, Top, Bottom, Height float64

	Axis    axis
	Lanes   []lane
	Ticks   []tick
	Window  *window
	Seconds int64  // that one bar stands for
	Step    string // the same in words
	Span    string
	Untimed int64
}

// Tall returns the height of all the lanes.
func (p *plot) Tall() float64 { return p.Bottom - p.Top }

type lane struct {
	Verdict reconcile.Verdict
	Base    float64
	Peak    int64
	Bars    []bar
}

type bar struct {
	X, Y, Width, Height float64
	Title               string
	Start               int64
}

type tick struct {
	X     float64
	Label string
}

type window struct {
	X, Width float64
	Label    string
	Cut      bool
}

// An axis maps Unix seconds to x. A time.Duration could not hold what a forged timestamp spans.
type axis struct {
	From, To int64
	Right    float64
}

func (a axis) x(second int64) float64 {
	return tenth(plotLeft + (a.Right-plotLeft)*float64(min(max(second, a.From), a.To)-a.From)/float64(a.To-a.From))
}

func tenth(v float64) float64 { return math.Round(v*10) / 10 }

func plotOf(s reconcile.Summary) *plot {
	buckets, step := s.Timeline.Buckets, max(1, int64(s.Timeline.Width))
	if len(buckets) == 0 {
		return nil
	}
	a := axis{buckets[0].Start.Unix(), buckets[len(buckets)-1].Start.Unix() + step, plotRight}
	p := &plot{Left: plotLeft, Right: plotRight, Top: plotTop, Bottom: plotTop, Step: duration(s.Timeline.Width), Untimed: s.Totals.Sum()}
	p.Span = span(reconcile.Span{From: time.Unix(a.From, 0), To: time.Unix(a.To, 0)}, "")
	p.Window = a.fitWindow(s)
	for _, v := range occurring(s.Totals) {
		l := lane{Verdict: v, Base: p.Bottom + laneGap + laneHeight}
		for _, b := range buckets {
			l.Peak = max(l.Peak, b.Totals.Of(v))
			p.Untimed -= b.Totals.Of(v)
		}
		for _, b := range buckets {
			if n := b.Totals.Of(v); n > 0 {
				x := a.x(b.Start.Unix())
				width := tenth(max(3, 0.85*(a.x(b.Start.Unix()+step)-x)))
				height := tenth(max(3, laneHeight*float64(n)/float64(l.Peak)))
				l.Bars = append(l.Bars, bar{min(x, plotRight-width), tenth(l.Base - height), width, height, count(n, string(v)+" call") + " from " + instant(b.Start), b.Start.Unix()})
			}
		}
		if l.Peak > 0 {
			p.Lanes = append(p.Lanes, l)
			p.Bottom = l.Base
		}
	}
	p.Axis, p.Seconds = a, step
	p.Ticks, p.Height = a.ticks(), p.Bottom+28
	return p
}

// fitWindow makes room on the axis for the unprotected window, if there is one.
func (a *axis) fitWindow(s reconcile.Summary) *window {
	unprotected := s.Unprotected
	if unprotected.From.IsZero() {
		return nil
	}
	if unprotected.To.IsZero() {
		unprotected.To = s.CheckedAt
	}
	from, to := unprotected.From.Unix(), unprotected.To.Unix()
	w := &window{Label: "unprotected: " + duration(reconcile.Seconds(to-from))}
	end := plotRight
	w.Cut = to-a.To > (a.To-a.From)/3
	if w.Cut {
		a.Right -= stubWidth
	} else {
		a.To = max(a.To, to)
		end = a.x(to)
	}
	w.X = a.x(from)
	w.Width = tenth(max(2, end-w.X))
	return w
}

// ticks marks up to eight round times.
func (a axis) ticks() (ticks []tick) {
	const minute, hour, day = 60, 3600, 86400
	length := a.To - a.From
	step := (length/7/day + 1) * day
	for _, round := range []int64{12 * hour, 6 * hour, 3 * hour, 2 * hour, hour, 30 * minute, 15 * minute, 5 * minute, 2 * minute, minute, 15, 5, 1} {
		if length/round < 8 {
			step = round
		}
	}
	layout := "2 Jan 15:04"
	if step >= day {
		layout = "2 Jan 2006"
	} else if step < minute {
		layout = "15:04:05"
	}
	for second := a.From / step * step; second <= a.To; second += step {
		if x := a.x(second); second >= a.From && x < plotRight-30 {
			ticks = append(ticks, tick{x, time.Unix(second, 0).UTC().Format(layout)})
		}
	}
	return ticks
}
