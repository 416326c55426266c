// Package commit computes the commitment that Lemma's SDK calls commitDeep: a
// Poseidon Merkle tree with one blinded leaf for each scalar of a JSON document.
// It does no I/O, and every function is safe for concurrent use.
//
// Give each [Document] its own [NewRandomness], keep that private, and publish
// the root. [Roots] computes roots alone, fastest with hundreds of documents at
// a time. [Deep] and [DeepAll] add the leaves, their inclusion proofs and their
// preimages.
//
// A root binds what JavaScript's JSON.parse keeps of a document, less its empty
// arrays and objects. [Unbound] names the parts of a document that it misses.
package commit

import "fmt"

// The limits on one document. Within them, a document needs less than 1 GiB.
const (
	MaxBytes      = 64 << 20  // of JSON text
	MaxNesting    = 5000      // arrays and objects inside each other
	MaxValues     = 1 << 22   // scalars, arrays and objects together
	MaxLeaves     = 1 << 20   // scalars, for Roots
	MaxDeepLeaves = 1 << 17   // scalars, for Deep, which returns a proof for each
	MaxPathBytes  = 128 << 20 // the paths of all leaves together
	MaxTreeDepth  = 32        // for Document.MaxDepth
)

// A Document is one JSON value to commit to.
type Document struct {
	// JSON is the value's text, in UTF-8.
	JSON []byte
	// Randomness must not be empty.
	Randomness Randomness
	// MaxDepth is the SDK's option of that name, which is in fact a minimum: the
	// tree is padded to at least 2^MaxDepth leaves.
	MaxDepth int
}

// A DocumentError says which document of a batch was refused, and why.
// It never quotes the document.
type DocumentError struct {
	Index int // from 0
	Err   error
}

func (e *DocumentError) Error() string { return fmt.Sprintf("document %d: %v", e.Index, e.Err) }

func (e *DocumentError) Unwrap() error { return e.Err }

// Roots returns the root of each document. Their shapes may differ. An error is
// a [*DocumentError] for the first document that is malformed or past a limit.
func Roots(docs []Document) ([]Hash, error) {
	f := newForest()
	defer f.release()
	for i, doc := range docs {
		if err := f.add(doc, MaxLeaves, nil); err != nil {
			return nil, &DocumentError{i, err}
		}
	}
	return f.roots(nil), nil
}

func overLimit(what string, limit int) error {
	return fmt.Errorf("over the limit of %d %s", limit, what)
}
