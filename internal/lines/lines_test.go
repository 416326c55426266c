package lines

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestBatches(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	for input, want := range map[string]string{
		"\ufeffa\r\n\n  \r\nb":      "1:1 4:1 ",
		"\xff\xfea\x00\n\x00bc":     "1:1 2:3 ",
		"a\n" + long + "\r\nb\n":    "1:1 2:1048576 3:1 ",
		"a\n" + long + "xxx\nlater": "1:1 line 2: over the limit of 1 MiB",
	} {
		got := ""
		for batch, err := range Batches(context.Background(), strings.NewReader(input), 1<<20) {
			for _, line := range batch {
				got += fmt.Sprintf("%d:%d ", line.Number, len(line.Text))
			}
			if err != nil {
				got += err.Error()
			}
		}
		if got != want {
			t.Errorf("%.20q: got %q, want %q", input, got, want)
		}
	}
}

func TestAnswersBeforeTheInputEnds(t *testing.T) {
	r, w := io.Pipe()
	defer w.Close()
	go fmt.Fprintln(w, `{"a":1}`)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var last error
	for _, err := range Batches(ctx, r, 100) {
		cancel()
		last = err
	}
	if !errors.Is(last, context.Canceled) {
		t.Errorf("ended with %v", last)
	}
}
