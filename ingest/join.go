package ingest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"trailctl/ingest/internal/container"
	"trailctl/internal/event"
)

// MaxJoinBytes is the most memory that the pieces of split lines may take while they wait for their other pieces.
const MaxJoinBytes = 2 * MaxEventSize

var errTooManyPieces = fmt.Errorf("the pieces of its split lines pass the limit of %d MiB", MaxJoinBytes>>20)

// A joiner puts together the lines that a transport split. Pieces can lie in any
// chunks, so it works on the items in order, and opens each joined line itself.
type joiner struct {
	mapper     *mapper
	waiting    map[uint64][]item // by key, in the order of the input
	size       int
	unfinished []container.Mark // the first pieces of the lines that are left for next time

	// used points to the text of the latest whole object that turned out to be a last piece.
	// That text can have given several items, and all but the first are dropped.
	used *byte

	// If the rows come newest first, a line's last piece comes first too. The trend of
	// their times decides. While there is none, Splunk's rows count as newest first.
	newestFirst bool
	trend       int // steps forward in time, less steps back
	lastTime    event.Time
}

// join replaces a chunk's fragments with the items of the lines that they complete.
func (j *joiner) join(c *chunk) {
	needed := len(j.waiting) > 0
	for i := range c.items {
		if it := &c.items[i]; it.split.Key != 0 || it.fragment != nil {
			needed = needed || it.fragment != nil
			j.noteTime(it.First().Context.Find(event.Innermost))
		}
	}
	if j.trend != 0 || len(j.waiting) == 0 {
		j.newestFirst = j.trend < 0 || j.trend == 0 && c.notes.Rows > 0
	}
	if !needed {
		return
	}
	items := c.items
	c.items = make([]item, 0, len(items))
	for i := range items {
		j.add(c, &items[i])
	}
}

func (j *joiner) noteTime(layer *event.Layer) {
	if layer == nil || !layer.Time.Valid {
		return
	}
	if j.lastTime.Valid {
		j.trend += cmp.Compare(layer.Time.Millis, j.lastTime.Millis)
	}
	j.lastTime = layer.Time
}

// add passes an item on to c, or keeps it as a piece until its line is complete.
func (j *joiner) add(c *chunk, it *item) {
	if key := it.split.Key; key != 0 {
		switch {
		case &it.split.Text[0] == j.used:
			return
		case j.waiting[key] == nil:
		case j.newestFirst: // it is a line of its own, so the waiting line has all its pieces
			j.open(c, key)
		default: // it only looked whole, and is the last piece of the waiting line
			j.used, it.fragment = &it.split.Text[0], &container.Fragment{Split: it.split}
		}
	}
	f := it.fragment
	if f == nil {
		c.items = append(c.items, *it)
		return
	}
	if j.newestFirst && !f.More {
		j.open(c, f.Key)
	}
	if f.More || j.newestFirst {
		f.Text = slices.Clone(f.Text) // or it would keep the input around it in memory
	}
	it.split, it.Request.Raw, it.Response.Raw = container.Split{}, nil, nil
	j.waiting[f.Key] = append(j.waiting[f.Key], *it)
	j.size += itemSize + len(f.Text)
	if j.size > MaxJoinBytes && c.err == nil {
		c.err, c.line = errTooManyPieces, it.Line()
	}
	if !j.newestFirst && !f.More {
		j.open(c, f.Key)
	}
}

// open adds the items of the line whose pieces wait under a key.
func (j *joiner) open(c *chunk, key uint64) {
	pieces := j.waiting[key]
	if pieces == nil {
		return
	}
	delete(j.waiting, key)
	m := j.mapper
	m.offset, m.formers = pieces[len(pieces)-1].First().Offset, nil
	if j.newestFirst {
		slices.Reverse(pieces)
	}
	var text []byte
	for i := range pieces {
		text = append(text, pieces[i].fragment.Text...)
		j.size -= itemSize + len(pieces[i].fragment.Text)
		m.formers = append(m.formers, pieces[i].First().Formers...)
	}
	var opened []*chunk
	m.out = &chunk{}
	m.send = func(done *chunk) error {
		opened = append(opened, done)
		return nil
	}
	m.opener.OpenJoined(pieces[0].fragment, text)
	m.flush()
	if m.opener.Err != nil && c.err == nil {
		c.err, c.line = m.opener.Err, pieces[0].Line()
	}
	c.size += len(text)
	for _, done := range opened {
		c.merge(&done.observations)
		c.series = append(c.series, done.series...)
		for i := range done.items {
			j.add(c, &done.items[i])
		}
		done.recycle()
	}
}

// finish returns what still waits. A line with no last piece is left for next time, if the input may still grow.
func (j *joiner) finish(growing bool) *chunk {
	c := new(chunk)
	for depth := 0; len(j.waiting) > 0; depth++ { // an outer line can hold a piece of an inner one
		for _, pieces := range slices.SortedFunc(maps.Values(j.waiting), func(a, b []item) int { return cmp.Compare(a[0].Line(), b[0].Line()) }) {
			switch f := pieces[0].fragment; {
			case f.Depth > depth:
			case !growing || slices.ContainsFunc(pieces, func(it item) bool { return !it.fragment.More }):
				j.open(c, f.Key)
			default:
				c.notes.Incomplete.Addf(pieces[0].Line(), "a split line has no last piece yet, and is left for next time")
				j.unfinished = append(j.unfinished, container.Mark{Offset: pieces[0].First().Offset, Line: pieces[0].Line()})
				delete(j.waiting, f.Key)
			}
		}
	}
	return c
}
