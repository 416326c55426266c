package repeats

import (
	"fmt"
	"testing"
)

func TestStreamsCountApart(t *testing.T) {
	c := NewCounter()
	for input := range uint32(3) {
		for stream := range 100 {
			e := Event{Millis: 7, Host: fmt.Sprint(stream % 10), Source: fmt.Sprint(stream / 10)}
			if held := c.Meet(e, input, false); held != (input > 0) {
				t.Fatalf("input %d, stream %d: held is %t", input, stream, held)
			}
		}
	}
	if !c.Meet(Event{Millis: 7, Source: "1"}, 3, true) || c.Meet(Event{Millis: 7, Source: "new"}, 3, true) || c.Meet(Event{Millis: 8}, 3, true) {
		t.Error("an export with no host is counted wrongly")
	}
}
