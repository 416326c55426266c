package jsontree_test

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"strings"
	"testing"

	"trailctl/internal/jsontree"
)

// FuzzAgreesWithJSONText holds the scanner to the library that defines the hash.
func FuzzAgreesWithJSONText(f *testing.F) {
	for _, seed := range []string{
		`{"b":[1,2.50,-0,-0.0,1e2,1E400,-1e-400,12345678901234567890123,1e21,0.000001,1e-7],"a":{"y":null,"x":true}}`,
		`{"\ud83d\ude00":1,"\ufb33":2,"דּx":3,"😀x":4,"\u00e9":5,"":6,"a\u0000":7,"a":8,"12345678b":9,"12345678a":10}`,
		`"\/\b\f\n\r\t\"\\\u001F\u007f\u2028 <>&"`, ` [ ] `, `{}`, `0`, `-`, `01`, `1.`, `1e+`, `tru`, `nul`,
		`{"a":1,"\u0061":2}`, `"\ud800"`, `"\udc00\ud800"`, `"\ud800\u0041"`, "\"\xff\"", "\"\xed\xa0\x80\"", "\"a\tb\"",
		`{"a":1,}`, `[1,]`, `{"a" 1}`, `{"a":1} x`, `"\x"`, `"\u12g4"`, `"0123456 !#[]\\ 89"`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var tree jsontree.Tree
		err := tree.ParseAll(text)
		if valid := jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)); valid != (err == nil) {
			t.Fatalf("ParseAll: %v, but jsontext says valid is %v", err, valid)
		}
		walk(t, tree.Root())
		if err != nil {
			return
		}
		want := jsontext.Value(bytes.Clone(text))
		wantErr := want.Canonicalize(jsontext.CanonicalizeRawInts(false))
		got, ok := tree.Root().AppendCanonical(nil)
		if ok != (wantErr == nil) || ok && !bytes.Equal(got, want) {
			t.Fatalf("got %s, %v\nwant %s, %v", got, ok, want, wantErr)
		}
	})
}

// walk checks every string, also in a tree that is only partly read.
func walk(t *testing.T, v jsontree.Value) {
	if v.Kind() == jsontree.String {
		if want, err := jsontext.AppendUnquote(nil, v.Raw()); err == nil && !bytes.Equal(v.Text(), want) {
			t.Fatalf("Text is %q, want %q", v.Text(), want)
		}
		var again jsontree.Tree
		if again.ParseAll(jsontree.AppendString(nil, v.Text())) != nil || !bytes.Equal(again.Root().Text(), v.Text()) {
			t.Fatalf("AppendString does not keep %q", v.Text())
		}
	}
	for child := range v.Children() {
		walk(t, child)
	}
}

func TestACutTextKeepsOnlyWholeValues(t *testing.T) {
	const text = `{"a":"x","n":1234,"o":{"b":true}}`
	for n := range len(text) {
		var tree jsontree.Tree
		if _, err := tree.Parse([]byte(text[:n])); !errors.Is(err, jsontree.ErrCut) {
			t.Fatalf("%s: %v", text[:n], err)
		}
		if got := tree.Root().Get("n"); got.Exists() != strings.Contains(text[:n], "1234,") {
			t.Errorf("%s: n is %q", text[:n], got.Text())
		}
	}
}

func TestDepthLimitIsJSONTexts(t *testing.T) {
	for depth, want := range map[int]error{jsontree.MaxDepth: nil, jsontree.MaxDepth + 1: jsontree.ErrTooDeep} {
		text := []byte(strings.Repeat("[", depth) + strings.Repeat("]", depth))
		if err := new(jsontree.Tree).ParseAll(text); !errors.Is(err, want) || jsontext.Value(text).IsValid() != (want == nil) {
			t.Errorf("depth %d: %v, want %v", depth, err, want)
		}
	}
}
