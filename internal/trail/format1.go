package trail

import (
	"crypto/sha256"
	"encoding/binary"

	"trailctl/commit"
	"trailctl/internal/event"
	"trailctl/seal"
)

// This file has the rules of format 1, which released vaults and receipts are in.
// It stored calls alone, bound files by their bytes, and sealed events to the holder.

const format1 = 1

// IsFormat1 reports whether the statement's run is in format 1.
func (s Statement) IsFormat1() bool { return s.Format == format1 }

// Format1Leaf returns the leaf of a call in format 1.
func Format1Leaf(root commit.Hash, docHash seal.DocHash) event.Hash {
	return sha256.Sum256(append(append([]byte{0}, root[:]...), docHash[:]...))
}

// HashFile returns the hash by which a run of a format binds one of its JSON files.
func HashFile(format int, text []byte) event.Hash {
	if format == format1 {
		return sha256.Sum256(text)
	}
	return event.HashOf(text)
}

// unpackFormat1 fills in what format 1 did not store. It compared the context only of an event whose
// time came from a container, so only such an event gets one. Which container that was is not known.
func (e *Entry) unpackFormat1() {
	e.Leaf = Format1Leaf(e.Root, e.DocHash)
	for _, ev := range e.Events() {
		ev.Part = event.UnknownPart
		if ev.TimeOrigin == event.FromContainer {
			ev.Context = event.Context{
				{Transport: event.Splunk, Host: e.Stream.Host, Source: e.Stream.Source},
				{Transport: event.Innermost, Time: ev.Time},
			}
		}
	}
	if !e.Response.Exists() && e.Record.Outcome == event.Unknown && e.ID != "" {
		e.Role = event.Unanswered
	}
}

// Format1Digest binds the columns of a block that no root does.
func Format1Digest(entries []Entry) event.Hash {
	sum := sha256.New()
	var row []byte
	add := func(value []byte) { row = append(binary.LittleEndian.AppendUint32(row, uint32(len(value))), value...) }
	number := func(n int64) { add(binary.LittleEndian.AppendUint64(make([]byte, 0, 8), uint64(n))) }
	text := func(values ...string) {
		for _, value := range values {
			add([]byte(value))
		}
	}
	instant := func(t event.Time) {
		if t.Valid {
			number(t.Millis)
		} else {
			add(nil)
		}
	}
	for i := range entries {
		e := &entries[i]
		r, c := &e.Record, &e.Columns
		row = row[:0]
		instant(r.Time)
		text(r.Server, r.Tool, r.Actor, r.ArgsHash, string(r.Outcome))
		for _, hash := range [...]*event.Hash{&r.EventHash, &r.ResultHash} {
			if hash.IsZero() {
				add(nil)
			} else {
				add(hash[:])
			}
		}
		add(e.Randomness[:])
		add(e.Root[:])
		add(e.DocHash[:])
		text(e.File)
		number(c.Line)
		number(e.Seq)
		text(e.ID, e.Stream.Host, e.Stream.Source)
		instant(c.ResultTime)
		number(c.CutAt)
		number(c.Origins)
		sum.Write(row)
	}
	return event.Hash(sum.Sum(nil))
}
