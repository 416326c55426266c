package trail

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"trailctl/commit"
	"trailctl/internal/event"
	"trailctl/seal"
)

// A Field is one of the eight things that a leaf binds, each behind its own salt.
// One can then be shown or withheld while the leaf still verifies.
type Field int

// The fields, in the order of a leaf.
const (
	FieldTime Field = iota
	FieldServer
	FieldTool
	FieldActor
	FieldOutcome
	FieldSubject // the actor's pseudonym
	FieldEvents  // the hashes of the request and the response
	FieldRest    // the root, the docHash and the hash of the details
	FieldCount
)

var fieldNames = [FieldCount]string{"ts", "server", "tool", "actor", "outcome", "subject", "events", "rest"}

func (f Field) String() string { return fieldNames[f] }

// UnmarshalText reads a field's name.
func (f *Field) UnmarshalText(text []byte) error {
	i := slices.Index(fieldNames[:], string(text))
	if i < 0 {
		return errors.New("no such field")
	}
	*f = Field(i)
	return nil
}

// A Salt hides one field of one entry.
type Salt [16]byte

// UnmarshalText reads 0x and 32 hex digits.
func (s *Salt) UnmarshalText(text []byte) error {
	decoded, err := hex.DecodeString(strings.TrimPrefix(string(text), "0x"))
	if err != nil || len(decoded) != len(s) {
		return errors.New("a salt is 0x and 32 hex digits")
	}
	*s = Salt(decoded)
	return nil
}

// Salts derives an entry's salts from its randomness. No salt says anything of another.
func Salts(randomness *[commit.RandomnessSize]byte) (salts [FieldCount]Salt) {
	const tag = "trailctl/salt"
	var seed [len(tag) + commit.RandomnessSize + 1]byte
	copy(seed[:], tag)
	copy(seed[len(tag):], randomness[:])
	for i := range len(salts) / 2 {
		seed[len(seed)-1] = byte(i)
		sum := sha256.Sum256(seed[:])
		salts[2*i], salts[2*i+1] = Salt(sum[:16]), Salt(sum[16:])
	}
	return salts
}

// Values are what the fields of a leaf stand for.
type Values struct {
	Record  *event.Record
	Subject string
	Root    commit.Hash
	DocHash seal.DocHash
	Details event.Hash
}

// Digest returns the salted digest of a field.
func (v *Values) Digest(f Field, salt Salt) event.Hash {
	data := append(make([]byte, 0, 128), salt[:]...)
	switch r := v.Record; f {
	case FieldTime:
		data = r.Time.Append(data)
	case FieldServer:
		data = append(data, r.Server...)
	case FieldTool:
		data = append(data, r.Tool...)
	case FieldActor:
		data = append(data, r.Actor...)
	case FieldOutcome:
		data = append(data, r.Outcome...)
	case FieldSubject:
		data = append(data, v.Subject...)
	case FieldEvents:
		data = append(append(data, r.EventHash[:]...), r.ResultHash[:]...)
	case FieldRest:
		data = append(append(append(data, v.Root[:]...), v.DocHash[:]...), v.Details[:]...)
	}
	return sha256.Sum256(data)
}

// LeafOf returns the hash that stands for an entry in its run's tree.
func LeafOf(kind event.Kind, digests *[FieldCount]event.Hash) event.Hash {
	data := [2 + FieldCount*sha256.Size]byte{0, byte(kind)} // RFC 6962 starts a leaf with a zero byte
	for i := range digests {
		copy(data[2+i*sha256.Size:], digests[i][:])
	}
	return sha256.Sum256(data[:])
}

// Values returns what the entry's leaf binds. Its Columns must be filled in.
func (e *Entry) Values() Values {
	c, data := &e.Columns, make([]byte, 0, 256)
	for _, text := range [...]string{e.File, e.ID, e.Stream.Host, e.Stream.Source, c.Extra} {
		data = event.AppendText(data, text)
	}
	data = event.AppendNumber(event.AppendNumber(event.AppendNumber(data, c.Line), c.CutAt), c.Origins)
	return Values{&e.Record, e.Subject, e.Root, e.DocHash, sha256.Sum256(event.AppendTime(data, c.ResultTime))}
}

// ComputeLeaf returns the leaf that the entry's content gives in a format.
func (e *Entry) ComputeLeaf(format int) event.Hash {
	if e.Erased {
		return e.Leaf // which the order vouches for
	}
	if format == format1 {
		return Format1Leaf(e.Root, e.DocHash)
	}
	values, salts := e.Values(), Salts(&e.Randomness)
	var digests [FieldCount]event.Hash
	for f := range FieldCount {
		digests[f] = values.Digest(f, salts[f])
	}
	return LeafOf(e.Kind, &digests)
}
