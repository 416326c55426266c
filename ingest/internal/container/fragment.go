package container

import (
	"bytes"
	"hash/maphash"
	"slices"
	"strconv"

	"trailctl/internal/event"
)

// A Split says that an entry's text is, or may be, a piece of a line that a transport split.
type Split struct {
	Key  uint64 // the same for the pieces of one line; zero if the transport splits none
	Text []byte
}

// A Fragment is a piece of a split line, left unopened until its neighbours are known.
type Fragment struct {
	Split
	More  bool // the line goes on
	Depth int  // how many containers are around it

	line      int64
	preview   bool
	around    Fields
	envelopes []string
}

var joinSeed = maphash.MakeSeed()

// splitLine opens the text of a transport that splits lines. A whole object is opened
// at once, since it nearly always is a whole line. All else waits as a Fragment.
func (o *Opener) splitLine(text []byte, more bool, join ...[]byte) {
	o.statements = o.around.AppendStatements(o.statements[:0])
	key := strconv.AppendBool(append(make([]byte, 0, 256), byte(o.depth)), o.preview)
	for _, s := range o.statements {
		join = append(join, s.Host, s.Source)
	}
	for _, part := range join {
		key = event.AppendText(key, part)
	}
	split, tree := Split{max(1, maphash.Bytes(joinSeed, key)), text}, &o.trees[o.depth]
	if !more && o.split.Key == 0 && startsObject(text) && tree.ParseAll(text) == nil {
		o.split = split
		o.value(tree.Root())
		o.split = Split{}
		return
	}
	f := &Fragment{Split: split, More: more, line: o.line, Depth: o.depth, preview: o.preview, envelopes: slices.Clone(o.envelopes)}
	for _, field := range o.around {
		if one, _ := field.values(); len(one) > 0 && !bytes.Equal(field.name, rawField) {
			f.around = append(f.around, Field{name: bytes.Clone(field.name), text: bytes.Clone(one), transport: field.transport})
		}
	}
	o.visit(Entry{Raw: text, Fragment: f})
}

// OpenJoined visits the events in a whole line, whose first piece was f.
func (o *Opener) OpenJoined(f *Fragment, text []byte) {
	o.line, o.depth, o.preview, o.around = f.line, f.Depth, f.preview, append(o.around[:0], f.around...)
	o.envelopes = append(o.envelopes[:0], f.envelopes...)
	o.text(text)
	o.depth = 0
}
