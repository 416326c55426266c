package ingest

import (
	"bytes"
	"slices"

	"trailctl/ingest/internal/container"
	"trailctl/internal/event"
)

// event returns what no label changes: the text, its hash and its context.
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
	if m.wantsFormers {
		ev.Formers = m.formersOf(e)
	}
	m.statements = e.Around.AppendStatements(m.statements[:0])
	if m.host != nil && !slices.ContainsFunc(m.statements, func(s container.Statement) bool { return s.Host != nil }) {
		m.statements = append(m.statements, container.Statement{Transport: event.Given, Host: m.host})
	}
	if len(m.statements) > cap(m.layers)-len(m.layers) {
		m.layers = make([]event.Layer, 0, 256)
	}
	start := len(m.layers)
	for _, s := range m.statements {
		layer := event.Layer{Transport: s.Transport, Host: m.names.of(s.Host), Source: m.names.of(s.Source)}
		layer.Time, layer.Clock = m.contextTime(s.Time)
		if empty := (event.Layer{Transport: s.Transport}); layer != empty {
			m.layers = append(m.layers, layer)
		}
	}
	if len(m.layers) > start {
		ev.Context = slices.Clip(m.layers[start:])
	}
	return ev
}

// formersOf hashes each text that an event was taken out of.
func (m *mapper) formersOf(e *container.Entry) []event.Former {
	formers := slices.Clip(m.formers)
	for _, w := range e.Wrappers {
		formers = append(formers, event.Former{Hash: m.hasher.Text(w.Text), Layers: len(e.Around[:w.Around].AppendStatements(nil)), Piece: e.Fragment != nil})
	}
	if e.Fragment != nil {
		piece := bytes.TrimRight(bytes.TrimLeft(e.Raw, " \t\r\n"), "\r\n")
		formers = append(formers, event.Former{Hash: m.hasher.Text(piece), Layers: len(e.Around.AppendStatements(nil)), Piece: true})
	}
	return formers
}
