package spool

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSorterMergesWhatItSpooled(t *testing.T) {
	for _, count := range []int{0, 1, 50, 3000} {
		s := Sorter{limit: 2000}
		var want, got [][]byte
		for range count {
			record := fmt.Append(nil, rand.N(1000))
			if want = append(want, record); s.Add(record) != nil {
				t.Fatal("cannot add")
			}
		}
		slices.SortFunc(want, bytes.Compare)
		err := s.Each(func(record []byte) error { got = append(got, record); return nil })
		if err != nil || !slices.EqualFunc(got, want, bytes.Equal) || count == 3000 && len(s.spools) < 2 {
			t.Errorf("%d records in %d spools: %v, got %s", count, len(s.spools), err, got)
		}
		full := errors.New("full")
		if err := s.Each(func([]byte) error { return full }); count > 0 && !errors.Is(err, full) {
			t.Errorf("got %v, want the error of use", err)
		}
		s.Close()
	}
}
