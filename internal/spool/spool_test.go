package spool

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"
)

func TestRecordsComeBackAndNeverLieOnDiskInTheClear(t *testing.T) {
	for _, count := range []int{0, 3, 100_000} {
		s := Spool{Folder: t.TempDir()}
		var want [][]byte
		ends := []int64{0}
		for i := range count {
			want = append(want, fmt.Appendf(nil, "the secret argument of call %d", i))
			if err := s.Add(want[i]); err != nil {
				t.Fatal(err)
			}
			ends = append(ends, s.End())
		}
		for i := range slices.Backward(want) {
			if got, err := s.Between(ends[i], ends[i+1]); err != nil || !bytes.Equal(got, want[i]) {
				t.Fatalf("record %d came back as %q: %v", i, got, err)
			}
		}
		var scanned [][]byte
		if err := s.Scan(func(record []byte) error { scanned = append(scanned, bytes.Clone(record)); return nil }); err != nil || !slices.EqualFunc(scanned, want, bytes.Equal) {
			t.Fatalf("%d of %d records were scanned: %v", len(scanned), count, err)
		}
		for range 2 {
			var got [][]byte
			if err := s.Each(func(record []byte) error { got = append(got, record); return nil }); err != nil || !slices.EqualFunc(got, want, bytes.Equal) {
				t.Fatalf("%d of %d records came back: %v", len(got), count, err)
			}
		}
		if count > 3 {
			stored, err := io.ReadAll(io.NewSectionReader(s.file, 0, 1<<30))
			if err != nil || len(stored) == 0 || bytes.Contains(stored, []byte("secret")) {
				t.Errorf("the file has %d bytes, or the records in the clear: %v", len(stored), err)
			}
		}
		s.Close()
		if left, err := os.ReadDir(s.Folder); err != nil || len(left) > 0 {
			t.Errorf("left behind: %v, %v", left, err)
		}
	}
}
