package ingest

import (
	"bytes"
	"slices"
	"sync"

	"trailctl/ingest/internal/container"
	"trailctl/internal/event"
)

// A chunk holds the items from one stretch of the input.
type chunk struct {
	items []item
	size  int   // of the text that its events point into
	read  int64 // how much of the stored input had been read
	err   error // a limit that was passed at line
	line  int64

	fromParquet bool   // its events are paired already, and have their neighbours' times
	file        string // the original log, if the Parquet was made from several

	observations
	series []Series // the numbers of the recorders' lines
}

// Observations are what a stretch of the input shows about the input as a whole.
type observations struct {
	notes      container.Notes
	times      timeTally
	shapes     []string // those that gave calls
	sawNonMCP  bool     // some other event is no request or response
	sawProduct bool     // some other event is a known product's
}

func (o *observations) merge(later *observations) {
	o.notes.Add(later.notes)
	o.times.add(later.times)
	o.sawNonMCP, o.sawProduct = o.sawNonMCP || later.sawNonMCP, o.sawProduct || later.sawProduct
	for _, name := range later.shapes {
		o.addShape(name)
	}
}

func (o *observations) addShape(name string) {
	if !slices.Contains(o.shapes, name) {
		o.shapes = append(o.shapes, name)
	}
}

// An item is one event before pairing. An event that holds several calls has an item for each.
type item struct {
	event.Entry
	half
	preview  bool                // Splunk marked its row as interim
	split    container.Split     // set if it looks whole, but could be the last piece of a split line
	fragment *container.Fragment // set if it is a piece of a split line, and no event yet
}

// itemSize is about how many bytes an item takes beside its event.
const itemSize = 640

var itemLists = sync.Pool{New: func() any { return new([]item) }}

// recycle gives the chunk's list of items back to the pool. No pointer to an item may be in use.
func (c *chunk) recycle() {
	if c.items != nil {
		clear(c.items)
		itemLists.Put(&c.items)
	}
}

// detached returns a copy that does not keep the text around its event in memory.
func (it *item) detached() *item {
	kept := *it
	ev := kept.First()
	ev.Raw, ev.Context = bytes.Clone(ev.Raw), slices.Clone(ev.Context)
	return &kept
}
