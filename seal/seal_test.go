package seal_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/crypto"

	"trailctl/internal/sdktest"
	"trailctl/seal"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// openAll opens JSON lines that the SDK sealed, and returns their plaintexts.
func openAll(t *testing.T, lines []byte) (plaintexts []string) {
	t.Helper()
	for line := range bytes.Lines(lines) {
		var v struct {
			TestPrivateKey, JSON, CID string
			PublicKey                 seal.PublicKey
			DocHash                   seal.DocHash
			Ciphertext                []byte
		}
		if err := json.Unmarshal(line, &v, json.MatchCaseInsensitiveNames(true)); err != nil {
			t.Fatal(err)
		}
		key := must(seal.ParsePrivateKey(v.TestPrivateKey))
		plaintext := string(must(seal.NewOpener(key).Open(v.Ciphertext)))
		if plaintext != v.JSON || key.Public() != v.PublicKey || seal.HashDocument(v.Ciphertext) != v.DocHash || seal.CID(v.Ciphertext) != v.CID {
			t.Errorf("the plaintext, public key, docHash or CID differs from %s", line)
		}
		plaintexts = append(plaintexts, plaintext)
	}
	return plaintexts
}

func TestVectors(t *testing.T) {
	if len(openAll(t, must(os.ReadFile("testdata/encrypt.jsonl")))) == 0 {
		t.Error("no vectors")
	}
}

func TestEachSideOpensWhatTheOtherSealed(t *testing.T) {
	var requests bytes.Buffer
	var want []string
	for i := range 20 {
		key := must(seal.GenerateKey())
		sealer := must(seal.NewSealer(key.Public()))
		for j := range 2 {
			want = append(want, fmt.Sprintf(`{"text":"%s"}`, strings.Repeat("証x", 2*i+j)))
			fmt.Fprintln(&requests, key.Hex(), key.Public(), base64.StdEncoding.EncodeToString(sealer.Seal(nil, []byte(want[2*i+j]))))
		}
	}
	got := openAll(t, sdktest.Run(t, `
		import { readFileSync } from "node:fs";
		import { decrypt, derivePublicKey, encrypt } from "@lemmaoracle/sdk";
		for (const line of readFileSync(0, "utf8").trimEnd().split("\n")) {
			const [testPrivateKey, holderKey, ciphertext] = line.split(" ");
			const { payload } = await decrypt({ ciphertext, holderPrivateKey: testPrivateKey });
			console.log(JSON.stringify({
				testPrivateKey, publicKey: derivePublicKey(testPrivateKey), json: JSON.stringify(payload),
				...(await encrypt(undefined, { payload, holderKey })),
			}));
		}`, requests.Bytes()))
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOpener(t *testing.T) {
	keys := []seal.PrivateKey{must(seal.GenerateKey()), must(seal.GenerateKey()), must(seal.GenerateKey())}
	opener := seal.NewOpener(keys[:2]...)
	for _, i := range []int{1, 0, 2, 1, 2, 0} {
		sealer := must(seal.NewSealer(keys[i].Public()))
		both := sealer.Seal(sealer.Seal(nil, []byte("text")), []byte("text"))
		first, second := both[:seal.Overhead+4], both[seal.Overhead+4:]
		if bytes.Equal(first, second) {
			t.Fatal("a nonce came twice")
		}
		for _, document := range [][]byte{first, second} {
			if got, err := opener.Open(document); errors.Is(err, seal.ErrWrongKey) != (i == 2) || i < 2 && string(got) != "text" {
				t.Fatalf("key %d: got %q, %v", i, got, err)
			}
		}
		for at := range first {
			altered := slices.Clone(first)
			altered[at] ^= 0x10
			for _, document := range [][]byte{altered, first[:at]} {
				if _, err := opener.Open(document); err == nil {
					t.Fatalf("opened a document that was altered or cut at byte %d", at)
				}
			}
		}
	}
	if _, err := seal.NewSealer(seal.PublicKey{}); err == nil {
		t.Error("sealed to no key")
	}
}

func TestKeysAsPeopleSaveThem(t *testing.T) {
	key := must(seal.GenerateKey())
	uncompressed := hex.EncodeToString(crypto.FromECDSAPub(&must(crypto.HexToECDSA(key.Hex())).PublicKey))
	for _, layout := range []string{"%s", "0x%s\n", "\ufeff 0X%s\r\n"} {
		for _, got := range []seal.PublicKey{
			must(seal.ParsePrivateKey(fmt.Sprintf(layout, strings.ToUpper(key.Hex())))).Public(),
			must(seal.ParsePublicKey(fmt.Sprintf(layout, key.Public()))),
			must(seal.ParsePublicKey(fmt.Sprintf(layout, uncompressed))),
		} {
			if got != key.Public() {
				t.Errorf("%q: got %v, want %v", layout, got, key.Public())
			}
		}
	}
	for _, text := range []string{"", key.Hex() + "z", strings.Repeat("0", 64), strings.Repeat("f", 64), "02" + strings.Repeat("f", 64), "04" + strings.Repeat("1", 128)} {
		_, privateErr := seal.ParsePrivateKey(text)
		_, publicErr := seal.ParsePublicKey(text)
		if privateErr == nil || publicErr == nil || strings.Contains(fmt.Sprint(privateErr, publicErr), key.Hex()[:8]) {
			t.Errorf("%q: errors %v and %v", text, privateErr, publicErr)
		}
	}
}

func TestPrivateKeyNeverPrints(t *testing.T) {
	key := must(seal.ParsePrivateKey(strings.Repeat("7a", 32)))
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
		for _, holder := range []any{key, &key, struct{ hidden seal.PrivateKey }{key}, seal.NewOpener(key)} {
			text := fmt.Sprintf(verb, holder)
			for _, secret := range []string{"7a7a7a7a", "zzzz", "122 122 122", "0x7a, 0x7a, 0x7a"} {
				if strings.Contains(text, secret) {
					t.Errorf("%s of %T shows the secret: %s", verb, holder, text)
				}
			}
		}
	}
}

