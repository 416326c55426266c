package commit

import (
	"crypto/sha256"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"
	"math/big"

	"github.com/consensys/gnark-crypto/ecc/bn254/fr"

	"trailctl/commit/poseidon"
)

// A Result is all that the SDK's commitDeep returns, under the same JSON names.
// It reveals the whole document: only the root is fit to publish.
type Result struct {
	Root       Hash       `json:"root"`
	Leaves     []Hash     `json:"leaves"`
	Randomness Randomness `json:"randomness"`
	Depth      int        `json:"depth"`
	Proofs     []Proof    `json:"inclusionProofs"`
	Preimages  []Preimage `json:"leafPreimages"`
}

// A Proof leads from one leaf up to the root.
type Proof struct {
	Siblings []Hash `json:"siblings"`
	// Indices has 0 where the way up passes a left child, and 1 for a right child.
	Indices []int `json:"indices"`
}

// A Preimage is what went into one leaf.
type Preimage struct {
	// Name is the leaf's path, such as $["args"][0].
	Name string `json:"name"`
	// Value is an integer, or a string with a tag for the type, such as "s:ok".
	Value    jsontext.Value `json:"value"`
	NameHash Hash           `json:"nameHash"`
	// ValueHash is text because the SDK keeps an integer's sign: -5 is "0x-5".
	ValueHash string `json:"valueHash"`
	// BlindingHash is the randomness as unpadded hex, not reduced.
	BlindingHash string `json:"blindingHash"`
}

// WriteJSON writes r on one line, with no newline. Unlike a marshaller with
// default options, it keeps the escape of a lone surrogate, as the SDK does.
func (r Result) WriteJSON(w io.Writer) error {
	return json.MarshalWrite(w, r, jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true))
}

// Deep returns one document's whole result. An error is a [*DocumentError].
func Deep(doc Document) (Result, error) {
	results, err := DeepAll([]Document{doc})
	if err != nil {
		return Result{}, err
	}
	return results[0], nil
}

// DeepAll is [Deep] for a batch, and much faster for small documents. An error
// is a [*DocumentError] for the first one that is malformed or past a limit.
func DeepAll(docs []Document) ([]Result, error) {
	f := newForest()
	defer f.release()
	results := make([]Result, len(docs))
	for i, doc := range docs {
		preimages := []Preimage{}
		blinding := "0x" + new(big.Int).SetBytes(doc.Randomness).Text(16)
		err := f.add(doc, MaxDeepLeaves, func(path, text []byte) {
			preimages = append(preimages, newPreimage(path, text, blinding))
		})
		if err != nil {
			return nil, &DocumentError{i, err}
		}
		results[i] = newResult(doc.Randomness, preimages, f.trees[i].depth)
	}
	roots := f.roots(func(document, level int, nodes []poseidon.Element) {
		results[document].addLevel(level, nodes)
	})
	for i, root := range roots {
		results[i].Root = root
		if len(results[i].Leaves) == 1 && results[i].Depth == 0 {
			results[i].Leaves[0] = root
		}
	}
	return results, nil
}

func newResult(randomness Randomness, preimages []Preimage, depth int) Result {
	proofs := make([]Proof, len(preimages))
	for i := range proofs {
		proofs[i] = Proof{make([]Hash, depth), make([]int, depth)}
	}
	return Result{Leaves: make([]Hash, len(preimages)), Randomness: randomness, Depth: depth, Proofs: proofs, Preimages: preimages}
}

func (r *Result) addLevel(level int, nodes []poseidon.Element) {
	for i, proof := range r.Proofs {
		if level == 0 {
			r.Leaves[i] = Hash(nodes[i])
		}
		ancestor := i >> level
		proof.Siblings[level], proof.Indices[level] = Hash(nodes[ancestor^1]), ancestor&1
	}
}

func newPreimage(path, text []byte, blinding string) Preimage {
	p := Preimage{Name: string(path), NameHash: hashText(path), BlindingHash: blinding}
	var s scalar
	s.set(text)
	if s.isInteger() {
		n := s.bigInteger()
		p.Value, p.ValueHash = appendNumberString(nil, s.integer), "0x"+n.Rem(n, fr.Modulus()).Text(16)
		return p
	}
	p.ValueHash = hashText(s.tagged).String()
	if text[0] == '"' {
		p.Value = appendStringified(make([]byte, 0, len(text)+2), appendUTF16(append(make([]uint16, 0, len(text)), 's', ':'), text))
	} else {
		p.Value = jsontext.Value(`"` + string(s.tagged) + `"`)
	}
	return p
}

func hashText(text []byte) Hash {
	digest := sha256.Sum256(text)
	return Hash(reduce(new(big.Int).SetBytes(digest[:])))
}
