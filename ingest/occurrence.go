package ingest

import (
	"slices"

	"trailctl/ingest/internal/container"
	"trailctl/internal/event"
)

// event returns what no option changes: the text, its hash and its context.
func (m *mapper) event(e *container.Entry) event.Event {
	ev := event.Event{Raw: e.Raw, CutHash: event.CutHashOf(e.Raw), Line: e.Line, Offset: m.offset}
	switch {
	case !e.JSON.Exists():
		ev.Hash = m.hasher.Text(e.Raw)
	case e.Err != nil:
		ev.Hash = event.HashBytes(e.Raw)
	default:
		ev.Hash = m.hasher.Value(e.JSON, e.Raw)
	}
	m.statements = e.Around.AppendStatements(m.statements[:0])
	if len(m.statements) > cap(m.layers)-len(m.layers) {
		m.layers = make([]event.Layer, 0, 256)
	}
	start := len(m.layers)
	for _, s := range m.statements {
		layer := event.Layer{Transport: s.Transport, Host: m.names.of(s.Host), Source: m.names.of(s.Source)}
		if layer.Time, layer.Clock = m.contextTime(s.Time); layer != (event.Layer{Transport: s.Transport}) {
			m.layers = append(m.layers, layer)
		}
	}
	if len(m.layers) > start {
		ev.Context = slices.Clip(m.layers[start:])
	}
	return ev
}
