package compare

import (
	"strings"

	"trailctl/internal/event"
	"trailctl/internal/trail"
)

// A Label is what stays in memory of an entry.
type Label struct {
	Server, Method string
	Stream         event.Stream
	Untimed        bool // its time is at most a neighbour's
	ResponseOnly   bool
	Erased         bool
}

// labels numbers the distinct labels. A log can have many hosts on many servers, so each name is kept once.
type labels struct {
	names  table[string]
	packed table[packedLabel]
}

type packedLabel struct {
	server, method, host, source, file uint32
	untimed, responseOnly, erased      bool
}

func (l *labels) add(e *trail.Entry) uint32 {
	return l.packed.number(packedLabel{
		l.name(e.Record.Server), l.name(e.Method), l.name(e.Stream.Host), l.name(e.Stream.Source), l.name(e.File),
		!e.Record.Time.Valid, !e.Request.Exists(), e.Erased,
	})
}

// name returns a name's number. A new one is copied, or it would keep its whole column in memory.
func (l *labels) name(text string) uint32 {
	if n, known := l.names.numbers[text]; known {
		return n
	}
	return l.names.number(strings.Clone(text))
}

func (l *labels) at(number uint32) Label {
	p, names := &l.packed.all[number], l.names.all
	return Label{names[p.server], names[p.method], event.Stream{Host: names[p.host], Source: names[p.source]}, p.untimed, p.responseOnly, p.erased}
}

// A table numbers the distinct values that it is given.
type table[T comparable] struct {
	all     []T
	numbers map[T]uint32
}

func (t *table[T]) number(value T) uint32 {
	n, known := t.numbers[value]
	if !known {
		if t.numbers == nil {
			t.numbers = map[T]uint32{}
		}
		n = uint32(len(t.all))
		t.all, t.numbers[value] = append(t.all, value), n
	}
	return n
}
