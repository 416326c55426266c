package workload

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

const longestResult = 100_000

// A call's text is ready to stand in JSON.
type call struct {
	number              int
	time                time.Time
	took                time.Duration
	id                  []byte
	server, tool, actor string
	outcome             string
	args                []byte // an object
	result              []byte // the inside of a string
}

type generator struct {
	Options
	population
	source          rand.PCG
	random          *rand.Rand
	english, others []string
	current         call
}

func newGenerator(o Options) *generator {
	g := &generator{Options: o, population: populationOf(o.Mix), english: strings.Fields(english), others: strings.Fields(otherLanguages)}
	g.random = rand.New(&g.source)
	return g
}

// call returns the call with that number. It is valid until the next one.
func (g *generator) call(number int) *call {
	// Neighbouring states give related first draws, so the state is drawn too.
	g.source.Seed(g.Seed, uint64(number))
	g.source.Seed(g.source.Uint64(), g.source.Uint64())

	c := &g.current
	c.number = number
	c.time = g.Start.Add(time.Duration(number)*g.Spacing + time.Duration(g.random.Int64N(int64(g.Spacing)))).UTC()
	c.took = time.Duration(2+g.skewed(3000)) * time.Millisecond
	c.id = g.appendHex(c.id[:0], 16)
	tool := g.tools[g.skewed(len(g.tools))]
	c.server, c.tool = tool.server, tool.name
	c.actor = g.actors[g.skewed(len(g.actors))]

	c.args = g.expand(c.args[:0], tool.args)
	if g.Altered {
		c.args = append(c.args[:len(c.args)-1], `,"force":true}`...)
	}
	switch n := g.random.IntN(100); {
	case n == 0:
		c.outcome, c.result = "denied", g.expand(c.result[:0], "policy %w-%w forbids this call")
	case n < 5:
		c.outcome, c.result = "error", g.expand(c.result[:0], "upstream error %n: %t")
	default:
		c.outcome, c.result = "ok", g.appendText(c.result[:0], g.resultLength())
	}
	return c
}

// skewed draws from [0, n), with low numbers far more often.
func (g *generator) skewed(n int) int {
	u := g.random.Float64()
	return int(u * u * float64(n))
}

// resultLength draws from a Pareto distribution.
func (g *generator) resultLength() int {
	return int(min(g.shortestResult*math.Pow(1-g.random.Float64(), -1/g.tailIndex), longestResult))
}

// expand fills in a template: %w is a word, %t some words, %n a number, %x hex digits and %i an address.
func (g *generator) expand(b []byte, template string) []byte {
	for {
		literal, rest, found := strings.Cut(template, "%")
		b = append(b, literal...)
		if !found {
			return b
		}
		switch rest[0] {
		case 'w':
			b = append(b, g.english[g.skewed(len(g.english))]...)
		case 't':
			b = g.appendText(b, 15+g.skewed(90))
		case 'n':
			b = strconv.AppendInt(b, int64(1+g.skewed(5000)), 10)
		case 'x':
			b = g.appendHex(b, 10)
		case 'i':
			b = append(b, "10"...)
			for range 3 {
				b = strconv.AppendInt(append(b, '.'), g.random.Int64N(256), 10)
			}
		}
		template = rest[1:]
	}
}

// appendText adds a little over length bytes of words, numbers and identifiers.
func (g *generator) appendText(b []byte, length int) []byte {
	words := g.english
	if g.random.IntN(100) < g.foreignPercent {
		words = g.others
	}
	for end := len(b) + length; len(b) < end; b = append(b, ' ') {
		if g.random.IntN(5) == 0 {
			b = g.expand(b, g.fragments[g.random.IntN(len(g.fragments))])
		} else {
			b = append(b, words[g.skewed(len(words))]...)
		}
	}
	return b[:len(b)-1]
}

func (g *generator) appendHex(b []byte, digits int) []byte {
	for bits := g.source.Uint64(); digits > 0; digits, bits = digits-1, bits>>4 {
		b = append(b, "0123456789abcdef"[bits&15])
	}
	return b
}
