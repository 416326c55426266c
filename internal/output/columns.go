package output

import (
	"strings"
	"unicode/utf8"

	"trailctl/ingest"
	"trailctl/reconcile"
)

// A Column describes one column of a table whose rows are of type R.
type Column[R any] struct {
	heading
	fill func(*R, *cell)
}

type heading struct {
	name string
	kind kind
}

type kind int

const (
	textKind kind = iota
	hashKind
	integerKind
	timeKind
	textsKind
	changesKind
)

// A cell holds one value, in the field that its column's kind uses.
type cell struct {
	null    bool
	text    string
	number  int64
	texts   []string
	changes []reconcile.Change
}

// Text is a column of strings. The empty string is null.
func Text[R any](name string, of func(*R) string) Column[R] {
	return Column[R]{heading{name, textKind}, func(row *R, c *cell) {
		c.text = of(row)
		c.null = c.text == ""
	}}
}

// Hash is a Text column that a terminal table abbreviates.
func Hash[R any](name string, of func(*R) string) Column[R] {
	column := Text(name, of)
	column.kind = hashKind
	return column
}

// Integer is a column of numbers that count from 1. Zero is null.
func Integer[R any](name string, of func(*R) int64) Column[R] {
	return Column[R]{heading{name, integerKind}, func(row *R, c *cell) {
		c.number = of(row)
		c.null = c.number == 0
	}}
}

// Time is a column of UTC timestamps, to the millisecond.
func Time[R any](name string, of func(*R) ingest.Time) Column[R] {
	return Column[R]{heading{name, timeKind}, func(row *R, c *cell) {
		t := of(row)
		c.number, c.null = t.Millis, !t.Valid
	}}
}

// Texts is a column of lists of strings. A list can be empty, and is never null.
func Texts[R any](name string, of func(*R) []string) Column[R] {
	return Column[R]{heading{name, textsKind}, func(row *R, c *cell) { c.texts = of(row) }}
}

// Changes is a column of lists of changes. A list can be empty, and is never null.
func Changes[R any](name string, of func(*R) []reconcile.Change) Column[R] {
	return Column[R]{heading{name, changesKind}, func(row *R, c *cell) { c.changes = of(row) }}
}

// validUTF8 mends s for the formats whose readers refuse a whole file over one bad byte.
func validUTF8(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return strings.ToValidUTF8(s, "\uFFFD")
}
