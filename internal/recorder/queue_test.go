package recorder

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
)

// A stage plays a conversation to a real log, on a clock that moves only when it is told to.
type stage struct {
	*testing.T
	*log
	streams *streams
}

func onStage(t *testing.T, play func(stage)) {
	synctest.Test(t, func(t *testing.T) {
		l := openLog(Options{Log: filepath.Join(t.TempDir(), "log"), Server: "s", Warnf: func(string, ...any) {}})
		synctest.Wait()
		play(stage{t, l, &streams{calls: l.calls, channel: newChannel("", "")}})
		l.close("stopped")
		time.Sleep(retryInterval)
	})
}

func (s stage) ask(id string) {
	(&splitter{emit: s.streams.fromClient}).feed([]byte(request(id, "{}")))
}

func (s stage) answer(id string) {
	(&splitter{emit: s.streams.fromServer}).feed([]byte(response(id, "{}")))
}

// after lets time pass, and demands these lines.
func (s stage) after(d time.Duration, want ...string) {
	s.Helper()
	time.Sleep(d)
	synctest.Wait()
	var got []string
	for _, line := range linesOf(s.Options.Log) {
		got = append(got, gjson.Get(line, "[seq,recorder,id]").Raw+gjson.Get(line, "ts").Str[17:23])
	}
	if diff := cmp.Diff(want, got); diff != "" {
		s.Fatal(diff)
	}
}

func TestLinesAreInTheOrderOfTheirTimesWithinASecond(t *testing.T) {
	onStage(t, func(s stage) {
		s.ask("1")
		s.after(100 * time.Millisecond)
		s.ask("2")
		s.answer("2")
		s.after(899 * time.Millisecond)
		s.after(time.Millisecond, `[1,"request",1]00.000`, `[2,"whole",2]00.100`)
		s.answer("1")
		s.after(writePause, `[1,"request",1]00.000`, `[2,"whole",2]00.100`, `[3,"response",1]01.000`)
	})
}

func TestLostLinesTakeNoNumber(t *testing.T) {
	onStage(t, func(s stage) {
		path := s.Options.Log
		s.ask("1")
		s.answer("1")
		s.after(0, `[1,"whole",1]00.000`)
		must(s.T, os.Rename(path, path+".1"))
		must(s.T, os.Mkdir(path, 0o700))
		s.ask("2")
		s.answer("2")
		s.ask("3") // its request cannot be written, so it gets one line when it ends
		s.after(1500 * time.Millisecond)
		must(s.T, os.Remove(path))
		s.answer("3")
		s.after(writePause, `[2,"dropped"]01.500`, `[3,"whole",3]00.000`)
		if dropped, _ := s.losses(); dropped != 1 {
			s.Errorf("%d dropped, want 1", dropped)
		}
	})
}

func TestCallThatIsNeverResumedEnds(t *testing.T) {
	onStage(t, func(s stage) {
		s.ask("1")
		s.calls.expire(s.streams.channel, maxWait, unknown("no response"))
		s.after(maxWait-time.Second, `[1,"request",1]00.000`)
		s.after(time.Second, `[1,"request",1]00.000`, `[2,"response",1]00.000`)
	})
}
