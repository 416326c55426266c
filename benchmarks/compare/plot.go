package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
)

// A bar is how many times faster trailctl was than a peer.
type bar struct {
	label   string
	speedUp float64
}

// drawBars plots speed-ups as SVG, on a logarithmic axis from 1 to 1,000.
func drawBars(bars []bar) []byte {
	const left, decade, top, step = 330, 130, 40, 30
	x := func(speedUp float64) float64 { return left + decade*math.Log10(max(1, speedUp)) }
	bottom := top + step*len(bars)
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="760" height="%d" font-family="sans-serif" font-size="13" fill="#222">`+"\n", bottom+30)
	fmt.Fprintf(&svg, `<rect width="100%%" height="100%%" fill="#fff"/><text x="%d" y="22" font-weight="bold">Times faster than the peer</text>`+"\n", left)
	for tick := 1.0; tick <= 1000; tick *= 10 {
		fmt.Fprintf(&svg, `<path d="M%.0f %dV%d" stroke="#ddd"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle">%g×</text>`+"\n", x(tick), top-5, bottom, bottom+18, tick)
	}
	for i, b := range bars {
		y := top + step*i
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-10, y+15, html.EscapeString(b.label))
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.0f" height="20" fill="#2b6cb0"/>`, left, y, x(b.speedUp)-left)
		fmt.Fprintf(&svg, `<text x="%.0f" y="%d">%.3g×</text>`+"\n", x(b.speedUp)+6, y+15, b.speedUp)
	}
	return append(svg.Bytes(), "</svg>\n"...)
}