func TestSignatures(t *testing.T) {
	// A widely published personal_sign example.
	key := must(seal.ParsePrivateKey("0x4c0883a69102937d6231471b5dbb6204fe5129617082792ae468d01a3f362318"))
	const address = "0x2c7536E3605D9C16a7a3D7b1898e529396a65c23"
	const want = "0xb91467e570a6466aa9e9876cbcd013baba02900b8979d43fe208a4a4f339f5fd6007e74cd82e037b800186422fc2da167c747ef045e5d18a5f5d4300f8e1a0291c"
	message := []byte("Some data")
	var signature seal.Signature
	if err := signature.UnmarshalText([]byte(want)); err != nil || must(key.Sign(message)) != signature || signature.String() != want {
		t.Fatalf("got %v, %v", must(key.Sign(message)), err)
	}
	if must(signature.Signer(message)).String() != address || must(seal.ParseAddress(strings.ToLower(address))) != key.Address() {
		t.Errorf("the address is %v", key.Address())
	}
	if must(signature.Signer([]byte("Other data"))) == key.Address() {
		t.Error("the signature holds for another message")
	}
	for i := range signature {
		altered := signature
		altered[i] ^= 4
		if signer, _ := altered.Signer(message); signer == key.Address() {
			t.Errorf("the signature holds with byte %d altered", i)
		}
	}
	if _, err := seal.ParseAddress(strings.Replace(address, "E", "e", 1)); err == nil {
		t.Error("took an address with a wrong checksum")
	}
}

func BenchmarkNewSealer(b *testing.B) {
	holder := must(seal.GenerateKey()).Public()
	for b.Loop() {
		must(seal.NewSealer(holder))
	}
}
