package registry

import (
	"bytes"
	"encoding/binary"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"trailctl/internal/lemma"
	"trailctl/seal"
)

// A docHash is random, so in one large B-tree each write would dirty a page of
// its own. Documents go instead onto numbered shelves, buckets of bounded size,
// and only the newest is written. A lookup searches from the oldest, which
// makes the first write win.
const shelfSize = 1 << 17

// shelvesBucket holds the shelves. Its name is the file's format version.
var shelvesBucket = []byte("trailctl-registry-1")

var errNotRegistry = errors.New("not a registry file of this version")

// A stored is what GET returns of a document. On a shelf it ends with a CRC-32 of
// the docHash and itself, since bbolt would not notice a changed root.
type stored struct {
	docHash seal.DocHash
	Schema  string `json:"s"`
	Issuer  string `json:"i"`
	Subject string `json:"u"`
	Root    string `json:"r"`
	Unix    int64  `json:"t"`
}

func toStore(docHash seal.DocHash, r lemma.Registration) stored {
	return stored{docHash: docHash, Schema: r.Schema, Issuer: r.Issuer, Subject: r.Subject, Root: r.Commitments.Root}
}

func checksum(key, body []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, body)
}

func shelvesOf(tx *bbolt.Tx) (*bbolt.Bucket, error) {
	if shelves := tx.Bucket(shelvesBucket); shelves != nil {
		return shelves, nil
	}
	return nil, errNotRegistry
}

// shelve adds documents. It reorders them.
func shelve(tx *bbolt.Tx, documents []*stored, now time.Time) error {
	shelves, err := shelvesOf(tx)
	if err != nil {
		return err
	}
	shelf, err := newestShelf(shelves)
	if err != nil {
		return err
	}
	// bbolt splits nodes only when it commits, so unsorted keys would take quadratic time.
	slices.SortStableFunc(documents, func(a, b *stored) int { return bytes.Compare(a.docHash[:], b.docHash[:]) })
	for _, d := range documents {
		if shelf.Get(d.docHash[:]) != nil {
			continue
		}
		d.Unix = now.Unix()
		body, err := json.Marshal(d, jsontext.AllowInvalidUTF8(true))
		if err != nil {
			return err
		}
		if err := shelf.Put(d.docHash[:], binary.BigEndian.AppendUint32(body, checksum(d.docHash[:], body))); err != nil {
			return err
		}
	}
	return shelf.SetSequence(shelf.Sequence() + uint64(len(documents)))
}

// newestShelf returns a shelf with room. A shelf's sequence counts its writes.
func newestShelf(shelves *bbolt.Bucket) (*bbolt.Bucket, error) {
	if name, _ := shelves.Cursor().Last(); name != nil {
		if shelf := shelves.Bucket(name); shelf.Sequence() < shelfSize {
			return shelf, nil
		}
	}
	number, err := shelves.NextSequence()
	if err != nil {
		return nil, err
	}
	return shelves.CreateBucket(binary.BigEndian.AppendUint64(nil, number))
}

func find(tx *bbolt.Tx, docHash seal.DocHash) (lemma.Listing, error) {
	shelves, err := shelvesOf(tx)
	if err != nil {
		return lemma.Listing{}, err
	}
	cursor := shelves.Cursor()
	for name, _ := cursor.First(); name != nil; name, _ = cursor.Next() {
		value := shelves.Bucket(name).Get(docHash[:])
		if value == nil {
			continue
		}
		var d stored
		body, sum := value[:len(value)-crc32.Size], value[len(value)-crc32.Size:]
		if binary.BigEndian.Uint32(sum) != checksum(docHash[:], body) || json.Unmarshal(body, &d) != nil {
			return lemma.Listing{}, fmt.Errorf("%w: the entry for %s fails its checksum", errDamaged, docHash)
		}
		return lemma.Listing{
			DocHash: docHash.String(), Schema: d.Schema, Issuer: d.Issuer, Subject: d.Subject, Root: d.Root,
			Status: lemma.Registered, RegisteredAt: time.Unix(d.Unix, 0).UTC(),
		}, nil
	}
	return lemma.Listing{}, lemma.ErrNotFound
}
