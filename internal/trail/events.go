package trail

import (
	"encoding/binary"
	"errors"
	"sync"

	"github.com/klauspost/compress/zstd"

	"trailctl/internal/event"
)

// A pack is closed once its events reach PackBytes. The entry that fills it can
// have two events of the largest size, which MaxPackBytes allows for.
const (
	PackBytes    = 2 << 20
	MaxPackBytes = 160 << 20
)

// Events are an entry's request, or only event, and its response. Either can be empty.
type Events [2][]byte

var (
	compressor = sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
			zstd.WithWindowSize(1<<20), zstd.WithAllLitEntropyCompression(true))
	})
	decompressor = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(MaxPackBytes))
	})
)

// Append adds the events to a pack that is not yet compressed, each after its length.
func (e Events) Append(plain []byte) []byte {
	for _, text := range e {
		plain = append(binary.AppendUvarint(plain, uint64(len(text))), text...)
	}
	return plain
}

// Compress appends a finished pack to dst, ready to be sealed.
func Compress(dst, plain []byte) ([]byte, error) {
	encoder, err := compressor()
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(plain, dst), nil
}

// CompressWithin is Compress into at most limit bytes. Erasing events can make a pack larger,
// if the others repeated their text, so it falls back on the slowest level of compression.
func CompressWithin(plain []byte, limit int) ([]byte, error) {
	packed, err := Compress(make([]byte, 0, limit), plain)
	if err != nil || len(packed) <= limit {
		return packed, err
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression), zstd.WithEncoderCRC(false), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	if packed = encoder.EncodeAll(plain, packed[:0]); len(packed) > limit {
		return nil, errors.New("the events that stay do not fit their pack; erase a neighbour too")
	}
	return packed, nil
}

// Unpack returns the events of a compressed pack.
func (p Pack) Unpack(packed []byte) ([]Events, error) {
	decoder, err := decompressor()
	if err != nil {
		return nil, err
	}
	plain, err := decoder.DecodeAll(packed, nil)
	if err != nil {
		return nil, err
	}
	events := make([]Events, p.Entries)
	for i := range 2 * p.Entries {
		length, size := binary.Uvarint(plain)
		if size <= 0 || length > uint64(len(plain)-size) {
			return nil, errors.New("the pack of events is cut short")
		}
		events[i/2][i%2], plain = plain[size:][:length], plain[size:][length:]
	}
	return events, nil
}

// Match reports whether the events are the ones that a record binds.
func (e Events) Match(record *event.Record) bool {
	for i, want := range [2]event.Hash{record.EventHash, record.ResultHash} {
		if want.IsZero() && len(e[i]) > 0 || !want.IsZero() && event.HashOf(e[i]) != want {
			return false
		}
	}
	return true
}

// EventsOf returns the events of an entry in a log.
func EventsOf(e *event.Entry) Events { return Events{e.Request.Raw, e.Response.Raw} }
