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
// its own. Documents go instead into numbered partitions, buckets of bounded size,
// and only the newest is written. A lookup searches from the oldest, which
// makes the first write win.
const partitionSize = 1 << 17

// rootBucket holds the partitions. Its name is the file's format version.
var rootBucket = []byte("trailctl-registry-1")

var errNotRegistry = errors.New("not a registry file of this version")

// A storedDocument is what GET returns of a document. In the file it ends with a CRC-32 of
// the docHash and itself, since bbolt would not notice a changed root.
type storedDocument struct {
	docHash seal.DocHash
	Schema  string `json:"s"`
	Issuer  string `json:"i"`
	Subject string `json:"u"`
	Root    string `json:"r"`
	Unix    int64  `json:"t"`
}

func newStoredDocument(docHash seal.DocHash, r lemma.Registration) storedDocument {
	return storedDocument{docHash: docHash, Schema: r.Schema, Issuer: r.Issuer, Subject: r.Subject, Root: r.Commitments.Root}
}

func checksum(key, body []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, body)
}

func partitionsOf(tx *bbolt.Tx) (*bbolt.Bucket, error) {
	if partitions := tx.Bucket(rootBucket); partitions != nil {
		return partitions, nil
	}
	return nil, errNotRegistry
}

// insert adds documents. It reorders them.
func insert(tx *bbolt.Tx, documents []*storedDocument, now time.Time) error {
	partitions, err := partitionsOf(tx)
	if err != nil {
		return err
	}
	partition, err := newestPartition(partitions)
	if err != nil {
		return err
	}
	// bbolt splits nodes only when it commits, so unsorted keys would take quadratic time.
	slices.SortStableFunc(documents, func(a, b *storedDocument) int { return bytes.Compare(a.docHash[:], b.docHash[:]) })
	for _, d := range documents {
		if partition.Get(d.docHash[:]) != nil {
			continue
		}
		d.Unix = now.Unix()
		body, err := json.Marshal(d, jsontext.AllowInvalidUTF8(true))
		if err != nil {
			return err
		}
		if err := partition.Put(d.docHash[:], binary.BigEndian.AppendUint32(body, checksum(d.docHash[:], body))); err != nil {
			return err
		}
	}
	return partition.SetSequence(partition.Sequence() + uint64(len(documents)))
}

// newestPartition returns a partition with room. A partition's sequence counts its writes.
func newestPartition(partitions *bbolt.Bucket) (*bbolt.Bucket, error) {
	if name, _ := partitions.Cursor().Last(); name != nil {
		if partition := partitions.Bucket(name); partition.Sequence() < partitionSize {
			return partition, nil
		}
	}
	number, err := partitions.NextSequence()
	if err != nil {
		return nil, err
	}
	return partitions.CreateBucket(binary.BigEndian.AppendUint64(nil, number))
}

func find(tx *bbolt.Tx, docHash seal.DocHash) (lemma.Listing, error) {
	partitions, err := partitionsOf(tx)
	if err != nil {
		return lemma.Listing{}, err
	}
	cursor := partitions.Cursor()
	for name, _ := cursor.First(); name != nil; name, _ = cursor.Next() {
		value := partitions.Bucket(name).Get(docHash[:])
		if value == nil {
			continue
		}
		var d storedDocument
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
